"""The collective operators: between devices, in a world of one, and between the ranks of a job."""

import os
import signal
import sys
import threading

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import workspace
from jobs import RANK, launch, needs_mpi, run_on_ranks
from support import assert_same, counting, device_option, keep_busy, net, op

GPUS = [f"cuda:{index % max(dp.gpu_count(), 1)}" for index in range(2)]


@pytest.fixture(autouse=True)
def _empty_workspace():
    workspace.ResetWorkspace()


def run(kind, inputs, outputs="", **arguments):
    workspace.RunOperatorOnce(op(kind, inputs, outputs, **arguments))
    return [workspace.FetchBlob(name) for name in outputs.split() if name not in ("world", "clone", "pending")]


def feed(device="cpu", **arrays):
    for name, array in arrays.items():
        workspace.FeedBlob(name, array, device_option(device))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "int64"])
def test_sums_between_devices(dtype):
    x = counting(3, 5, dtype=dtype)
    for name, device, array in zip("abc", [*GPUS, "cpu"], [x, 2 * x, 4 * x], strict=True):
        feed(device, **{name: array})
    keep_busy()
    assert_same(run("NCCLReduce", "a b c", "total", root=1)[0], 7 * x)
    for result in run("NCCLBroadcast", "a b c", "d e f", root=1):
        assert_same(result, 2 * x)
    for result in run("NCCLAllreduce", "a b c", "a b c"):
        assert_same(result, 7 * x)


def test_results_stay_on_the_devices_of_their_inputs():
    for name, device in zip("abc", [*GPUS, "cpu"], strict=True):
        feed(device, **{name: counting(2)})
    run("NCCLAllreduce", "a b c", "d e f", option=device_option(GPUS[0]))
    handle = workspace.C.Workspace.current.handle
    assert [handle.tensor(name).device for name in "def"] == [*GPUS, "cpu"]


def test_a_blob_that_shares_memory_with_an_input_keeps_its_values(device):
    x = counting(4, dtype=np.float32)
    feed(device, a=x, b=x)
    run("Reshape", "a", "view old", shape=[2, 2], option=device_option(device))
    assert_same(run("NCCLAllreduce", "a b", "a b")[0], 2 * x)
    assert_same(workspace.FetchBlob("view"), x.reshape(2, 2))


@pytest.mark.parametrize(
    ("kind", "inputs", "outputs", "arguments", "message"),
    [
        ("NCCLAllreduce", "x long", "a b", {}, r"one dtype and shape, got int32\[2\] and int32\[3\]"),
        ("NCCLAllreduce", "x x", "a", {}, "expected 2 output"),
        ("NCCLAllreduce", "flags", "a", {}, "bool"),
        ("NCCLBroadcast", "x", "a", {"root": 1}, "the root is 1, but there are 1 input"),
        ("Broadcast", "world x", "a", {"root": 1}, "the root is 1, but there are 1 rank"),
        ("Broadcast", "world words", "a", {}, "string"),
        ("Allreduce", "x x", "a", {}, "CommonWorld"),
        ("AllgatherRows", "world scalar", "a", {}, "a scalar has no rows"),
        ("FinishCollective", "pending x x", "a b", {}, "started on 1 tensor"),
        ("CreateCommonWorld", "", "clone", {"size": 2, "rank": 0}, "mpirun -n 2"),
        ("CreateCommonWorld", "", "clone", {"size": 1, "rank": 1}, "is rank 0 of 1, not rank 1 of 1"),
    ],
)
def test_bad_input(kind, inputs, outputs, arguments, message):
    feed(x=counting(2), long=counting(3), flags=np.ones(2, bool), scalar=counting(), words=np.array([b"a"], object))
    run("CreateCommonWorld", "", "world")
    run("StartAllreduce", "world x", "pending")
    with pytest.raises(dp.Error, match=message):
        run(kind, inputs, outputs, **arguments)


def check_values(ranks):
    """Rank r holds (r + 1) x on one device and ten times that on another."""
    run("CreateCommonWorld", "", "world", size=ranks, rank=RANK)
    run("CloneCommonWorld", "world", "clone")
    run("Barrier", "world")
    factors, last = range(1, ranks + 1), ranks - 1
    for first, second in ("cpu", "cpu"), GPUS:
        for dtype in "float16", "float32", "float64", "int32", "int64":
            for x in counting(2, 3, dtype=dtype), counting(0, 3, dtype=dtype):
                feed(first, a=x * (RANK + 1))
                feed(second, b=x * (RANK + 1) * 10)
                gathered = np.concatenate([x.ravel() * factor * scale for factor in factors for scale in (1, 10)])
                assert_same(run("Allgather", "world a b", "all")[0], gathered)
                for result in run("Broadcast", "clone a b", "c d", root=last):
                    assert_same(result, x * ranks)
                for result in run("Allreduce", "world a b", "a b"):
                    assert_same(result, x * 11 * sum(factors))

        feed(first, rows=counting(RANK, 2) + RANK)
        assert_same(
            run("AllgatherRows", "world rows", "all")[0], np.concatenate([counting(r, 2) + r for r in range(ranks)])
        )

        # Two buckets of mixed dtypes are under way at once, while the net overwrites what they were started on.
        feed(first, a=np.float32([1, 2]) + RANK, b=np.array(RANK + 1, np.int64))
        feed(second, c=np.float16([RANK + 1]), d=np.uint8([RANK, 7]))
        keep_busy()
        workspace.RunNetOnce(
            net(
                op("StartAllreduce", "world a b c", "sums"),
                op("StartBroadcast", "world d c", "copies", root=last),
                op("Scale", "a", "a", device_option(first), scale=0.0),
                op("FinishCollective", "copies d c", "d e"),
                op("FinishCollective", "sums a b c", "a b c"),
            )
        )
        total = sum(factors)
        expected = np.float32([total, total + ranks]), np.int64(total), np.float16([total])
        for name, want in zip("abcde", [*expected, np.uint8([last, 7]), np.float16([ranks])], strict=True):
            assert_same(workspace.FetchBlob(name), want)

    several_messages = counting(5_000_001)
    feed(a=several_messages + RANK)
    assert_same(run("Broadcast", "world a", "b", root=last)[0], several_messages + last)
    assert_same(run("Allreduce", "world a", "a")[0], several_messages * ranks + sum(range(ranks)))


def test_a_world_of_one_needs_no_mpi():
    check_values(1)


@needs_mpi
@pytest.mark.parametrize("ranks", [2, 3])
def test_values_between_ranks(ranks):
    run_on_ranks(check_values, ranks, ranks=ranks)


def check_disagreements():
    with pytest.raises(dp.Error, match=f"this process is rank {RANK} of 2, not rank {RANK} of 3"):
        run("CreateCommonWorld", "", "world", size=3)
    run("CreateCommonWorld", "", "world")
    feed(sized=counting(2 + RANK), typed=counting(2, dtype=["int32", "float32"][RANK]), x=counting(2))
    with pytest.raises(
        dp.Error, match=r"rank 0 calls Allreduce of int32\[2\], but rank 1 calls Allreduce of int32\[3\]"
    ):
        run("Allreduce", "world sized", "y")
    with pytest.raises(dp.Error, match=r"int32\[1, 2\], but rank 1 calls Allgather of float32\[1, 2\]"):
        run("Allgather", "world typed", "y")
    with pytest.raises(dp.Error, match=r"from rank 0 .* but rank 1 calls Broadcast from rank 1"):
        run("Broadcast", "world x", "y", root=RANK)
    with pytest.raises(dp.Error, match="rank 0 calls Barrier, but rank 1 calls Allreduce"):
        run("Allreduce", "world x", "y") if RANK else run("Barrier", "world")
    assert_same(run("Allreduce", "world x", "y")[0], 2 * counting(2))

    run("CloneCommonWorld", "world", "clone")
    if RANK == 1:
        run("DestroyCommonWorld", "clone", "clone")
    else:
        with pytest.raises(dp.Error, match="rank 1 has left the common world"):
            run("Barrier", "clone")


@needs_mpi
def test_ranks_that_disagree_get_an_error_and_can_go_on():
    run_on_ranks(check_disagreements)


def check_overlap():
    """Rank 1 starts only after rank 0 has gone on, and finishes before rank 0 asks for its result."""
    run("CreateCommonWorld", "", "world")
    run("CloneCommonWorld", "world", "clone")
    feed(x=counting(100_000))
    start, finish = op("StartAllreduce", "world x", "pending"), op("FinishCollective", "pending x", "x")
    meet = op("Barrier", "clone", "")
    workspace.RunNetOnce(net(*([meet, start, finish, meet] if RANK else [start, meet, meet, finish])))
    assert_same(workspace.FetchBlob("x"), 2 * counting(100_000))


@needs_mpi
def test_a_started_collective_goes_on_beside_the_net():
    run_on_ranks(check_overlap)


def check_waits():
    """Rank 1 joins each of rank 0's barriers only when rank 0 has told it to, in another world."""
    run("CreateCommonWorld", "", "world")
    run("CloneCommonWorld", "world", "clone")
    if RANK == 1:
        for _ in range(2):
            run("Barrier", "clone")
            run("Barrier", "world")
        run("Barrier", "clone")
        with pytest.raises(dp.Error, match="rank 0 has left"):
            run("CreateCommonWorld", "", "world")
        return
    waiter = threading.Thread(target=run, args=("Barrier", "world"))
    waiter.start()
    waiter.join(0.2)
    run("Barrier", "clone")  # it needs the workspace's lock
    waiter.join()

    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        run("Barrier", "world")
    run("Barrier", "clone")

    with pytest.raises(dp.Error, match="the other ranks did not answer within 50 ms"):
        run("CreateCommonWorld", "", "world", timeout_ms=50)
    run("Barrier", "clone")


@needs_mpi
def test_a_wait_lends_the_lock_and_ends_on_interrupt_or_timeout():
    run_on_ranks(check_waits)


def lose_a_rank(how):
    run("CreateCommonWorld", "", "world")
    if RANK == 0:
        run("Barrier", "world")
    elif how == "exception":
        raise ValueError("no more data")
    else:
        sys.exit(0) if how == "exit" else os.kill(os.getpid(), signal.SIGKILL)


@needs_mpi
@pytest.mark.parametrize(
    ("how", "message"), [("exception", "no more data"), ("exit", "rank 1 has left"), ("signal", "signal 9")]
)
def test_a_lost_rank_ends_the_job(how, message):
    result = launch(lose_a_rank, how)
    assert result.returncode != 0
    assert message in result.stderr


def check_fork():
    run("CreateCommonWorld", "", "world")
    if (child := os.fork()) == 0:
        with pytest.raises(dp.Error, match="a forked process cannot use its parent's common world"):
            run("Barrier", "world")
        sys.exit(3)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    run("Barrier", "world")


@needs_mpi
def test_a_forked_child_leaves_the_job_alone():
    run_on_ranks(check_fork)
