"""A short run of the file fuzzer, the limits, and small files that ask for much."""

import json
import os
import pickle
import re
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

import doppio as dp
import fuzzing
from doppio.caffe2 import workspace
from stored import KINDS, chunk
from support import Body, counting, field, net, op, run_python, save_nets, with_gradients
from test_queues import plan, step

TESTS = Path(__file__).parent


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace.ResetWorkspace()


def test_damaged_files_give_a_result_or_a_clear_error():
    assert fuzzing.share_with_results("fuzz_files.py", os.environ.get("DOPPIO_FUZZ_FILES", "1000")) > 1 / 8


def refusal(call):
    """The error of a call in a process with 1 GiB to spare, of which it must have touched little."""
    script = f"""
        import resource, sys
        sys.path.insert(0, {str(TESTS)!r})
        import doppio as dp, fuzzing
        fuzzing.limit_memory()
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        try:
            {call}
        except (dp.Error, MemoryError) as error:
            print(type(error).__name__, error)
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 400_000
    """
    return run_python(script)


def npy_header(shape, descr="<f4"):
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header


def write_npz(contents, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile("file", "w", method) as archive:
        archive.writestr("a.npy", contents)


def write_database(kind, records):
    writer = dp._core.RecordWriter("file", kind)
    for key, value in records:
        writer.put(key, value)
    writer.close()


def write_claim(kind, size):
    if kind in KINDS:
        write_database(kind, [(b"a#%0", chunk("a", np.float32([1]), [size], (0, 1)))])
    elif kind == "npz":
        write_npz(npy_header((size,)) + bytes(4))
    elif kind == "strings":
        write_npz(npy_header((1,), f"|S{size}") + bytes(4))
    elif kind == "safetensors":
        header = json.dumps({"a": {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}}).encode()
        Path("file").write_bytes(struct.pack("<Q", len(header)) + header + bytes(4))
    else:
        whole = pickle.dumps({"a": np.zeros(77, "float32")}, 2)
        Path("file").write_bytes(whole.replace(b"KM", b"\x8a\x08" + struct.pack("<q", size)))


@pytest.mark.parametrize("size", [400_000_000, 1 << 40])
@pytest.mark.parametrize("kind", [*KINDS, "npz", "strings", "safetensors", "pickle"])
def test_a_claim_is_checked_against_the_file_before_anything_is_allocated(kind, size):
    write_claim(kind, size)
    with pytest.raises(dp.Error, match="file: .*(truncated|too small)"):
        dp.load_tensors("file")


def zip_bomb(copies, overlapping):
    """Each member is 32 MiB of zeros."""
    write_npz(npy_header((8 << 20,)) + bytes(32 << 20), zipfile.ZIP_DEFLATED)
    whole = Path("file").read_bytes()
    member, entry = whole[: whole.rindex(b"PK\1\2")], whole[whole.rindex(b"PK\1\2") : -22]
    members = member * (1 if overlapping else copies)
    offsets = (i * len(member) % len(members) for i in range(copies))
    entries = b"".join(entry[:42] + struct.pack("<I", offset) + entry[46:] for offset in offsets)
    end = struct.pack("<4s4xHHII2x", b"PK\5\6", copies, copies, len(entries), len(members))
    Path("file").write_bytes(members + entries + end)


@pytest.mark.parametrize(("overlapping", "message"), [(True, "damaged"), (False, "MemoryError file: its arrays take")])
def test_zip_bombs(overlapping, message):
    zip_bomb(100, overlapping)
    assert message in refusal("dp.load_tensors('file')")


def test_strings_that_a_compressed_member_only_claims():
    write_npz(npy_header((25_000_000,), "|S1") + np.random.default_rng(0).bytes(30_000), zipfile.ZIP_DEFLATED)
    contents = bytearray(Path("file").read_bytes())
    for size_at in (22, contents.rindex(b"PK\1\2") + 24):
        struct.pack_into("<I", contents, size_at, 25_000_100)
    Path("file").write_bytes(contents)
    assert "damaged" in refusal("dp.load_tensors('file')")


def test_a_huge_fill(device):
    save_nets(Path(), net(op("ConstantFill", "", "w", shape=[1 << 38]), op("Add", "x w", "y")), net())
    message = refusal(f"dp.load('predict_net.pb', device={device!r}).run({{'x': [1.0]}})")
    assert re.match("MemoryError .*out of .*memory", message)


def test_fills_that_are_huge_together():
    fills = [op("GaussianFill", "", f"w{i}", shape=[1 << 26]) for i in range(20)]
    save_nets(Path(), net(op("Add", "x w0", "y")), net(*fills))
    message = refusal("dp.load('predict_net.pb', 'init_net.pb')")
    assert message.startswith(f"MemoryError init_net.pb: its fills take {20 << 28} bytes")


def test_folded_constants_do_not_pile_up():
    steps = [op("Negative", "w", "w")] * 40
    save_nets(Path(), net(*steps, op("Add", "x w", "y")), net(op("ConstantFill", "", "w", shape=[4 << 20], value=0.5)))
    assert "1 steps for 41 operators" in refusal("print(dp.load('predict_net.pb', 'init_net.pb').explain())")


def test_a_pickle_that_repeats_itself():
    nested = b"\x80\x02})" + b"2\x86" * 200_000 + b"Ns."  # as a key, Python would hash 2^200000 tuples
    Path("file").write_bytes(nested)
    assert dp.load_tensors("file") == {}

    class Repeated:
        def __reduce__(self, parts=np.zeros(1000).__reduce__()):  # noqa: B008
            return parts

    Path("file").write_bytes(pickle.dumps({str(i): Repeated() for i in range(50)}, 2))
    with pytest.raises(dp.Error, match="larger than the file"):
        dp.load_tensors("file")


@pytest.mark.parametrize("text", [False, True])
def test_nesting_of_nets(text):
    def load(depth):
        inner, words = op("Negative", "x", "x"), 'op { type: "Negative" input: "x" output: "x" }'
        for _ in range(depth):
            inner = op("If", "go", "", then_net=Body(inner))
            words = f'op {{ type: "If" input: "go" arg {{ name: "then_net" n {{ {words} }} }} }}'
        Path("net").write_bytes(words.encode() if text else net(inner))
        return dp.load("net", outputs=["x"])

    assert load(32).run({"go": True, "x": [1]})["x"].tolist() == [-1]
    with pytest.raises(dp.Error, match="nested more than 100 deep|too deep.*100"):
        load(500)


def test_threads_of_nested_steps_count_together():
    with pytest.raises(dp.Error, match="more than 4096 threads"):
        workspace.RunPlan(plan(step(step(step("idle"), instances=100), instances=100), idle=[]))


def save_matching(pattern):
    options = field(1, field(1, pattern) + field(2, 1))
    dp.ops.Save(counting(2), blob_name_overrides=["a" * 50], db="db", db_type="minidb", options=options)
    return len(list(dp._core.Records("db", "minidb"))) == 2


def test_patterns_of_blob_names():
    assert save_matching("(a?){1200}")
    assert not save_matching("(a*)*b")
    for pattern in ["(" * 100_000, "(", "(a?){15000}"]:
        with pytest.raises(dp.Error, match="blob_name_regex"):
            save_matching(pattern)


def test_a_zero_byte_is_no_part_of_a_name():
    with pytest.raises(dp.Error, match=r'the name "\\x007" is not UTF-8 text'):
        with_gradients(net(op("Mul", "\x007 x", "y")), "y")
    with pytest.raises(dp.Error, match="zero byte"):
        with_gradients(net(op("Tanh", "x", "y")), {"y": "\x007"})


def test_an_lmdb_of_three_levels_with_values_of_every_size():
    records = [(b"%0400d" % i, bytes([i % 251]) * (i * 37 % 9000)) for i in range(500)]
    write_database("lmdb", records)
    assert list(dp._core.Records("file", "lmdb")) == records


@pytest.mark.parametrize(
    ("offset", "message"),
    [(0, "page 2"), (10, "page 2"), (12, "records are there|page 2"), (17, "page 2"), (4096 - 12 + 2, "page 2")],
    ids=["number", "kind", "count", "node", "size"],
)
def test_damage_inside_an_lmdb(offset, message):
    write_database("lmdb", [(b"k1", b"v1"), (b"k2", b"v2")])
    contents = bytearray(Path("file/data.mdb").read_bytes())
    contents[2 * 4096 + offset] ^= 0x36
    Path("file/data.mdb").write_bytes(contents)
    with pytest.raises(dp.Error, match=f"file: it is damaged.*({message})"):
        list(dp._core.Records("file", "lmdb"))


def test_a_leveldb_table_that_claims_a_huge_index():
    write_database("leveldb", [(b"key", b"value")])
    (table,) = Path("file").glob("*.ldb")
    whole = table.read_bytes()
    table.write_bytes(whole[:-48] + (b"\0\0\0" + b"\xff" * 8 + b"\1").ljust(40, b"\0") + whole[-8:])
    assert "footer is damaged" in refusal("dp.load_tensors('file')")
