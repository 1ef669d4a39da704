"""No way to read half-copied data."""

import gc
import threading
import weakref

import numpy as np
import pytest

import doppio as dp
from support import assert_same, counting, keep_busy, run_python, simulated_only, two_gpus

VALUES = counting(1 << 20, dtype=np.float32)


def pinned_copy(array):
    tensor = dp.empty(array.shape, array.dtype, pinned=True)
    dp.copy(tensor, array)
    return tensor


def pending_download():
    on_gpu = dp.to(VALUES, "cuda")
    keep_busy()
    return dp.ops.Negative(on_gpu).to("cpu", non_blocking=True)


@pytest.mark.parametrize(
    "read",
    [
        dp.Tensor.numpy,
        np.from_dlpack,
        np.asarray,
        lambda tensor: tensor.clone(),
        lambda tensor: dp.ops.Copy(tensor),
        lambda tensor: dp.to([tensor[:9], tensor], "cuda")[1],
    ],
)
def test_a_download_can_be_read_at_once(read):
    assert_same(read(pending_download()), -VALUES)


@pytest.mark.parametrize("dtype", ["float64", "int16"])
def test_a_download_can_be_uploaded_again_at_once(dtype):
    host = pending_download()[:1000]
    with dp.Stream():
        assert_same(host.to("cuda", dtype, non_blocking=True), -VALUES[:1000].astype(dtype))


@pytest.mark.parametrize(
    "change", [lambda t: dp.copy(t, 0), lambda t: t.numpy().fill(0), lambda t: np.from_dlpack(t).fill(0)]
)
def test_changing_the_source_after_an_upload(change):
    source = pinned_copy(VALUES)
    keep_busy()
    arrived = source.to("cuda", non_blocking=True)
    change(source)
    assert_same(arrived, VALUES)


@pytest.mark.parametrize("make", [VALUES.copy, lambda: pinned_copy(VALUES).numpy()])
def test_to_has_read_memory_that_others_can_reach(make):
    array = make()
    keep_busy()
    arrived = dp.to(array, "cuda", non_blocking=True)
    array.fill(0)
    assert_same(arrived, VALUES)


def test_freeing_the_source_after_an_upload():
    source = pinned_copy(VALUES)
    keep_busy()
    arrived = source.to("cuda", non_blocking=True)
    del source
    others = [dp.zeros(VALUES.shape, pinned=True) for _ in range(3)]
    assert_same(arrived, VALUES)
    assert not others[0].numpy().any()


def test_a_deferred_copy_keeps_its_arrays_until_it_is_done():
    source = pinned_copy(VALUES).numpy()
    alive = weakref.ref(source)
    target = dp.empty(VALUES.shape, device="cuda")
    keep_busy()
    done = dp.copy(target, source, non_blocking=True)
    del source
    gc.collect()
    assert alive() is not None
    done.wait()
    assert done.done()
    assert alive() is None
    assert_same(target, VALUES)


@simulated_only
def test_a_deferred_download_really_is_deferred():
    target = pinned_copy(VALUES).numpy()
    done = dp.copy(target, dp.zeros(VALUES.shape, device="cuda"), non_blocking=True)
    assert_same(target, VALUES)
    done.wait()
    assert not target.any()


def test_streams_order_themselves():
    tensor = dp.empty(VALUES.shape, device="cuda")
    with dp.Stream():
        keep_busy()
        dp.copy(tensor, VALUES)
    with dp.Stream():
        keep_busy()
        negated = dp.ops.Negative(tensor)
    dp.copy(tensor, 0)
    assert not tensor.numpy().any()
    assert_same(negated, -VALUES)


def test_a_block_that_another_stream_uses_is_not_handed_out():
    tensor = dp.to(VALUES, "cuda")
    address = tensor.data_ptr()
    with dp.Stream():
        keep_busy()
        keep_busy()
        copied = tensor.clone()
    del tensor
    fresh = dp.zeros(VALUES.shape, device="cuda")
    assert fresh.data_ptr() != address
    assert not fresh.numpy().any()
    assert_same(copied, VALUES)


def test_streams_and_events():
    stream = dp.Stream()
    assert dp.current_stream().handle == 0
    with stream:
        assert dp.current_stream() == stream == dp.Stream.wrap(stream.handle)
        target = pinned_copy(VALUES).numpy()
        dp.copy(target, dp.zeros(1, device="cuda"), non_blocking=True)
        event = dp.Event()
        event.record()
    assert dp.current_stream().handle == 0
    dp.current_stream().wait(event)
    dp.current_stream().synchronize()
    assert event.done()
    assert not target.any()


@two_gpus
def test_work_goes_on_the_stream_of_the_tensors_own_device():
    with dp.Stream("cuda:1") as other:
        second = dp.to(VALUES, "cuda:0").to("cuda:1", "float64", non_blocking=True)
        assert (dp.current_stream("cuda:0").handle, dp.current_stream("cuda:1")) == (0, other)
    assert_same(second, VALUES.astype(np.float64))


def test_threads_transfer_at_once():
    results = {}

    def round_trips(offset):
        with dp.Stream():
            results[offset] = [dp.to(VALUES + offset, "cuda").to("cpu", non_blocking=True) for _ in range(5)]

    threads = [threading.Thread(target=round_trips, args=(offset,)) for offset in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for offset in range(6):
        for result in results[offset]:
            assert_same(result, VALUES + offset)


FORK = """
    import os, numpy as np, doppio as dp

    def in_child(work):
        if (child := os.fork()) == 0:
            try:
                print(work(), flush=True)
            except dp.Error as error:
                print(error, flush=True)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0

    big = np.ones((2000, 2000), np.float32)
    dp.asarray(big.T).contiguous()
"""


def test_a_child_forked_after_a_device_count_can_use_the_gpu():
    assert (
        run_python(FORK + "    assert dp.gpu_count(); in_child(lambda: dp.to(big, 'cuda').numpy().mean())") == "1.0\n"
    )


def test_a_child_forked_after_gpu_use_is_told_why_and_can_use_the_cpu():
    script = """
    pending = dp.to(big, "cuda").to("cpu", non_blocking=True)
    in_child(lambda: dp.to(big, "cuda"))
    in_child(lambda: dp.ops.MatMul(pending, big[:, :8]).numpy().mean() + dp.asarray(big.T).contiguous().numpy().mean())
    """
    refusal, result = run_python(FORK + script).splitlines()
    assert "forked after its parent used the GPU" in refusal
    assert result == "2001.0"


def test_doppio_orders_its_own_use_of_an_array_that_a_deferred_copy_fills():
    target = dp.zeros(4, pinned=True).numpy()
    keep_busy()
    dp.copy(target, dp.full(4, 5, device="cuda"), non_blocking=True)
    assert dp.to(target, "cuda", dtype="float16").tolist() == [5] * 4


def test_the_interpreter_exits_while_daemon_threads_are_inside_doppio():
    script = """
        import threading, time, numpy as np, doppio as dp
        def work():
            while True:
                dp.ops.Relu(np.ones(1 << 18, np.float32))
        for _ in range(3):
            threading.Thread(target=work, daemon=True).start()
        time.sleep(0.05)
        print("done")
    """
    assert run_python(script) == "done\n"
