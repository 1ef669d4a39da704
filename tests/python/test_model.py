"""dp.load and Model.run."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import doppio as dp
import references as ref
from support import assert_close, assert_same, device_option, field, floats, given, net, op, save_nets

WEIGHTS = {"w": floats(4, 3, 3, 3), "b": floats(4), "fc_w": floats(5, 4), "fc_b": floats(5)}
FILLS = [given(name, value) for name, value in WEIGHTS.items()]
OPERATORS = [
    op("Conv", "data w b", "conv", engine="NO_SUCH_ENGINE", kernel=3, pad=1, use_cudnn=1),
    op("Relu", "conv", "conv"),
    op("AveragePool", "conv", "pool", global_pooling=1),
    op("Dropout", "pool", "pool mask", is_test=1),
    op("FC", "pool fc_w fc_b", "scores"),
    op("Softmax", "scores", "prob"),
]
PREDICT = net(*OPERATORS, inputs="w data b fc_w fc_b", outputs="prob", option=device_option("cuda:7"))
INIT = net(*FILLS, op("ConstantFill", "", "data", shape=[1]))
IMAGE = floats(2, 3, 6, 6)


def expected(image):
    features = np.maximum(ref.conv(image, WEIGHTS["w"], WEIGHTS["b"], pads=[1] * 4), 0)
    return ref.softmax(features.mean((2, 3)) @ WEIGHTS["fc_w"].T + WEIGHTS["fc_b"], 1)


@pytest.fixture
def files(tmp_path):
    return save_nets(tmp_path, PREDICT, INIT)


@pytest.mark.parametrize(
    "convert", [lambda x: x, np.float64, np.asfortranarray, np.ndarray.tolist, lambda x: dp.to(x, "cuda")]
)
def test_runs_on_the_device_asked_for_from_any_input(files, device, convert):
    model = dp.load(*files, device=device, strict=True)
    assert (model.inputs, model.outputs) == (["data"], ["prob"])
    result = model.run({"data": convert(IMAGE)})["prob"]
    assert (result.device, result.dtype) == (device, "float32")
    assert_close(result, expected(IMAGE))


def test_tf32_needs_a_gpu(files):
    assert_close(dp.load(*files, device="cuda", precision="tf32").run({"data": IMAGE})["prob"], expected(IMAGE), 1e-2)
    with pytest.raises(dp.Error, match="tf32 needs a GPU"):
        dp.load(*files, precision="tf32")


def test_outputs_are_the_callers_own(files, device):
    model = dp.load(*files, device=device, outputs=["conv", "w", "data", "prob"])
    image = IMAGE.copy()
    first = model.run({"data": image})
    image[...] = 0
    first["w"][...] = 0
    assert_close(model.run({"data": -IMAGE})["prob"], expected(-IMAGE))
    assert_close(first["prob"], expected(IMAGE))
    assert_same(first["data"], IMAGE)
    assert first["conv"].is_contiguous()


def test_in_place_operators_leave_inputs_and_weights_alone(tmp_path, device):
    weight, x = floats(4), floats(4)
    predict = net(op("Relu", "x", "x"), op("Negative", "w", "w"), op("Add", "x w", "x"))
    model = dp.load(*save_nets(tmp_path, predict, net(given("w", weight))), device=device)
    tensor = dp.to(x, device).clone()
    for _ in range(2):
        assert_close(model.run({"x": tensor})["x"], np.maximum(x, 0) - weight)
    assert_same(tensor, x)


def test_threads_share_a_model_across_shapes(files, device):
    model = dp.load(*files, device=device)
    images = [floats(1 + i % 3, 3, 4 + i % 5, 5) for i in range(48)]
    with ThreadPoolExecutor(8) as pool:
        for image, result in zip(images, pool.map(lambda image: model.run({"data": image}), images), strict=True):
            assert_close(result["prob"], expected(image))


@pytest.mark.parametrize(
    ("extra_fills", "inputs"),
    [
        ([], ["data", "other"]),
        ([given("data", floats(1, 4)), given("other", floats(1, 4))], ["data", "other"]),
        ([given("other", np.zeros((1, 1), np.float32))], ["data", "other"]),
        ([given("other", floats(1, 4))], ["data"]),
    ],
)
def test_finds_the_inputs_among_the_filled_blobs(tmp_path, extra_fills, inputs):
    predict = net(
        op("Relu", "data", "a"),
        op("FC", "a fc_w fc_b", "b1"),
        op("FC", "other fc_w fc_b", "b2"),
        op("Sum", "b1 b2", "y"),
    )
    assert dp.load(*save_nets(tmp_path, predict, net(*FILLS, *extra_fills))).inputs == inputs


def test_default_outputs_leave_out_the_auxiliary_ones(tmp_path):
    assert dp.load(*save_nets(tmp_path, net(*OPERATORS), INIT)).outputs == ["prob"]


def test_float64_stays_where_nothing_needs_float32(tmp_path):
    model = dp.load(save_nets(tmp_path, net(op("Negative", "x", "y")), b"")[0])
    assert model.run({"x": [0.1]})["y"].tolist() == [-0.1]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "predict_net.pb: missing input: data"),
        ({"image": IMAGE}, 'predict_net.pb: "image" is not an input; the inputs are data'),
        (
            {"data": IMAGE[:, :2]},
            r'predict_net.pb: operator 0 \(Conv -> "conv"\): .*2 channels.*"data" float32\[2, 2, 6, 6\]',
        ),
        ({"data": IMAGE.astype(np.uint8)}, r'operator 0 .*is uint8.*"data" uint8'),
        ({"data": IMAGE.astype(np.complex64)}, '"data": dtype complex64'),
        (IMAGE, "expected a dict"),
    ],
)
def test_bad_inputs_are_named_and_the_model_goes_on(files, device, inputs, message):
    model = dp.load(*files, device=device)
    with pytest.raises(dp.Error, match=message):
        model.run(inputs)
    assert_close(model.run({"data": IMAGE})["prob"], expected(IMAGE))


def test_a_bad_index_names_its_operator(tmp_path, device):
    files = save_nets(tmp_path, net(op("Gather", "fc_w ids", "rows"), op("Relu", "rows", "y")), net(*FILLS))
    model = dp.load(*files, device=device)
    with pytest.raises(dp.Error, match=r'operator 0 \(Gather -> "rows"\): index 5 is out of range for size 5'):
        model.run({"ids": [5]})
    assert model.run({"ids": [4]})["y"].shape == (1, 4)


@pytest.mark.parametrize(
    ("predict", "init", "message"),
    [
        (INIT, PREDICT, "init_net.pb: .*swapped"),
        (PREDICT[:50], INIT, "predict_net.pb: it is truncated"),
        (PREDICT, INIT[:-5], "init_net.pb: it is truncated"),
        (b"", INIT, "predict_net.pb: it holds no net"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", INIT, "not a serialized Caffe2 net"),
        (field(1, 7) + field(2, "pytorch") + field(7, field(1, "graph")), INIT, "not a .*Caffe2 net"),
        (b'name: "x"\nlayer { type: "ReLU" }', INIT, 'line 2.*no field named "layer"'),
        ('name: "x"'.encode("utf-16"), INIT, "UTF-16"),
        (
            net(op("Foo", "x", "a"), op("Foo", "a", "b"), op("Bar", "b", "c")),
            net(op("Baz", "", "x")),
            r"Bar, Baz, Foo \(2 times\)",
        ),
        (
            net(op("Softmax", "x", "y", axis=1.0)),
            INIT,
            r'operator 0 \(Softmax -> "y"\): attribute "axis": expected an integer',
        ),
        (net(op("Relu", "x", "y"), outputs="z"), INIT, 'output "z" is not a blob'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named(tmp_path, predict, init, message):
    with pytest.raises(dp.Error, match=message):
        dp.load(*save_nets(tmp_path, predict, init))


def test_missing_files_and_weights(files, tmp_path):
    with pytest.raises(dp.Error, match="nothing.pb: cannot open it: No such file"):
        dp.load(tmp_path / "nothing.pb")
    with pytest.raises(dp.Error, match="a folder"):
        dp.load(tmp_path)
    with pytest.raises(dp.Error, match="give the init net"):
        dp.load(files[0]).run({"data": IMAGE})


def test_a_text_net_as_an_editor_saves_it(tmp_path):
    text = '\ufeff# négation\r\nop { input: "x" output: "y" type: "Negative"  # in one step\r\n'
    text += " device_option { device_type: 1 cuda_gpu_id: 3 } }\r\n"
    (tmp_path / "net.pbtxt").write_bytes(text.encode())
    assert dp.load(tmp_path / "net.pbtxt").run({"x": [1, 2]})["y"].tolist() == [-1, -2]


def test_host_operators_are_explained_and_strict_refuses_them(tmp_path):
    files = save_nets(tmp_path, net(op("Cast", "data", "words", to="string")), INIT)
    assert "host    Cast" in dp.load(*files, device="cuda").explain()
    with pytest.raises(dp.Error, match="strict mode"):
        dp.load(*files, device="cuda", strict=True)


@pytest.mark.parametrize(
    ("first", "inputs"),
    [
        (op("Add", "a b", "x"), ["a", "b"]),
        (op("Mul", "fc_w a", "x"), ["a"]),
        (op("MatMul", "fc_w a", "x"), ["a"]),
        (op("Mul", "a ones", "x"), ["a"]),
    ],
    ids=["two", "scaled", "right factor", "constant"],
)
def test_placeholders_are_inputs_wherever_they_stand(tmp_path, first, inputs):
    fills = [
        op("ConstantFill", "", name, shape=[1], value=value) for name, value in [("a", 0.0), ("b", 0.0), ("ones", 1.0)]
    ]
    assert dp.load(*save_nets(tmp_path, net(first, op("FC", "x fc_w fc_b", "y")), net(*FILLS, *fills))).inputs == inputs


def test_an_error_does_not_rewind_the_random_numbers(tmp_path):
    model = dp.load(
        save_nets(tmp_path, net(op("Dropout", "x", "y", is_test=0), option=device_option("cpu", 1)), b"")[0]
    )
    first = model.run({"x": np.ones(64, np.float32)})["y"].tolist()
    with pytest.raises(dp.Error):
        model.run({"x": np.ones(64, np.int32)})
    assert model.run({"x": np.ones(64, np.float32)})["y"].tolist() != first
