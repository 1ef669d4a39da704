"""Bad indices, lengths and ids, and the operators that have state or no result."""

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import workspace
from support import Body, assert_close, assert_same, device_option, floats, net, op

ROWS, RATE = floats(4, 3), np.float32([1])


def ints(*values):
    return np.int64(values)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("SoftmaxWithLoss", [ROWS[:, :0], ROWS[:, :0]], {"label_prob": 1}, "no classes"),
        ("MaxPool", [floats(1, 2, 0, 3)], {"kernel": 2, "pad": 1}, "no pixels"),
        ("LengthsSum", [ROWS, ints(1, 2)], {}, "add up to 3, but there are 4"),
        ("LengthsMax", [ROWS, ints(5, -1)], {}, "length (5|-1) is out of range"),
        ("LengthsMean", [ROWS, ints(2**63 - 1, 2**63 - 1, 6)], {}, "out of range"),
        ("SparseLengthsWeightedSum", [ROWS, floats(2), ints(0, 4), ints(2)], {}, "index 4 is out of range"),
        ("SortedSegmentSum", [ROWS, ints(0, 1, 0, 1)], {}, "0 comes after 1"),
        ("SortedSegmentMean", [ROWS, ints(0, 0, 0, 2**60)], {}, "segment 1 is missing"),
        ("UnsortedSegmentSum", [ROWS, ints(0, -1, 0, 1)], {}, "index -1 is out of range"),
        ("UnsortedSegmentMean", [ROWS, ints(0, 2, 0, 1)], {"num_segments": 2}, "index 2 is out of range"),
        ("UnsortedSegmentSumGradient", [ROWS, ints(4)], {}, "index 4 is out of range"),
        ("LengthsSumGradient", [ROWS, ints(1, -1, 1, 1)], {}, "length -1"),
        ("LengthsTile", [ROWS, ints(1, -9, 1, 1)], {}, "length -9"),
        ("LengthsPad", [ROWS, ints(3, 1)], {"target_length": 2}, "length 3 is out of range for 2"),
        ("LengthsGather", [ROWS, ints(3, 1), ints(2)], {}, "index 2 is out of range"),
        ("PackSegments", [ints(3, 2), ROWS], {}, "add up to 5"),
        ("UnpackSegments", [ints(1, 4, 1, 1), ROWS], {}, "length 4 is out of range for 3"),
        ("ReversePackedSegs", [ROWS, ints(1, 5, 1)], {}, "length 5"),
        ("ReversePackedSegs", [ROWS, ints(1, -1, 1)], {}, "length -1"),
        ("ReduceBackSum", [ROWS, ints(1, 4, 1, 1)], {}, "length 4"),
        ("SegmentIdsToLengths", [ints(1, 0)], {}, "0 comes after 1"),
        ("BooleanUnmask", [np.array([True, True]), ints(1), np.array([False, True]), ints(2)], {}, "the mask chooses"),
        ("ScatterAssign", [ROWS, ints(4), floats(1, 3)], {}, "index 4 is out of range"),
        ("Scatter", [ROWS, ints(3).reshape(1, 1), floats(1, 1)], {}, "index 3 is out of range for size 3"),
        ("SparseAdagrad", [ROWS, ROWS, ints(-1), floats(1, 3), RATE], {}, "index -1 is out of range"),
        ("SparseAdagrad", [ROWS, ROWS, ints(1 << 32), floats(1, 3), RATE], {}, "index 4294967296"),
        ("SparseAdam", [ROWS, ROWS, ROWS, ints(0), floats(1, 3), RATE, ints(0)], {"enableRAdam": 1}, "not supported"),
        ("SoftmaxWithLoss", [ROWS, ints(0, 3, 0, 0)], {}, "index 3 is out of range"),
        ("LabelCrossEntropy", [ROWS, ints(0, -1, 0, 0)], {}, "index -1 is out of range"),
        ("Accuracy", [ROWS, ints(0, 3, 0, 0)], {}, "index 3 is out of range"),
        ("OneHot", [ints(2), ints(2)], {}, "index 2 is out of range"),
        ("SelectSmoothL1Loss", [floats(1, 4, 1, 1), floats(1, 4), np.float32([[0, 1, 0, 0]]), RATE], {}, "index 4"),
        ("TopKGradient", [floats(4, 1), ints(0, 3, 0, 0)[:, None], ROWS], {}, "index 3 is out of range"),
        ("ReduceSum", [ROWS], {"axes": [2]}, "axis 2 is out of range"),
        ("Range", [ints(0), ints(5), ints(0)], {}, "no end"),
        ("Mod", [ints(1)], {"divisor": 0}, "must not be zero"),
        ("LearningRate", [ints(1)], {"base_lr": 1.0, "policy": "step"}, '"stepsize" is required'),
        ("Assert", [ints(1, 0)], {"error_msg": "why"}, "element 1 does not hold: why"),
        ("EnforceFinite", [np.float32([0, np.inf])], {}, "element 1 is inf"),
    ],
)
def test_bad_input_is_named(device, name, inputs, attributes, message):
    with pytest.raises(dp.Error, match=message):
        getattr(dp.ops, name)(*inputs, device=device, **attributes)


@pytest.fixture
def run(device):
    workspace.ResetWorkspace()
    return lambda *operators: workspace.RunNetOnce(net(*operators, option=device_option(device)))


def test_counters_and_iterations(run, tmp_path):
    where = {"db": str(tmp_path / "db"), "db_type": "minidb"}
    run(
        op("CreateCounter", "", "c", init_count=1),
        op("CountDown", "c", "a"),
        op("CheckCounterDone", "c", "b"),
        op("CountUp", "c", "d"),
    )
    run(op("Save", "c", "", **where), op("ResetCounter", "c", "e", init_count=9), op("RetrieveCount", "c", "f"))
    run(op("Load", "", "c", **where), op("RetrieveCount", "c", "g"))
    run(op("Iter", "", "i"), op("Iter", "i", "i"), op("CreateMutex", "", "m"), op("AtomicIter", "m i", "i"))
    assert [workspace.FetchBlob(name).tolist() for name in "abdefgi"] == [False, True, 0, 1, 9, 1, [3]]


def test_free(run):
    workspace.FeedBlob("x", ROWS)
    run(op("ZeroGradient", "x", ""), op("Free", "x", "x"))
    with pytest.raises(dp.Error, match="holds nothing"):
        workspace.FetchBlob("x")


@pytest.mark.usefixtures("restored_root_folder")
def test_logs_go_to_the_root_folder(tmp_path):
    workspace.ResetWorkspace(tmp_path)
    workspace.FeedBlob("x", np.float32([1, 3, 5]))
    workspace.CreateNet(net(op("Print", "x", "", to_file=1), op("Summarize", "x", "", to_file=1)))
    workspace.RunNet("net", 2)
    assert (tmp_path / "x.log").read_text() == "x float32[3]: 1, 3, 5\n" * 2
    assert (tmp_path / "x.summary").read_text() == "1 5 3 2\n" * 2


def test_an_optimiser_in_place_leaves_other_blobs_alone(run, device):
    for name, value in {"w": ROWS, "h": ROWS * 0, "at": ints(1), "g": np.ones((1, 3), np.float32), "lr": RATE}.items():
        workspace.FeedBlob(name, value, device_option(device))
    step = op("SparseAdagrad", "w h at g lr", "w h", epsilon=0.0)
    run(op("StopGradient", "w", "before"), step, step)
    assert_same(workspace.FetchBlob("before"), ROWS)
    assert_close(workspace.FetchBlob("w") - ROWS, np.outer([0, 1 + 0.5**0.5, 0, 0], np.ones(3)))


def test_a_recurrent_network(run):
    x, start, w = floats(5, 2, 3), floats(3), floats(3)
    for name, value in {"x": x, "start": start, "w": w}.items():
        workspace.FeedBlob(name, value)
    links = {
        "link_internal": ["before", "after", "now"],
        "link_external": ["state", "state", "x"],
        "link_offset": [0, 1, 0],
    }
    aliases = {"alias_src": ["state", "state"], "alias_dst": ["all", "last"], "alias_offset": [1, -1]}
    body = Body(op("Mul", "before w", "kept"), op("Add", "kept now", "after"))
    run(
        op(
            "RecurrentNetwork",
            "x start w",
            "all last state steps",
            step_net=body,
            recurrent_states=["state"],
            initial_recurrent_state_ids=[1],
            **links,
            **aliases,
        )
    )
    expected = [start := start * w + now for now in x]
    assert_close(workspace.FetchBlob("all"), expected)
    assert_close(workspace.FetchBlob("last"), expected[-1:])
    assert_close(workspace.FetchBlob("state")[1:], expected)
    assert not workspace.HasBlob("kept")


def test_random_integers_cover_their_range(device):
    assert set(dp.ops.UniformIntFill(shape=[500], min=-2, max=2, random_seed=0, device=device).tolist()) == {
        -2,
        -1,
        0,
        1,
        2,
    }
    assert sorted(dp.ops.UniqueUniformFill(shape=[9], min=1, max=9, device=device).tolist()) == list(range(1, 10))


def test_a_convolution_gradient_in_several_slices(device):
    x, w, dy = floats(5, 8, 128, 128), floats(2, 8, 9, 9), floats(5, 2, 128, 128)
    attributes = {"pad": 4, "no_bias": 1, "outputs": 2, "device": device}
    dw, dx = dp.ops.ConvGradient(x, w, dy, **attributes)
    singly = [
        [part.numpy() for part in dp.ops.ConvGradient(x[i : i + 1], w, dy[i : i + 1], **attributes)] for i in range(5)
    ]
    assert_close(dw.numpy(), sum(part for part, _ in singly), 1e-3)
    assert_close(dx.numpy(), np.concatenate([part for _, part in singly]), 1e-4)


def test_a_gradient_needs_only_the_number_of_elements(device):
    y, dy = floats(1, 2, 3), floats(3, 2)
    assert_same(dp.ops.ReluGradient(y, dy.T, device=device), np.where(y > 0, dy.T, np.float32(0)))
    with pytest.raises(dp.Error, match="each input"):
        dp.ops.ReluGradient(y, dy[:2], device=device)


def test_the_stylizer_keeps_its_noise_in_the_workspace(device):
    noise = "__CAFFE2_STYLIZER_NOISE__"
    workspace.ResetWorkspace()
    workspace.FeedBlob("x", np.zeros((1, 20, 20, 4), np.uint8))
    workspace.FeedBlob("means", np.zeros(3, np.float32))
    stylize = op("PackedInt8BGRANHWCToNCHWCStylizerPreprocess", "x means", "y", device_option(device), noise_std=5.0)
    workspace.RunOperatorOnce(stylize)
    assert workspace.FetchBlob(noise).std() == pytest.approx(5, rel=0.1)
    workspace.FeedBlob(noise, np.float32([1, 2, 3]))
    workspace.RunOperatorOnce(stylize)
    assert_same(workspace.FetchBlob("y")[0, :, 7, 9], np.float32([1, 2, 3]))


@pytest.mark.parametrize(("rows", "n", "k"), [(3, 64, 1), (70, 1003, 5), (2, 300_007, 40), (2, 9001, 700)])
def test_top_k_of_long_rows_with_ties(rows, n, k, device):
    x = np.random.default_rng(n).integers(0, n // 3, (rows, n)).astype(np.float32)
    x[0, -1], x[1, 1:] = n, np.nan
    expected = np.argsort(-x, kind="stable")[:, :k]
    assert_same(dp.ops.TopK(x, k=k, device=device)[1], expected)
    assert_same(dp.ops.TopK(x.T, k=k, axis=0, device=device)[1], expected.T)


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_batch_statistics_far_from_zero(order, device):
    x = floats(64, 3, 50, 50) + 1000
    given = x if order == "NCHW" else np.moveaxis(x, 1, 3).copy()
    *_, mean, factor = dp.ops.SpatialBN(given, *np.ones((4, 3), np.float32), is_test=0, order=order, device=device)
    assert_close(mean, x.mean((0, 2, 3), np.float64).astype(np.float32), 1e-6)
    assert_close(factor, (1 / x.std((0, 2, 3), np.float64)).astype(np.float32), 1e-4)
