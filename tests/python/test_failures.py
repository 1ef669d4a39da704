"""Each allocation, copy and launch of a run fails in turn: there is an error, no leak, and the next run is right."""

import gc
import re
from dataclasses import dataclass

import numpy as np
import pytest

import doppio as dp
from builder import Builder, assert_near
from doppio import _core
from doppio.caffe2 import workspace
from operator_examples import EXAMPLES
from support import counting, device_option, floats, net, op, simulated_only, with_gradients
from test_every_operator import as_tuple, assert_agree, run

pytestmark = simulated_only
FOR_GOOD = 1 << 60


@pytest.fixture(params=[1, FOR_GOOD], ids=["once", "for good"])
def count(request):
    gc.collect()
    return request.param


def used_memory():
    for gpu in range(dp.gpu_count()):
        dp.synchronize(f"cuda:{gpu}")
    return {pool: stats["used_bytes"] for pool, stats in dp.memory_stats().items() if stats["used_bytes"]}


@dataclass
class Failing:
    """In a `with` block, lets some attempts succeed and the next fail, and expects the error."""

    after: int
    count: int
    failures: int = 0

    def __enter__(self):
        _core.inject_failures(self.after, self.count)

    def __exit__(self, kind, error, traceback):
        self.failures = _core.inject_failures(0, 0)
        assert error or self.failures == 0 or self.count == 1, self  # a retry may get past a single failure
        return kind in (dp.Error, MemoryError) and "simulated failure" in str(error)


def fail_everywhere(count, scenario):
    """`scenario(failing)` makes all that it needs, and does one thing `with failing`. Returns that thing's attempts."""
    scenario(Failing(0, 0))  # fills what the process keeps
    before = used_memory()
    failing = None
    while failing is None or failing.failures > 0:
        scenario(failing := Failing(failing.after + 1 if failing else 0, count))
        assert used_memory() == before, failing
    return failing.after


@pytest.mark.parametrize(("earlier_runs", "optimize"), [(0, False), (1, False), *((runs, True) for runs in range(4))])
def test_model(count, earlier_runs, optimize):
    b = Builder()
    features = b.add("Relu", b.batch_norm(b.conv("x", 3, 8, 3), 8))
    joined, _ = b.add("Concat", b.conv(features, 8, 4), b.conv(features, 8, 4, 3), outputs=2)
    scores = b.add("FC", b.add("AveragePool", joined, global_pooling=1), floats(5, 8), floats(5))
    words = b.add("Cast", "ids", to="string")  # on the host
    outputs = [b.add("Softmax", b.add("Gather", scores, "ids")), b.add("Size", words)]
    spoilt, fresh = ({"x": floats(2, 3, 6, 6), "ids": np.int32(ids)} for ids in ([1, 0, 1], [0, 0, 1]))
    reference = b.load(outputs, optimize=False)

    def check(model, inputs):
        got = model.run(inputs)
        got = {name: tensor.numpy() for name, tensor in got.items()}
        for name, want in expected[id(inputs)].items():
            assert_near(got[name], want)

    def scenario(failing):
        model = b.load(outputs, device="cuda", optimize=optimize)
        for _ in range(earlier_runs):
            check(model, fresh)
        with failing:
            check(model, spoilt)
        for inputs in (fresh, spoilt, fresh):
            check(model, inputs)
        assert not optimize or re.search(r"and [1-9]\d* replay as a graph", model.explain())

    expected = {id(inputs): reference.run(inputs) for inputs in (spoilt, fresh)}
    assert fail_everywhere(count, scenario) > 10


def test_loading_a_model(count):
    b = Builder()
    y, x = b.add("FC", b.batch_norm(b.conv("x", 3, 8, 3), 8), floats(2, 32), floats(2)), floats(1, 3, 2, 2)
    want = b.load([y]).run({"x": x})[y]

    def scenario(failing):
        with failing:
            assert_near(b.load([y], device="cuda").run({"x": x})[y].numpy(), want)

    assert fail_everywhere(count, scenario) > 10


@pytest.mark.parametrize("earlier_runs", range(7))
def test_training_net(count, earlier_runs):
    """A run that fails may have updated some parameters, so they are fed again."""
    forward = [
        op("Conv", "x w b", "h", kernel=3),
        op("Relu", "h", "h"),
        op("FC", "h v c", "scores"),
        op("SoftmaxWithLoss", "scores labels", "chances loss"),
    ]
    parameters = {"w": floats(4, 2, 3, 3), "b": floats(4), "v": floats(3, 16), "c": floats(3)}
    both, gradients = with_gradients(net(*forward, option=device_option("cuda:0")), "loss")
    training = both + net(*(op("WeightedSum", f"{name} one {gradients[name]} rate", name) for name in parameters))
    blobs = parameters | {"x": floats(5, 2, 4, 4), "labels": counting(5) % 3}
    blobs |= {"one": np.float32([1]), "rate": np.float32([-0.1])}

    def train(steps):
        for name, array in blobs.items():
            workspace.FeedBlob(name, array, device_option("cuda:0"))
        workspace.RunNet("net", steps)
        return workspace.FetchBlobs([*parameters, "loss"])

    def start(runs):
        workspace.ResetWorkspace()
        for name, array in blobs.items():
            workspace.FeedBlob(name, array, device_option("cuda:0"))
        workspace.CreateNet(training)
        workspace.RunNet("net", runs)

    def scenario(failing):
        start(earlier_runs)
        with failing:
            np.testing.assert_equal(train(1), after_one)
        np.testing.assert_equal(train(5), after_five)
        workspace.ResetWorkspace()

    start(0)
    after_one, after_five = train(1), train(5)
    assert "as 1 graphs" in workspace.C.Workspace.current.handle.describe_graphs("net")
    assert fail_everywhere(count, scenario) > 20


@pytest.mark.parametrize("non_blocking", [False, True])
def test_moving_a_nest(count, non_blocking):
    pinned = dp.empty((90, 100), pinned=True)
    dp.copy(pinned, floats(90, 100))
    nest = {"small": [floats(3), counting(2, 2)], "turned": floats(400, 700).T, "pinned": pinned}

    def round_trip():
        moved = nest
        for device in ("cuda:0", "cuda:1", "cpu"):
            moved = dp.to(moved, device, non_blocking=non_blocking)
        for got, want in zip(
            *([*each["small"], each["turned"], each["pinned"]] for each in (moved, nest)), strict=True
        ):
            assert np.array_equal(got, want)

    def scenario(failing):
        with failing:
            round_trip()
        round_trip()

    assert fail_everywhere(count, scenario) > 15


@pytest.mark.parametrize("name", EXAMPLES)
def test_operator(name):
    example = min(EXAMPLES[name], key=lambda example: sum(array.size for array in example.inputs))
    expected = run(name, example, example.inputs, "cpu")

    def check():
        results = getattr(dp.ops, name)(*example.inputs, device="cuda", **example.attributes)
        assert_agree([each.numpy() for each in as_tuple(results)], expected, example)

    def scenario(failing):
        with failing:
            check()
        check()

    fail_everywhere(1, scenario)
