"""Operators from Python and from a plug-in, and their fallback in a GPU net."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import workspace
from support import PROGRAM, assert_close, device_option, floats, net, op, run_python, save_nets, with_gradients

EXAMPLE = Path(__file__).parents[2] / "examples/increment_by_one"
PLUGIN = PROGRAM.parents[1] / "lib/libincrement_by_one.so"
ON_GPU = device_option("cuda:0")


@pytest.fixture(autouse=True)
def fresh_workspace():
    workspace.ResetWorkspace()
    workspace.FeedBlob("x", np.float32([1, 2]), ON_GPU)


def test_the_python_example():
    printed = subprocess.check_output([sys.executable, EXAMPLE / "in_python.py"], text=True)
    assert "host    IncrementByOne" in printed
    assert printed.endswith("[-2.0, -2.0, -3.0]\n")


def test_the_plugin_example(tmp_path, device):
    np.save(tmp_path / "x.npy", np.float32([-1, 0, 1]))
    command = [
        PROGRAM,
        "run",
        EXAMPLE / "net.pbtxt",
        "--plugin",
        PLUGIN,
        "--input",
        tmp_path / "x.npy",
        "--device",
        device,
    ]
    assert subprocess.check_output(command, text=True) == "y float32[3]: -2, -2, -3\n"
    script = f"""
        import doppio as dp
        dp.load_library({str(PLUGIN)!r})
        dp.load_library({str(PLUGIN)!r})
        y = dp.ops.IncrementByOne(dp.zeros(1, device={device!r}))
        print(y.device, y.item())
    """
    assert run_python(script) == f"{device} 1.0\n"


@pytest.mark.parametrize(
    ("path", "message"), [("absent.so", "cannot load it"), (PLUGIN.with_name("libdoppio.so"), "not a doppio plug-in")]
)
def test_bad_plugins(path, message):
    with pytest.raises(dp.Error, match=message):
        dp.load_library(path)


def test_the_signature_is_the_schema():
    @dp.operator(outputs=2, host_outputs=[1])
    def Stretch(x, offset=0, *, factor, unit="m"):
        return x * factor + offset, np.array([unit])

    y, unit = dp.ops.Stretch(dp.to(np.float32([1, 2]), "cuda"), factor=3)
    assert (y.device, y.tolist(), unit.tolist()) == ("cuda:0", [3, 6], [b"m"])
    assert dp.ops.Stretch([1], [5], factor=2, unit="kg")[0].tolist() == [7]
    with pytest.raises(dp.Error, match='attribute "factor" is required'):
        dp.ops.Stretch([1])
    with pytest.raises(dp.Error, match="already registered"):
        dp.operator(name="Relu")(Stretch)


def test_outputs_go_to_the_gpu_unless_declared_host_only(tmp_path):
    dp.operator(name="Twice", outputs=2, host_outputs=[1])(lambda x: (x, x))
    files = save_nets(tmp_path, net(op("Twice", "x", "a b"), outputs="a b"), b"")
    assert [tensor.device for tensor in dp.load(files[0], device="cuda").run({"x": floats(2)}).values()] == [
        "cuda:0",
        "cpu",
    ]
    with pytest.raises(dp.Error, match="strict mode"):
        dp.load(files[0], device="cuda", strict=True)


def test_neighbours_on_the_host_make_one_round_trip():
    gpu_bytes = []

    @dp.operator
    def Watch(x):
        gpu_bytes.append(sum(dp.memory_stats()["cuda:0"][key] for key in ("used_bytes", "cached_bytes")))
        return x + 1

    dp.empty_cache()
    workspace.RunNetOnce(
        net(
            op("Watch", "x", "a"), op("Watch", "a", "b"), op("Watch", "b", "c"), op("Negative", "c", "y"), option=ON_GPU
        )
    )
    assert len(set(gpu_bytes)) == 1
    assert workspace.FetchBlob("y").tolist() == [-4, -5]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.fill(0), "read-only"),
        (lambda x: x[5], "IndexError"),
        (lambda x: (x,), "1 value.* for 2"),
        (lambda x: (x, None), "NoneType"),
    ],
)
def test_a_failed_operator_publishes_nothing(function, message, device):
    dp.operator(name="Fail", outputs=2)(function)
    workspace.FeedBlob("y", [7])
    with pytest.raises(RuntimeError, match=f'(?s)operator 0 .Fail -> "x".*{message}'):
        workspace.RunOperatorOnce(op("Fail", "x", "x y", device_option(device)))
    assert [blob.tolist() for blob in workspace.FetchBlobs("xy")] == [[1, 2], [7]]


def test_an_operator_never_sees_the_result_of_a_fault():
    seen = []
    dp.operator(name="Record", outputs=0)(lambda x: seen.append(x))
    workspace.FeedBlob("i", [5])
    with pytest.raises(RuntimeError, match="index 5"):
        workspace.RunNetOnce(net(op("Gather", "x i", "y"), op("Record", "y", ""), option=ON_GPU))
    assert seen == []


def test_the_random_seed_survives_the_fallback():
    dp.operator(name="Draw")(lambda *, rng: rng.random(3))

    def draw(device, seed):
        workspace.RunOperatorOnce(op("Draw", "", "y", device_option(device, seed)))
        return workspace.FetchBlob("y").tolist()

    assert draw("cuda:0", 1) == draw("cpu", 1) != draw("cuda:0", 2)


def test_arrays_that_the_function_keeps_are_not_shared():
    kept = np.zeros(2)
    dp.operator(name="Kept")(lambda: kept)
    result = dp.ops.Kept()
    kept += 1
    assert result.tolist() == [0, 0]

    dp.operator(name="Clear", in_place=True)(lambda x: x.fill(0))
    assert (dp.ops.Clear(kept).tolist(), kept.tolist()) == ([0, 0], [1, 1])


def test_keyboard_interrupt_passes_through():
    @dp.operator(outputs=0)
    def Stop():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        workspace.RunOperatorOnce(op("Stop", "", ""))


def test_a_gradient_in_python():
    dp.operator(name="Power", gradient="PowerGradient")(lambda x, *, n: x**n)
    dp.operator(name="PowerGradient")(lambda x, dy, *, n: dy * n * x ** (n - 1))
    workspace.RunNetOnce(with_gradients(net(op("Power", "x", "x", n=3), option=ON_GPU), "x")[0])
    assert_close(workspace.FetchBlob("x_grad"), [3, 12])
