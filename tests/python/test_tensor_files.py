"""safetensors and .npz."""

import json
import struct

import numpy as np
import pytest

import doppio as dp
from support import DTYPES, NUMPY_DTYPES, assert_same, bits, counting, floats

NAMES = ["gpu_0/data", 'say "é"', "../up", "a.npy"]


def safetensors_bytes(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def test_safetensors_round_trip(tmp_path, device):
    tensors = {dtype: dp.to(counting(5, 3), device, dtype).permute(1, 0) for dtype in DTYPES}
    tensors |= {name: dp.asarray(floats()) for name in NAMES} | {
        "empty": dp.empty((0, 2)),
        "big": dp.asarray(floats(1100, 1001)),
    }
    dp.save_tensors(tmp_path / "é m.safetensors", tensors)
    loaded = dp.load_tensors(tmp_path / "é m.safetensors", device)
    assert {name: (t.dtype, t.shape, bits(t)) for name, t in loaded.items()} == {
        name: (t.dtype, t.shape, bits(t)) for name, t in tensors.items()
    }
    assert {tensor.device for tensor in loaded.values()} == {device}


def test_safetensors_of_another_writer_may_be_unaligned(tmp_path, device):
    header = {
        "__metadata__": {"format": "pt"},
        "b": {"dtype": "F32", "shape": [2], "data_offsets": [1, 9]},
        "a": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
    }
    (tmp_path / "m").write_bytes(safetensors_bytes(header, b"\x07" + np.float32([1.5, -2]).tobytes()))
    assert {name: tensor.tolist() for name, tensor in dp.load_tensors(tmp_path / "m", device).items()} == {
        "a": [7],
        "b": [1.5, -2],
    }


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_dtype_converts_the_floats(tmp_path, suffix, dtype, device):
    weights = floats(1200, 1000)
    dp.save_tensors(tmp_path / f"m.{suffix}", {"w": weights, "ids": counting(3)})
    loaded = dp.load_tensors(tmp_path / f"m.{suffix}", device, dtype=dtype)
    assert_same(loaded["w"], weights.astype(dtype))
    assert_same(loaded["ids"], counting(3))


def test_numpy_reads_our_npz(tmp_path, device):
    arrays = (
        {dtype: counting(2, 3, dtype=dtype).T for dtype in NUMPY_DTYPES}
        | {name: floats(2) for name in NAMES}
        | {"scalar": floats()}
    )
    dp.save_tensors(tmp_path / "m.npz", dp.to(arrays, device) | {"words": ["a", "bc"]})
    with np.load(tmp_path / "m.npz") as loaded:
        assert list(loaded) == [*arrays, "words"]
        assert loaded["words"].tolist() == [b"a", b"bc"]
        for name, array in arrays.items():
            assert_same(loaded[name], array)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_we_read_numpys_npz(tmp_path, save):
    values = floats(3, 4, 5)
    save(
        tmp_path / "m.npz",
        fortran=np.asfortranarray(values),
        big_endian=values.astype(">f4"),
        words=np.array([b"a", b"bc"]),
        none=values[:0],
    )
    loaded = dp.load_tensors(tmp_path / "m.npz")
    assert_same(loaded["fortran"], values)
    assert_same(loaded["big_endian"], values)
    assert (loaded["words"].tolist(), loaded["none"].shape) == ([b"a", b"bc"], (0, 4, 5))
    save(tmp_path / "empty.npz")
    assert dp.load_tensors(tmp_path / "empty.npz") == {}


@pytest.mark.parametrize("suffix", ["npz", "safetensors"])
def test_every_truncation_is_refused(tmp_path, suffix):
    path = tmp_path / f"m.{suffix}"
    dp.save_tensors(path, {"w": floats(4, 4)})
    whole = path.read_bytes()
    # A zip file's last bytes are the high, zero bytes of an offset, and the length of its comment.
    for size in range(len(whole) - (4 if suffix == "npz" else 0)):
        path.write_bytes(whole[:size])
        with pytest.raises(dp.Error, match=f"m.{suffix}: "):
            dp.load_tensors(path)


def test_a_flipped_bit_in_an_npz_is_found(tmp_path):
    values = floats(100)
    np.savez(tmp_path / "m.npz", w=values)
    damaged = bytearray((tmp_path / "m.npz").read_bytes())
    damaged[damaged.index(values.tobytes()) + 9] ^= 1
    (tmp_path / "m.npz").write_bytes(damaged)
    with pytest.raises(dp.Error, match='"w": .*damaged'):
        dp.load_tensors(tmp_path / "m.npz")


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}, "truncated"),
        ({"dtype": "F32", "shape": [2], "data_offsets": [0, 4]}, "do not span"),
        ({"dtype": "F32", "shape": [-1], "data_offsets": [0, 4]}, "list of sizes"),
        ({"dtype": "F8_E4M3", "shape": [4], "data_offsets": [0, 4]}, "F8_E4M3 is not supported"),
        ({"dtype": "U8", "shape": [2], "data_offsets": [2, 4]}, "leaves a gap"),
        ({"shape": [1]}, "dtype"),
    ],
)
def test_bad_safetensors_headers(tmp_path, entry, message):
    (tmp_path / "m").write_bytes(safetensors_bytes({"w": entry}, bytes(4)))
    with pytest.raises(dp.Error, match=message):
        dp.load_tensors(tmp_path / "m")


def test_a_failed_save_leaves_the_old_file(tmp_path):
    dp.save_tensors(tmp_path / "m.npz", {"w": counting(2)})
    with pytest.raises(dp.Error, match='"b": NumPy has no bfloat16'):
        dp.save_tensors(tmp_path / "m.npz", {"a": floats(2), "b": dp.zeros(1, "bfloat16")})
    assert [path.name for path in tmp_path.iterdir()] == ["m.npz"]
    assert_same(dp.load_tensors(tmp_path / "m.npz")["w"], counting(2))
