"""Operators that keep rows from run to run."""

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import workspace
from support import assert_same, counting, device_option, floats, net, op


def feed(**blobs):
    for name, value in blobs.items():
        workspace.FeedBlob(name, value)


@pytest.fixture(autouse=True)
def objects():
    workspace.ResetWorkspace()
    workspace.RunNetOnce(
        net(op("CreateMutex", "", "mutex"), op("CreateMap", "", "places", key_dtype=10, value_dtype=2))
    )


def test_append_leaves_other_holders_of_the_rows_alone(device):
    feed(rows=counting(1, 2), row=counting(1, 2) + 10, other=counting(1, 2) + 20)
    workspace.CreateNet(net(op("Append", "rows row", "rows"), option=device_option(device)))
    workspace.RunNet("net", 6)
    steps = op("StopGradient", "rows", "fork"), op("Append", "rows row", "rows"), op("Append", "fork other", "fork")
    workspace.RunNetOnce(net(*steps, option=device_option(device)))
    assert workspace.FetchBlob("rows")[:, 0].tolist() == [0, *[10] * 7]
    assert workspace.FetchBlob("fork")[:, 0].tolist() == [0, *[10] * 6, 20]


def test_appending_moves_the_rows_rarely(device):
    rows, addresses = dp.empty((0, 2), device=device), []
    for _ in range(3000):
        rows = dp.ops.Append(rows, np.float32([[1, 2]]))
        addresses.append(rows.data_ptr())
    assert np.count_nonzero(np.diff(addresses)) < 30
    assert rows.numpy().sum() == 9000


def test_a_refused_atomic_append_changes_nothing(device):
    feed(a=floats(2, 3), b=counting(2), more_a=floats(1, 3), more_b=floats(1))
    append = op("AtomicAppend", "mutex a b more_a more_b", "a b", device_option(device))
    with pytest.raises(RuntimeError, match="rows differ"):
        workspace.RunOperatorOnce(append)
    assert [len(rows) for rows in workspace.FetchBlobs("ab")] == [2, 2]
    feed(more_b=counting(1))
    workspace.RunOperatorOnce(append)
    assert [len(rows) for rows in workspace.FetchBlobs("ab")] == [3, 3]


def test_a_window_wraps_and_counts(device):
    feed(window=floats(0), next=np.int32(7), visited=np.int64(7))
    collect = op("LastNWindowCollector", "window next x mutex visited", "window next visited", num_to_collect=4)
    workspace.CreateNet(
        net(op("StopGradient", "window", "before"), collect, option=device_option(device)), input_blobs=["x"]
    )
    for batch in np.split(counting(9), [3, 3, 6]):
        feed(x=batch)
        workspace.RunNet("net")
    window, before, place, visited = workspace.FetchBlobs(["window", "before", "next", "visited"])
    assert (window.tolist(), before.tolist(), place, visited) == ([8, 5, 6, 7], [4, 5, 2, 3], 1, 9)


def test_a_reservoir_is_uniform_and_the_same_on_every_device():
    mutex, rows, kept, trials = dp.ops.CreateMutex(), counting(20), 5, 2000

    def sample(seed, device):
        state = floats(0), np.int64(0)
        for i, batch in enumerate(np.split(rows, [3, 11])):
            state = dp.ops.ReservoirSampling(
                *state, batch, mutex, num_to_collect=kept, random_seed=3 * seed + i, device=device
            )
        assert state[1].item() == len(rows)
        return state[0].numpy()

    samples = np.array([sample(seed, "cpu") for seed in range(trials)])
    assert_same(np.array([sample(seed, "cuda") for seed in range(20)]), samples[:20])
    assert all(len(set(each)) == kept for each in samples)
    share = kept / len(rows)
    chi_square = ((np.bincount(samples.ravel()) - trials * share) ** 2).sum() / (trials * share * (1 - share))
    assert chi_square < 46  # the 99.9th percentile for 19 degrees of freedom, times 20 / 19


def test_a_reservoir_with_ids_never_holds_one_twice(device):
    feed(pool=floats(0), visited=np.int64(0), owners=np.int64([]))
    collect = op(
        "ReservoirSampling", "pool visited x mutex ids places owners", "pool visited places owners", num_to_collect=4
    )
    workspace.CreateNet(net(collect, option=device_option(device, 1)), input_blobs=["x", "ids"])
    rng, counted, held = np.random.default_rng(0), 0, set()
    for ids in [np.int64([0, 1, 0]), np.int64([2]), np.int64([0]), *rng.integers(0, 9, (40, 3))]:
        feed(ids=ids, x=ids[:, None] * np.float32([1, 10]).astype(np.float64))
        workspace.RunNet("net")
        pool, owners, visited = workspace.FetchBlobs(["pool", "owners", "visited"])
        counted += len(set(ids) - held)
        held = set(owners)
        assert (visited, len(held), pool[:, 1].tolist()) == (counted, len(owners), (owners * 10).tolist())
