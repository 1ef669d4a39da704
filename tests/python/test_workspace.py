"""doppio.caffe2.workspace."""

import threading

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import workspace
from support import assert_same, counting, device_option, floats, net, op, run_python


@pytest.fixture(autouse=True)
def fresh_workspace():
    workspace.ResetWorkspace()


def test_feeding_and_fetching_copy(device):
    array = counting(2, 3).T
    workspace.FeedBlob("x", array, device_option(device))
    array[...] = 0
    workspace.FetchBlob("x")[...] = 0
    assert_same(workspace.FetchBlob("x"), counting(2, 3).T)
    workspace.FeedBlob("text", b"\xff")
    assert workspace.FetchBlob("text") == b"\xff"
    assert workspace.Blobs() == ["text", "x"]


def test_a_created_net_keeps_state_and_sees_new_feeds(device):
    workspace.FeedBlob("total", np.float32([0]))
    accumulate = net(op("Add", "total step", "total"), name="accumulate", option=device_option(device))
    workspace.CreateNet(accumulate, input_blobs=["step"])
    workspace.FeedBlob("step", np.float32([1]))
    workspace.RunNet("accumulate", 3)
    workspace.FeedBlob("step", np.float32([10]))
    workspace.RunNet(accumulate)
    assert workspace.FetchBlob("total").tolist() == [13]
    with pytest.raises(RuntimeError, match="already exists"):
        workspace.CreateNet(accumulate)
    assert workspace.CreateNet(accumulate, overwrite=True)


def test_blobs_are_values_even_when_they_share_memory(device):
    values = floats(2, 3)
    workspace.FeedBlob("x", values, device_option(device))
    workspace.RunNetOnce(
        net(
            op("Reshape", "x", "flat old", shape=[-1]),
            op("Negative", "x", "x"),
            op("Relu", "flat", "flat"),
            option=device_option(device),
        )
    )
    assert_same(workspace.FetchBlob("x"), -values)
    assert_same(workspace.FetchBlob("flat"), np.maximum(values.ravel(), 0))


def test_operators_on_different_devices_in_one_net():
    workspace.FeedBlob("x", np.float32([1, 2]))
    steps = [
        op("Add", "x x", "x", device_option(place)) for place in ("cuda:0", "cpu", f"cuda:{dp.gpu_count() - 1}", "cpu")
    ]
    workspace.RunNetOnce(net(*steps))
    assert workspace.FetchBlob("x").tolist() == [16, 32]


def test_a_fault_is_raised_once(device):
    workspace.FeedBlob("data", counting(3))
    workspace.FeedBlob("ids", np.int32([3]))
    workspace.CreateNet(net(op("Gather", "data ids", "y"), option=device_option(device)))
    with pytest.raises(RuntimeError, match="index 3 is out of range"):
        workspace.RunNet("net")
    workspace.FeedBlob("ids", np.int32([2]))
    workspace.RunNet("net")
    assert workspace.FetchBlob("y").tolist() == [2]


def test_a_seed_gives_each_operator_and_run_its_own_numbers():
    def draws():
        workspace.CreateNet(
            net(
                op("UniformFill", "", "a", shape=[4]),
                op("UniformFill", "", "b", shape=[4]),
                option=device_option("cpu", 5),
            ),
            True,
        )
        return [tuple(workspace.FetchBlob(name)) for _ in range(2) if workspace.RunNet("net") for name in "ab"]

    first = draws()
    assert len(set(first)) == 4
    assert draws() == first


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: workspace.FetchBlob("nothing"), 'no blob "nothing"'),
        (lambda: workspace.RunNet("nothing"), 'no net "nothing"'),
        (lambda: workspace.RunNetOnce(b"\x12\x7f"), "truncated"),
        (lambda: workspace.RunNetOnce("text"), "expected serialized bytes"),
        (lambda: workspace.RunOperatorOnce(op("Relu", "x", "y")), 'input blob "x" does not exist'),
        (
            lambda: workspace.RunNetOnce(net(op("ConstantFill", "", "x"), op("Foo", "x", "y"), op("Bar", "y", "z"))),
            "Bar, Foo",
        ),
    ],
)
def test_errors_come_before_anything_runs(action, message):
    with pytest.raises(RuntimeError, match=message):
        action()
    assert workspace.Blobs() == []


def test_threads_may_feed_while_a_net_runs():
    workspace.FeedBlob("x", floats(1000))
    workspace.CreateNet(net(op("Negative", "x", "y")))
    runner = threading.Thread(target=workspace.RunNet, args=("net", 3000))
    runner.start()
    for size in range(1, 300):
        workspace.FeedBlob("x", np.ones(size * 100, np.float32))
    runner.join()
    workspace.RunNet("net")
    assert workspace.FetchBlob("y").sum() == -29900


def test_needs_neither_protobuf_nor_torch():
    assert (
        run_python(
            "import sys, doppio.caffe2.workspace; print([m for m in ('google.protobuf', 'torch') if m in sys.modules])"
        )
        == "[]\n"
    )


def test_a_net_that_runs_again_notices_every_change():
    workspace.CreateNet(
        net(op("Negative", "x", "y"), op("Flatten", "y", "flat", axis=0), op("Relu", "x", "z")), input_blobs=["x"]
    )
    for x, device in [
        (floats(2, 3), "cpu"),
        (floats(2, 3), "cpu"),
        (floats(2, 3), "cuda:0"),
        (floats(3, 2), "cpu"),
        (floats(3, 2, dtype=np.float64), "cpu"),
    ]:
        workspace.RunOperatorOnce(op("ConstantFill", "", "flat", device_option(device)))
        workspace.FeedBlob("x", x, device_option(device))
        workspace.RunNet("net", 2)
        assert_same(workspace.FetchBlob("flat"), -x.reshape(1, -1))
        assert_same(workspace.FetchBlob("z"), np.maximum(x, 0))
    workspace.RunOperatorOnce(op("StopGradient", "z", "held"))
    workspace.FeedBlob("x", -x)
    workspace.RunNet("net")
    assert_same(workspace.FetchBlob("held"), np.maximum(x, 0))


def test_create_net_gives_the_stylizer_its_noise():
    workspace.ResetWorkspace()
    workspace.FeedBlob("picture", np.zeros((1, 2, 2, 4), np.uint8))
    workspace.FeedBlob("mean", np.zeros(3, np.float32))
    workspace.CreateNet(net(op("PackedInt8BGRANHWCToNCHWCStylizerPreprocess", "picture mean", "x"), name="style"))
    workspace.RunNet("style")
    assert workspace.FetchBlob("x").shape == (1, 3, 2, 2)
