"""The pools, and growing tensors."""

import numpy as np
import pytest

import doppio as dp
from support import SIMULATED, assert_same, counting, run_python, simulated_only

MIB = 1 << 20


def held(pool):
    stats = dp.memory_stats()[pool]
    return stats["used_bytes"] + stats["cached_bytes"]


@pytest.fixture
def limits():
    before = dp.memory_stats()
    dp.empty_cache()
    yield
    dp.set_memory_limits(cached=before["cpu"]["cache_limit"], pinned=before["pinned"]["total_limit"])


@pytest.mark.usefixtures("limits")
def test_pinned_memory_wastes_little_and_is_reused_only_if_it_fits():
    before = held("pinned")
    tensor = dp.empty(130 * MIB, "uint8", pinned=True)
    assert 130 * MIB <= held("pinned") - before <= 140 * MIB
    address = tensor.data_ptr()
    del tensor
    assert dp.full(137 * MIB, 1, "uint8", pinned=True).data_ptr() != address
    assert dp.empty(129 * MIB, "uint8", pinned=True).data_ptr() == address


@pytest.mark.usefixtures("limits")
def test_the_cache_is_capped(device):
    dp.set_memory_limits(cached=10 * MIB)
    tensors = [dp.empty(4 * MIB, "uint8", device) for _ in range(5)]
    tensors.clear()
    assert dp.memory_stats()[device]["cached_bytes"] == 8 * MIB
    dp.empty_cache()
    assert dp.memory_stats()[device]["cached_bytes"] == 0


@pytest.mark.usefixtures("limits")
def test_pinned_memory_is_capped_and_the_cache_gives_way():
    dp.set_memory_limits(pinned=held("pinned") + 20 * MIB)
    dp.empty(8 * MIB, "uint8", pinned=True)
    kept = dp.empty(16 * MIB, "uint8", pinned=True)
    with pytest.raises(MemoryError, match="out of pinned memory.*limit"):
        dp.empty(8 * MIB, "uint8", pinned=True)
    assert kept.pinned
    values = counting(4 * MIB)
    assert_same(dp.to(values, "cuda").to("cpu"), values)


def test_staging_is_bounded():
    dp.empty_cache()
    dp.to(np.ones(300 * MIB, np.uint8), "cuda").numpy()
    assert 0 < held("staging") <= 128 * MIB


def test_a_warm_transfer_allocates_nothing():
    values = counting(MIB)
    dp.to(values, "cuda").numpy()
    before = dp.memory_stats()
    dp.to(values, "cuda").numpy()
    for pool in ("cpu", "cuda:0"):
        assert dp.memory_stats()[pool]["system_allocations"] == before[pool]["system_allocations"]


def test_growth_keeps_the_data(device):
    rows = counting(10, 3)
    tensor = dp.to(rows, device).clone()
    tensor.extend(1, growth_pct=40)
    assert (tensor.shape, tensor.capacity) == ((11, 3), 14)
    address = tensor.data_ptr()
    tensor.extend_to(14)
    assert tensor.data_ptr() == address
    tensor.reserve(99)
    assert (tensor.shape, tensor.capacity) == ((14, 3), 99)
    assert_same(tensor[:10], rows)
    tensor.shrink_to(2)
    assert tensor.capacity == 99
    tensor.resize(400)
    assert tensor[:6].tolist() == list(range(6))


def test_growth_leaves_views_and_exports_alone():
    tensor = dp.asarray(counting(4, 2)).clone()
    tensor.reserve(8)
    head, exported = tensor[:2], tensor.numpy()
    head.extend(1)
    head[2] = -1
    tensor.shrink_to(1)
    tensor.extend(100)
    tensor[1:] = -2
    assert_same(exported, counting(4, 2))
    assert head.tolist() == [[0, 1], [2, 3], [-1, -1]]


def test_growing_an_imported_array_copies_it():
    array = counting(4)
    tensor = dp.asarray(array[:2])
    tensor.extend(1)
    tensor[2] = -1
    assert_same(array, counting(4))


def test_appending_rows_moves_rarely(device):
    tensor = dp.empty((0, 2), "int32", device)
    capacities = set()
    for row in range(500):
        tensor.extend(1)
        tensor[row] = row
        capacities.add(tensor.capacity)
    assert len(capacities) < 25
    assert_same(tensor[:, 1], counting(500))


@simulated_only
def test_growth_does_not_wait_for_the_gpu():
    tensor = dp.zeros((4, 2), device="cuda")
    queued = dp.current_stream().record()
    tensor.extend(12345)
    assert not queued.done()


@pytest.mark.parametrize(
    ("change", "error"),
    [
        (lambda tensor: tensor.extend(2**45), MemoryError),
        (lambda tensor: tensor.extend(2**62), dp.Error),
        (lambda tensor: tensor.extend(-1), dp.Error),
        (lambda tensor: tensor.extend(1, growth_pct=-1), dp.Error),
        (lambda tensor: tensor.extend_to(2), dp.Error),
        (lambda tensor: tensor.shrink_to(-1), dp.Error),
        (lambda tensor: tensor.shrink_to(4), dp.Error),
        (lambda tensor: tensor.reserve(2**45), MemoryError),
        (lambda tensor: tensor.permute(1, 0).extend(1), dp.Error),
    ],
)
def test_failed_growth_changes_nothing(change, error, device):
    tensor = dp.to(counting(3, 2), device).clone()
    with pytest.raises(error):
        change(tensor)
    assert_same(tensor, counting(3, 2))


def test_without_a_gpu_the_error_says_so():
    script = """
        import doppio as dp
        try:
            dp.zeros(1, device="cuda")
        except dp.Error as error:
            print(dp.gpu_count(), error)
    """
    assert run_python(script, DOPPIO_SIMULATED_GPUS="0", CUDA_VISIBLE_DEVICES="").startswith("0 no GPU is available")
    with pytest.raises(dp.Error, match=f"there is no cuda:9: this process sees {2 if SIMULATED else dp.gpu_count()}"):
        dp.zeros(1, device="cuda:9")


def test_copy_from_reuses_the_capacity(device):
    tensor = dp.zeros((2, 4), device=device)
    tensor.reserve(1000)
    tensor.copy_from(np.ones((3, 4), np.float32))
    assert (tensor.shape, tensor.capacity) == ((3, 4), 1000)


@pytest.mark.usefixtures("limits")
def test_pinned_memory_that_only_a_pending_copy_holds_is_reclaimed():
    dp.set_memory_limits(pinned=held("pinned") + 6 * MIB)
    dp.copy(dp.empty(MIB, device="cuda"), dp.zeros(MIB, pinned=True).numpy(), non_blocking=True)
    assert dp.empty(MIB, pinned=True).pinned
