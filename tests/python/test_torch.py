"""PyTorch and CuPy as callers. These tests run where those libraries are installed."""

import numpy as np
import pytest

import doppio as dp
from support import assert_same, counting, real_gpu_only

torch = pytest.importorskip("torch")


def busy():
    torch.cuda._sleep(20_000_000)


def test_host_tensors_are_shared_and_converted():
    source = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    assert dp.asarray(source).data_ptr() == source.data_ptr()
    assert dp.to(source, "cpu") is source
    converted = dp.to({"x": source}, "cpu", dtype=torch.bfloat16)["x"]
    assert converted.is_contiguous(memory_format=torch.channels_last)
    assert dp.to(source[:, :, ::2], "cpu", "float16").is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(converted, source.bfloat16())
    assert torch.equal(torch.from_dlpack(dp.asarray(converted)[::-1]), converted.flip(0))


def test_what_a_tensors_memory_does_not_say():
    with pytest.raises(dp.Error, match="requires grad"):
        dp.to(torch.ones(2, requires_grad=True), "cpu", dtype="float16")
    assert dp.asarray(torch.tensor([1 + 2j]).conj().imag).tolist() == [-2]


def test_writing_bumps_the_version():
    weight, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    loss = (weight * saved).sum()
    dp.copy(saved, np.float32([3, 4]))
    assert saved.tolist() == [3, 4]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.filterwarnings("ignore")
def test_host_tensors_are_readable_in_forked_workers():
    rows = dp.to(counting(8, 50_000), "cuda").to("cpu", non_blocking=True)
    loader = torch.utils.data.DataLoader(
        rows, num_workers=2, batch_size=None, collate_fn=dp.Tensor.clone, multiprocessing_context="fork"
    )
    assert_same(np.stack([row.numpy() for row in loader]), counting(8, 50_000))


@real_gpu_only
@pytest.mark.parametrize("count", [1, 300])
def test_results_are_torchs_own_and_keep_their_format(count):
    sources = [torch.randn(2, 3, 8, 8).to(memory_format=torch.channels_last) for _ in range(count)]
    before = torch.cuda.memory_allocated()
    moved = dp.to(sources, "cuda", dtype=torch.bfloat16)
    assert torch.cuda.memory_allocated() == before + count * 1024
    for there, back, source in zip(moved, dp.to(moved, "cpu"), sources, strict=True):
        assert there.is_cuda
        assert there.stride() == back.stride() == source.stride()
        assert torch.equal(there.cpu(), source.bfloat16())
        assert torch.equal(back, source.bfloat16())
    del moved, there
    assert torch.cuda.memory_allocated() == before


@real_gpu_only
def test_calls_are_ordered_on_torchs_current_stream():
    values = torch.arange(1 << 22, dtype=torch.float32)
    with torch.cuda.stream(torch.cuda.Stream()):
        busy()
        doubled = dp.to(values, "cuda") * 2
        busy()
        doubled += 1
        assert torch.equal(dp.to(doubled, "cpu"), values * 2 + 1)
        busy()
        doubled += 1
        dp.copy(doubled, values)
        assert torch.equal(doubled.cpu(), values)


@real_gpu_only
def test_dlpack_orders_streams_both_ways():
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        source = torch.zeros(1 << 20, device="cuda")
        busy()
        source += 5
        imported = dp.asarray(source)
    with dp.Stream.wrap(other := torch.cuda.Stream()):
        with torch.cuda.stream(other):
            busy()
        negated = dp.ops.Negative(imported)
    with torch.cuda.stream(side):
        assert torch.from_dlpack(negated).mean().item() == -5


@real_gpu_only
def test_pinned_torch_memory_has_been_read_when_to_returns():
    source = torch.ones(1 << 22).pin_memory()
    busy()
    moved = dp.to(source, "cuda", non_blocking=True)
    source.zero_()
    assert moved.min().item() == 1


@real_gpu_only
def test_prefetch_gives_torch_tensors_that_are_ready():
    totals = []
    for batch in dp.prefetch(({"x": torch.full((1 << 20,), float(step))} for step in range(30)), "cuda"):
        torch.cuda._sleep(1_000_000)
        totals.append(batch["x"].mean())
    assert [total.item() for total in totals] == list(range(30))


@real_gpu_only
def test_cupy_on_a_stream_that_is_then_destroyed():
    cupy = pytest.importorskip("cupy")
    values = counting(1 << 20)
    with cupy.cuda.Stream(non_blocking=True):
        target = cupy.zeros(values.shape, cupy.float32)
        busy()
        dp.copy(target, values)
        assert_same(target.get(), values.astype(np.float32))
        shared = cupy.from_dlpack(dp.to(target[::-1], "cuda", "int32"))
        assert_same(shared.get(), values[::-1])
    del shared
    assert_same(dp.to(values, "cuda"), values)
