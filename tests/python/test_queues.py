"""Queues, and the plans and threads that share them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import workspace
from support import assert_same, device_option, field, net, op, run_python


@pytest.fixture(autouse=True)
def _fresh_workspace():
    workspace.ResetWorkspace()
    workspace.RunOperatorOnce(op("CreateBlobsQueue", "", "q", capacity=2))
    for name, value in {"count": 0, "one": 1, "three": 3}.items():
        workspace.FeedBlob(name, np.int64([value]))


def step(*parts, **options):
    """The parts are the names of nets, or other steps."""
    numbers = {
        "times": 4,
        "concurrent": 6,
        "report": 7,
        "seconds": 8,
        "stop": 9,
        "once": 10,
        "every_ms": 11,
        "own": 12,
        "instances": 13,
    }
    return b"".join(field(3 if isinstance(part, str) else 2, part) for part in parts) + b"".join(
        field(numbers[name], value) for name, value in options.items()
    )


def plan(*steps, option=None, **nets):
    return b"".join(field(2, net(*ops, name=name, option=option)) for name, ops in nets.items()) + b"".join(
        field(3, each) for each in steps
    )


TICK = [op("Add", "count one", "count")]
BLOCKED = [op("DequeueBlobs", "q", "x")]


def count():
    return workspace.FetchBlob("count").item()


def test_records_keep_their_order_values_and_device(device):
    queue = dp.ops.CreateBlobsQueue(capacity=3, num_blobs=2)
    mine = np.zeros((1, 2), np.float32)
    for i in range(3):
        mine[:] = i
        dp.ops.EnqueueBlobs(queue, mine, dp.full(2, i, "int32", device))
    dp.ops.CloseBlobsQueue(queue)
    assert dp.ops.SafeEnqueueBlobs(queue, mine, mine)[-1].tolist() is True
    assert [part.tolist() for part in dp.ops.DequeueBlobs(queue, outputs=2)] == [[[0, 0]], [0, 0]]
    first, second, ended = dp.ops.SafeDequeueBlobs(queue, num_records=5, outputs=3)
    assert (first.tolist(), second.tolist(), second.device, ended.tolist()) == (
        [[1, 1], [2, 2]],
        [1, 1, 2, 2],
        device,
        False,
    )
    assert dp.ops.SafeDequeueBlobs(queue, outputs=3)[-1].tolist() is True
    with pytest.raises(dp.Error, match="closed, and drained"):
        dp.ops.DequeueBlobs(queue, outputs=2)


def test_records_that_do_not_join_stay_in_the_queue():
    queue = dp.ops.CreateBlobsQueue(capacity=2)
    for width in (1, 2):
        dp.ops.EnqueueBlobs(queue, np.zeros((1, width)))
    with pytest.raises(dp.Error, match="do not join"):
        dp.ops.SafeDequeueBlobs(queue, num_records=2)
    assert [dp.ops.DequeueBlobs(queue).shape for _ in range(2)] == [(1, 1), (1, 2)]
    with pytest.raises(dp.Error, match="timeout"):
        dp.ops.DequeueBlobs(queue, timeout_secs=0.01)
    with pytest.raises(dp.Error, match="records have 1 blobs, not 2"):
        dp.ops.DequeueBlobs(queue, outputs=2)


def test_python_threads_feed_a_blocked_net():
    workspace.FeedBlob("seen", np.int64([]))
    workspace.CreateNet(net(*BLOCKED, op("Append", "seen x", "seen")))
    with ThreadPoolExecutor() as pool:
        consumer = pool.submit(workspace.RunNet, "net", 100)
        for i in range(50):
            workspace.FeedBlob("item", np.int64([i]))
            workspace.RunOperatorOnce(op("EnqueueBlobs", "q item", "item"))
        workspace.RunOperatorOnce(op("CloseBlobsQueue", "q", ""))
        assert "closed, and drained" in str(consumer.exception())
    assert_same(workspace.FetchBlob("seen"), np.arange(50))


def test_a_fetch_never_sees_half_of_a_result():
    workspace.FeedBlob("x", np.zeros(1 << 16, np.int64))
    workspace.CreateNet(net(op("Add", "x one", "x"), op("Negative", "x", "y")))
    workspace.RunNet("net")
    runners = [threading.Thread(target=workspace.RunNet, args=("net", 300)) for _ in range(2)]
    for runner in runners:
        runner.start()
    while runners[0].is_alive():
        assert all(np.ptp(workspace.FetchBlob(name)) == 0 for name in "xy")
    runners[1].join()
    assert workspace.FetchBlob("x")[0] == 601


def test_iterations_nest():
    workspace.RunPlan(
        plan(step(step("tick", "tick", times=3), step("tick"), times=2), step("tick", times=0), tick=TICK)
    )
    assert count() == 14


@pytest.mark.parametrize(("once", "expected"), [(0, 5), (1, 2)])
def test_a_stop_blob_is_read_after_each_net(device, once, expected):
    checked = [*TICK, op("GT", "count three", "stop")]
    workspace.RunPlan(
        plan(step("checked", "tick", stop="stop", once=once), tick=TICK, checked=checked, option=device_option(device))
    )
    assert count() == expected


def test_instances_with_workspaces_of_their_own():
    workspace.RunOperatorOnce(op("CreateMutex", "", "mutex"))
    work = [op("Copy", "three", "local"), op("AtomicAppend", "mutex count local", "count")]
    workspace.RunPlan(plan(step(step("work", own=1, times=5), instances=3), work=work))
    assert workspace.FetchBlob("count").tolist() == [0, *[3] * 15]
    assert not workspace.HasBlob("local")


def test_reports_run_meanwhile_and_at_the_end():
    nets = {"wait": BLOCKED, "give": [op("EnqueueBlobs", "q one", "one")], "tick": TICK}
    workspace.RunOperatorOnce(op("CreateBlobsQueue", "", "q", capacity=1 << 30))
    workspace.RunPlan(plan(step(step("wait", times=3), step("give", every_ms=1), report="tick", seconds=1000), **nets))
    assert count() == 1


def test_four_producers_and_four_consumers(device):
    nets = {"close": [op("CloseBlobsQueue", "q", "")]}
    for i in range(4):
        workspace.FeedBlob(f"next{i}", np.int64([1000 * i]))
        workspace.FeedBlob(f"seen{i}", np.int64([]))
        nets[f"make{i}"] = [op("Add", f"next{i} one", f"next{i}"), op("EnqueueBlobs", f"q next{i}", f"next{i}")]
        nets[f"take{i}"] = [op("SafeDequeueBlobs", "q", f"got{i} end{i}", num_records=i + 1)]
        nets[f"keep{i}"] = [op("Append", f"seen{i} got{i}", f"seen{i}")]
    producers = step(step(*(step(f"make{i}", times=200) for i in range(4)), concurrent=1), step("close"))
    consumers = [step(f"take{i}", f"keep{i}", stop=f"end{i}") for i in range(4)]
    workspace.RunPlan(plan(step(producers, *consumers, concurrent=1), option=device_option(device), **nets))
    seen = np.concatenate([workspace.FetchBlob(f"seen{i}") for i in range(4)])
    assert sorted(seen) == [1000 * i + k + 1 for i in range(4) for k in range(200)]


def test_a_failure_ends_blocked_and_endless_siblings():
    workspace.FeedBlob("never", np.array(False))
    nested = step(step("wait"), step("tick", stop="never"), concurrent=1)
    failing = step(step("tick", times=100), step("bad"))
    with pytest.raises(dp.Error, match=r"bad.*Div.*division by zero"):
        workspace.RunPlan(
            plan(
                step(nested, failing, concurrent=1),
                wait=BLOCKED,
                tick=TICK,
                bad=[op("Sub", "one one", "zero"), op("Div", "one zero", "y")],
            )
        )


@pytest.mark.parametrize(
    "call",
    [
        f"workspace.RunNetOnce({net(*BLOCKED)})",
        f"workspace.RunPlan({plan(step(step('wait'), instances=2), wait=BLOCKED)})",
    ],
    ids=["net", "plan"],
)
def test_ctrl_c_ends_a_wait(call):
    script = f"""
        import os, signal, threading
        from doppio.caffe2 import workspace
        signal.signal(signal.SIGINT, signal.default_int_handler)
        workspace.RunOperatorOnce({op("CreateBlobsQueue", "", "q")})
        try:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            {call}
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(script) == "interrupted\n"


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (step("absent"), 'has 0 nets called "absent"'),
        (step("tick", step("tick")), "both nets and substeps"),
        (step("tick", stop="absent"), 'stop blob "absent" does not exist'),
        (step("tick", stop="count"), "must be one bool"),
        (step("tick", stop="count", times=2), "both num_iter and should_stop_blob"),
        (step(step("tick"), instances=1 << 30), "more than 4096 threads"),
    ],
)
def test_bad_plans(bad, message):
    with pytest.raises(dp.Error, match=message):
        workspace.RunPlan(plan(bad, tick=TICK))


def test_a_replayed_net_that_a_closed_queue_ends_leaves_its_later_blobs_alone():
    """`seen` shares the memory that the graph before the queue writes."""
    counting = [op("Add", "count one", "a"), op("Negative", "a", "b"), op("Negative", "b", "count")]
    workspace.CreateNet(net(*counting, *BLOCKED, op("Alias", "a", "seen"), option=device_option("cuda:0")))
    for _ in range(9):
        workspace.RunOperatorOnce(op("EnqueueBlobs", "q one", "one"))
        workspace.RunNet("net")
    workspace.RunOperatorOnce(op("CloseBlobsQueue", "q", ""))
    with pytest.raises(dp.Error, match="closed"):
        workspace.RunNet("net")
    assert workspace.FetchBlobs(["a", "seen"]) == [10, 9]
