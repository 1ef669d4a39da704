"""Weights that come from a dict or a file."""

import os
import pickle
import struct
import subprocess
from collections import OrderedDict

import numpy as np
import pytest

import doppio as dp
from support import PROGRAM, Body, assert_close, net, op, save_nets
from test_model import IMAGE, INIT, PREDICT, WEIGHTS, expected

UNTRAINED = net(
    *(op("XavierFill" if w.ndim > 1 else "ConstantFill", "", name, shape=list(w.shape)) for name, w in WEIGHTS.items())
)


@pytest.fixture
def predict(tmp_path):
    return save_nets(tmp_path, PREDICT, UNTRAINED)[0]


def assert_trained(model):
    assert model.inputs == ["data"]
    assert_close(model.run({"data": IMAGE})["prob"], expected(IMAGE))


@pytest.mark.parametrize("init", [None, "init_net.pb"])
@pytest.mark.parametrize("convert", [np.copy, np.float64, np.asfortranarray, lambda w: dp.to(w, "cuda")])
def test_a_dict(predict, device, init, convert):
    weights = {name: convert(w.copy()) for name, w in WEIGHTS.items()} | {"w_momentum": np.ones(3), "data": IMAGE * 2}
    model = dp.load(predict, init and predict.with_name(init), device, weights=weights)
    for weight in weights.values():
        dp.copy(weight, np.float32(0))
    assert_trained(model)


def test_some_replace_those_of_a_trained_init_net(tmp_path):
    model = dp.load(*save_nets(tmp_path, PREDICT, INIT), weights={"fc_w": np.zeros((5, 4)), "fc_b": np.zeros(5)})
    assert_close(model.run({"data": IMAGE})["prob"], np.full((2, 5), 0.2))


@pytest.mark.parametrize(("in_net", "stored"), [("gpu_0/w", "w"), ("w", "gpu_0/w"), ("gpu_12/w", "gpu_0/w")])
def test_device_scopes_are_optional(tmp_path, in_net, stored):
    files = save_nets(tmp_path, net(op("Mul", f"x {in_net}", "y")), UNTRAINED)
    model = dp.load(files[0], weights={stored: np.float32([3]), "gpu_1/w": np.float32([4])})
    assert model.run({"x": np.float32([2])})["y"].tolist() == [6]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({}, "none of the 0 given weights"),
        ({"conv1_w": WEIGHTS["w"]}, "none of the 1 given weights is among the blobs that it reads: .*fc_w"),
        ({"w": WEIGHTS["w"], "b": WEIGHTS["b"]}, "lack fc_b, fc_w, for which the init net has only starting values"),
        (WEIGHTS | {"fc_w": WEIGHTS["fc_w"].T}, r'"fc_w" has shape \[4, 5\], but the init net.s has \[5, 4\]'),
    ],
)
def test_weights_that_do_not_fit(predict, weights, message):
    with pytest.raises(dp.Error, match=message):
        dp.load(predict, predict.with_name("init_net.pb"), weights=weights)


@pytest.mark.parametrize(
    ("reader", "missing"),
    [(op("If", "go", "", then_net=Body(op("FC", "h v c", "y"))), "c, v"), (op("Add", "h v", "y"), "v")],
)
def test_starting_values_are_found_wherever_they_are_read(tmp_path, reader, missing):
    init = net(op("XavierFill", "", "v", shape=[2, 2]), op("ConstantFill", "", "c", shape=[2]))
    files = save_nets(tmp_path, net(op("Mul", "x w", "h"), reader, outputs="y"), init)
    with pytest.raises(dp.Error, match=f"lack {missing}, for which"):
        dp.load(*files, weights={"w": np.float32([3])})


@pytest.mark.parametrize("name", ["weights.npz", "weights.safetensors"])
def test_tensor_files(predict, name):
    folder = predict.parent
    dp.save_tensors(folder / name, WEIGHTS)
    assert_trained(dp.load(predict, weights=folder / name))
    np.save(folder / "in.npy", IMAGE)
    command = [PROGRAM, "run", predict, "--weights", name, "--input", "in.npy", "--output", "out.npz"]
    subprocess.run(command, cwd=folder, check=True)
    assert_close(dp.load_tensors(folder / "out.npz")["prob"], expected(IMAGE))


def load_pickle(predict, contents):
    predict.with_name("model.pkl").write_bytes(contents)
    return dp.load(predict, weights=str(predict.with_name("model.pkl")))


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize("convert", [np.copy, np.asfortranarray, lambda w: w.astype(">f4")])
def test_pickles(predict, protocol, convert):
    blobs = OrderedDict({name: convert(w) for name, w in WEIGHTS.items()})
    blobs |= {"lr": np.float32(0.1), "epoch": 3, "notes": np.array(["a", None]), "none": np.zeros(0)}
    assert_trained(load_pickle(predict, pickle.dumps({"blobs": blobs, "cfg": "text"}, protocol)))
    assert_trained(load_pickle(predict, pickle.dumps(blobs, protocol)))


def test_a_pickle_of_python_2(predict):
    def string(text):
        return b"T" + struct.pack("<i", len(text)) + text

    def array(values):
        start = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + string(b"b") + b"\x87R"
        shape = b"(" + b"".join(b"K" + bytes([size]) for size in values.shape) + b"t"
        dtype = b"cnumpy\ndtype\n" + string(b"f4") + b"K\x00K\x01\x87R(K\x03" + string(b"<") + b"NNNK\x00K\x00K\x00tb"
        return start + b"(K\x01" + shape + dtype + b"\x89" + string(values.tobytes()) + b"tb"

    items = b"".join(string(name.encode()) + array(values) for name, values in WEIGHTS.items())
    assert_trained(load_pickle(predict, b"\x80\x02}" + string(b"blobs") + b"}(" + items + b"us."))


def test_a_pickle_runs_no_code(predict):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(predict.with_name("made")),)

    with pytest.raises(dp.Error, match=r"model.pkl: .* refers to posix.mkdir"):
        load_pickle(predict, pickle.dumps(WEIGHTS | {"x": MakesFolder()}))
    assert not predict.with_name("made").exists()


def test_damaged_pickles(predict):
    whole = pickle.dumps(WEIGHTS, 2)
    huge = [b"\x80\x02}j\xff\xff\xff\xff.", b"\x80\x05\x96" + struct.pack("<Q", 1 << 40) + b"."]
    for contents in [*(whole[:size] for size in range(0, len(whole), 37)), pickle.dumps([1]), *huge]:
        with pytest.raises(
            dp.Error, match=r"model\.pkl: (it is empty|it is not a|the pickle is truncated|it holds no dict)"
        ):
            load_pickle(predict, contents)
