"""Making tensors, viewing them, and sharing them with other libraries."""

import array
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

import doppio as dp
from support import DTYPES, NUMPY_DTYPES, assert_same, bits, counting, floats


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_numpy_arrays_are_shared_both_ways(dtype):
    source = counting(4, 6, dtype=dtype)[::-1, ::2]
    tensor = dp.asarray(source)
    assert (tensor.dtype, tensor.shape, tensor.strides, tensor.device) == (dtype, (4, 3), (-6, 2), "cpu")
    assert np.shares_memory(tensor.numpy(), source)
    assert_same(tensor, source)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([[1, 2], [3, 4]], np.int64([[1, 2], [3, 4]])),
        (2.5, np.float64(2.5)),
        (np.float32(3), np.float32(3)),
        (array.array("h", [1, 2]), np.int16([1, 2])),
        (bytearray(b"ab"), np.uint8([97, 98])),
        (np.array([1, 2], ">i4"), np.int32([1, 2])),
        (np.array([(1, 2.5)], "u1,f4")["f1"], np.float32([2.5])),
        (np.ones((1,) * 12), np.ones((1,) * 12)),
        (["é", "b"], np.array(["é".encode(), b"b"], object)),
    ],
)
def test_asarray_takes_what_numpy_takes(value, expected):
    assert_same(dp.asarray(value), np.asarray(expected))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.zeros(2, np.complex64), "complex64 is not supported"),
        (np.zeros(2, np.uint32), "uint32 is not supported"),
        (np.zeros(2, "M8[s]"), "datetime64.* is not supported"),
        (np.ones((1,) * 13), "rank 13"),
        ([[1], [2, 3]], "not an array"),
        (None, "NoneType"),
        (np.ma.masked_array([1, 2], [True, False]), "mask"),
    ],
)
def test_asarray_refuses_the_rest(value, message):
    with pytest.raises(dp.Error, match=message):
        dp.asarray(value)


@given(st.data(), npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
def test_indexing_and_reshaping_equal_numpys(data, shape):
    source = counting(*shape)
    key = data.draw(npst.basic_indices(shape, allow_newaxis=True))
    expected, tensor = np.asarray(source[key]), dp.asarray(source)[key]
    assert_same(tensor, expected)
    sizes = data.draw(st.permutations(expected.shape))
    assert_same(tensor.reshape(sizes), expected.reshape(sizes))
    assert_same(tensor.reshape(-1), expected.reshape(-1))


def test_bad_indices_raise_as_in_python():
    tensor = dp.zeros((2, 3))
    assert [row.shape for row in tensor] == [(3,), (3,)]
    for key in (2, (0, -4), (0, 0, 0)):
        with pytest.raises(IndexError):
            tensor[key]
    with pytest.raises(TypeError):
        tensor[[0, 1]]
    with pytest.raises(dp.Error, match="not a permutation"):
        tensor.permute(0, 0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_full_and_pickle(dtype, device):
    tensor = dp.full((3, 50), 1, dtype, device)[::-1, ::7]
    assert tensor.tolist() == [[1] * 8] * 3
    restored = pickle.loads(pickle.dumps(tensor))
    assert (restored.dtype, restored.device, bits(restored)) == (dtype, device, bits(tensor))


def test_dtypes_may_be_numpys():
    assert [dp.zeros(1, dtype).dtype for dtype in (np.float16, np.dtype("int8"), float)] == [
        "float16",
        "int8",
        "float64",
    ]


class Producer:
    """Offers only DLPack, as a library older than version 1.0 does."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


def test_dlpack_shares_memory_both_ways(device):
    source = floats(3, 4).T
    assert np.shares_memory(np.from_dlpack(dp.asarray(Producer(source))), source)
    tensor = dp.to(source, device)
    assert dp.from_dlpack(Producer(tensor)).data_ptr() == tensor.data_ptr()
    assert_same(np.from_dlpack(tensor, device="cpu"), source)


def test_dlpack_never_exports_negative_strides():
    tensor = dp.asarray(counting(3, 4))[::-1]
    exported = np.from_dlpack(tensor)
    assert min(exported.strides) > 0
    assert_same(exported, counting(3, 4)[::-1])
    with pytest.raises(BufferError):
        tensor.__dlpack__(copy=False)


def test_read_only_stays_read_only():
    tensor = dp.asarray(b"abc")
    assert not tensor.numpy().flags.writeable
    assert not np.from_dlpack(tensor).flags.writeable


def test_a_capsule_is_used_once():
    capsule = dp.zeros(2).__dlpack__()
    assert dp.from_dlpack(capsule).tolist() == [0, 0]
    with pytest.raises(dp.Error, match="has not been used"):
        dp.from_dlpack(capsule)
