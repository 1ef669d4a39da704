"""Copies between every dtype, layout and place."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import doppio as dp
from support import DTYPES, NUMPY_DTYPES, assert_same, bits, counting, floats

PLACES = ["cpu", "pinned", "cuda:0", *(["cuda:1"] if dp.gpu_count() > 1 else [])]


def empty_at(place, shape, dtype):
    return dp.empty(shape, dtype, "cpu" if place == "pinned" else place, pinned=place == "pinned")


def put(array, place):
    source = dp.asarray(array)
    tensor = empty_at(place, source.shape, source.dtype)
    dp.copy(tensor, source)
    return tensor


@st.composite
def layouts(draw, shape):
    """A base shape, and the index and permutation that make a view of `shape` from it."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 2, -1, -2])) for _ in shape]
    margins = [draw(st.sampled_from([0, 0, 1, 3])) for _ in shape]
    base = [shape[axis] * abs(step) + margin for axis, step, margin in zip(order, steps, margins, strict=True)]
    index = tuple(slice(margin, None) for margin in margins), tuple(slice(None, None, step) for step in steps)
    return base, index, tuple(np.argsort(order).tolist())


def view(array, layout):
    _, (crop, steps), axes = layout
    cut = array[(*crop, ...)][(*steps, ...)]
    return cut.permute(axes) if isinstance(cut, dp.Tensor) else cut.transpose(axes)


SMALL = st.lists(st.integers(0, 5), max_size=5)
LARGE = st.lists(st.sampled_from([1, 2, 3, 4, 7, 16, 33, 64, 130, 515]), min_size=2, max_size=5).filter(
    lambda shape: 5000 < np.prod(shape) < 400_000
)


@settings(max_examples=500)
@given(st.data(), SMALL | LARGE, st.sampled_from(PLACES), st.sampled_from(PLACES), st.booleans())
def test_any_copy_equals_numpys(data, shape, source_place, target_place, non_blocking):
    source_dtype = data.draw(st.sampled_from(NUMPY_DTYPES))
    target_dtype = data.draw(st.just(source_dtype) | st.sampled_from(NUMPY_DTYPES))
    source_shape = [1 if data.draw(st.integers(0, 7)) == 7 else size for size in shape]
    source_layout, target_layout = data.draw(layouts(source_shape)), data.draw(layouts(shape))
    source = np.random.default_rng(0).integers(0, 120, source_layout[0]).astype(source_dtype)
    expected = np.full(target_layout[0], 121, target_dtype)
    target = put(expected, target_place)

    dp.copy(view(target, target_layout), view(put(source, source_place), source_layout), non_blocking=non_blocking)
    view(expected, target_layout)[...] = view(source, source_layout)
    assert_same(target, expected)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "int64"])
@pytest.mark.parametrize(
    "shape",
    [
        (300, 257),
        (256, 512),
        (1024, 150),
        (5, 40, 56, 3),
        (4, 3, 48, 50),
        (2, 64, 9, 33),
        (6, 4, 8, 5, 16, 7),
        (9000, 2),
        (4, 5000),
    ],
)
def test_permutes(shape, dtype, device):
    array = np.random.default_rng(0).integers(0, 2**62, shape).astype(dtype)
    tensor = dp.to(array, device)
    orders = list(itertools.permutations(range(len(shape))))
    for axes in orders[:: max(len(orders) // 24, 1) | 1]:
        assert_same(tensor.permute(axes).contiguous(), array.transpose(axes))


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("dtypes", [("float32", "float32"), ("float64", "float32"), ("int16", "float32")])
def test_large_copies_cross_in_chunks(place, dtypes):
    array = (floats(2101, 2307) * 1000).astype(dtypes[0])
    for source in (array, array[:, 5:1200], array[::-1, ::3].T):
        there = empty_at(place, source.shape, dtypes[1])
        dp.copy(there, source)
        back = np.zeros((source.shape[0], source.shape[1] + 3), dtypes[0])[:, 3:]
        dp.copy(back, there)
        assert_same(back, source.astype(dtypes[1]).astype(dtypes[0]))


def conversions(values, dtype):
    """The same conversion on every path, which must all give the same bits."""
    source = dp.asarray(values)
    on_gpu = source.to("cuda")
    paths = [
        source.to(dtype=dtype),
        source[::-1].to(dtype=dtype)[::-1],
        source.to("cuda", dtype),
        on_gpu.to(dtype=dtype),
        on_gpu[::-1].to(dtype=dtype)[::-1],
        on_gpu.to("cpu", dtype),
        on_gpu.to("cpu", dtype, non_blocking=True),
    ]
    assert len({bits(path) for path in paths}) == 1
    return paths[0]


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (1 + 2**-11 + 2**-30, "float64", "float16", 1 + 2**-10),
        (1 + 2**-11, "float64", "float16", 1),
        (1 + 2**-8 + 2**-30, "float64", "bfloat16", 1 + 2**-7),
        (16777217, "int32", "float64", 16777217),
        (2**24 + 2**16 + 1, "int32", "bfloat16", 2**24 + 2**17),
        (2**60 + 2**52 + 1, "int64", "bfloat16", 2**60 + 2**53),
        (-(2**60) - 2**52 - 1, "int64", "bfloat16", -(2**60) - 2**53),
        (1e300, "float64", "bfloat16", np.inf),
        (np.nan, "float32", "int32", 0),
        (np.inf, "float32", "int32", 2**31 - 1),
        (-np.inf, "float32", "int32", -(2**31)),
        (3e9, "float32", "int32", 2**31 - 1),
        (1e19, "float64", "int64", 2**63 - 1),
        (-1.9, "float32", "int8", -1),
        (-3, "float16", "uint8", 0),
        (257, "int32", "uint8", 1),
        (np.nan, "float32", "bool", True),
    ],
)
def test_conversions_round_once_and_saturate(value, source, target, expected):
    assert conversions(np.full(37, value, source), target).tolist() == [expected] * 37


@pytest.mark.parametrize("source", DTYPES)
def test_every_path_gives_the_same_bits_and_floats_match_numpy(source):
    width = dp.empty(1, source).nbytes
    noise = np.random.default_rng(1).integers(0, 2**64, 1 << 16, np.uint64) if width > 2 else np.arange(1 << 16)
    tensor = dp._core.reinterpret(dp.asarray(noise.astype(f"i{width}")), source)
    for target in DTYPES:
        converted = conversions(tensor, target)
        if target.startswith("float") and source != "bfloat16":
            with np.errstate(all="ignore"):
                assert_same(converted, tensor.numpy().astype(target))


@pytest.mark.parametrize("shape", [(3, 3), (1024, 2048)])
def test_overlap_reads_the_old_values(shape, device):
    expected = counting(*shape)
    tensor = dp.to(expected, device).clone()
    dp.copy(tensor[:, 1:], tensor[:, :-1])
    expected[:, 1:] = expected[:, :-1].copy()
    assert_same(tensor, expected)
    assert shape != (3, 3) or tensor.tolist() == [[0, 0, 1], [3, 3, 4], [6, 6, 7]]


def test_overlap_between_two_imports_of_one_array():
    array = counting(64, 64)
    dp.copy(array, array.T)
    assert_same(array, counting(64, 64).T)


@pytest.mark.parametrize("places", list(itertools.product(["cpu", "cuda:0"], repeat=2)))
def test_flat_copies_in_row_major_order(places):
    target = empty_at(places[0], (6, 4), "float32").permute(1, 0)
    dp.copy(target, put(counting(8, 3), places[1]).permute(1, 0), flat=True)
    assert_same(target, counting(8, 3).T.reshape(4, 6).astype(np.float32))


def read_only():
    array = floats(3)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("target", "source", "options", "message"),
    [
        (read_only(), floats(3), {}, "read-only"),
        (dp.empty(1).expand(3), floats(3), {}, "overlaps itself"),
        (np.lib.stride_tricks.as_strided(floats(5), (3, 3), (4, 4)), floats(3, 3), {}, "overlaps itself"),
        (floats(3), floats(2, 3), {}, "does not broadcast"),
        (floats(3), floats(2, 2), {"flat": True}, "equal counts"),
        (floats(1), np.array(["a"]), {}, "cannot convert string to float32"),
        ([1.0], floats(1), {}, "not an array"),
        (floats(3).astype(">f4"), floats(3), {}, "byte order"),
    ],
)
def test_bad_copies_are_refused(target, source, options, message):
    with pytest.raises(dp.Error, match=message):
        dp.copy(target, source, **options)


def test_copy_from_keeps_the_device_and_takes_the_rest(device):
    tensor = dp.zeros((2, 2), "float32", device)
    before = tensor[0]
    tensor.copy_from(counting(3, 5, dtype=np.int16).T)
    assert tensor.device == device
    assert_same(tensor, counting(3, 5, dtype=np.int16).T)
    assert before.tolist() == [0, 0]


def test_empty_tensors_allocate_nothing():
    dp.zeros(1, device="cuda")
    before = dp.memory_stats()
    tensor = dp.to(floats(0, 5), "cuda", "float16")
    assert tensor.to("cpu", non_blocking=True).shape == (0, 5)
    assert dp.memory_stats() == before


def test_more_than_four_billion_elements(device):
    count = 2**32 + 64
    array = np.zeros(count, np.uint8)
    marks = [0, 2**31 - 1, 2**31, 2**32 - 1, 2**32, count - 1]
    array[marks] = [1, 2, 3, 4, 5, 200]
    tensor = dp.asarray(array).clone() if device == "cpu" else dp.to(array, device)
    converted = tensor[::-1].to(dtype="int8")
    del tensor
    dp.empty_cache()
    dp.copy(array.view(np.int8), converted)
    assert array.view(np.int8)[[count - 1 - mark for mark in marks]].tolist() == [1, 2, 3, 4, 5, -56]
    assert np.count_nonzero(array) == len(marks)
    del converted
    dp.empty_cache()


def test_transpose_with_more_tiles_than_a_grid_axis_holds(device):
    array = counting(2_097_121, 3)
    transposed = dp.to(array, device).permute(1, 0).contiguous()
    assert_same(transposed, array.T)
    assert_same(transposed.permute(1, 0).contiguous(), array)
