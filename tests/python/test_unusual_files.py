"""Odd names, paths and layouts, and files as people save them, through Python and the command line."""

import json
import os
import pickle
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import workspace
from stored import KINDS, chunk, write_minidb
from support import PROGRAM, assert_same, counting, field, net, op

NAMES = ["../up", "/etc/x", 'say "é"', "it's", "back\\n", "a=b", "[a,b]", "<i>&amp;", "日本語", "x" * 300, "a\x1b[2J"]
VALUES = counting(2, 3, 4, dtype="float32")
LAYOUTS = {"fortran": np.asfortranarray(VALUES), "big": VALUES.astype(">f4"), "both": VALUES.astype(">f8", order="F")}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("d é=j à").mkdir()
    return Path("d é=j à")


def doppio(*arguments, status=0):
    done = subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stdout + done.stderr


def adding(path, x="x", w="w", y="y"):
    path.write_bytes(net(field(1, x) + field(1, w) + field(2, y) + field(4, "Add")))
    return path


@pytest.mark.parametrize("name", NAMES, ids=lambda name: ascii(name[:9]))
def test_odd_names_stay_text(folder, name):
    x, w, y = name, f"{name}w", f"{name}y"
    predict = adding(folder / "n é t.pb", x, w, y)
    np.save(folder / "x é.npy", VALUES)
    dp.save_tensors(folder / "w é.npz", {w: VALUES})
    assert_same(dp.load(predict, weights=folder / "w é.npz").run({x: VALUES})[y], 2 * VALUES)

    given = [predict, "--weights", folder / "w é.npz", "--input", f"{x}={folder}/x é.npy", "--blob", y]
    shown = doppio("run", *given, "--output", folder / "y é.npz")
    with np.load(folder / "y é.npz") as saved:
        assert_same(saved[y], 2 * VALUES)
    shown += doppio("bench", *given, "--seconds", "0", "--trace", folder / "t é.json")
    assert json.loads((folder / "t é.json").read_bytes())["traceEvents"][-1]["args"]["output"] == y
    shown += doppio("inspect", predict) + (drawn := doppio("inspect", predict, "--dot"))
    label = y.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\x1b", "\\\\x1b")
    assert f'[label="{label}", shape=ellipse]' in drawn
    assert "\x1b" not in shown
    assert (len(list(folder.iterdir())), list(Path().iterdir())) == (5, [folder])


@pytest.mark.parametrize("kind", KINDS)
def test_odd_names_in_a_checkpoint(folder, kind):
    dp.ops.Save(*[VALUES] * len(NAMES), blob_name_overrides=NAMES, db=f"{folder}/s é", db_type=kind)
    assert sorted(dp.load_tensors(folder / "s é")) == sorted(NAMES)


def test_a_checkpoint_that_starts_almost_like_safetensors():
    for length in range(1, 257):
        write_minidb(Path("db"), [(b"{a}#%0", chunk("{a}", np.zeros(length + 200, "uint8")))])
        assert dp.load_tensors("db")["{a}"].shape == (length + 200,)


def test_a_path_that_is_not_utf8():
    predict = adding(Path(os.fsdecode(b"caf\xe9.pb")))
    assert dp.load(predict).explain().startswith(r"caf\xe9.pb on cpu")
    assert doppio("inspect", predict).startswith(r"caf\xe9.pb: 1 operators")


def test_a_name_that_is_not_utf8_is_refused_everywhere():
    Path("net.pbtxt").write_bytes('op { type: "Relu" input: "é" output: "y" }'.encode("latin1"))
    write_minidb(Path("db"), [(b"\xe9#%0", chunk("a", VALUES))])
    for attempt in [
        lambda: dp.load("net.pbtxt"),
        lambda: workspace.RunOperatorOnce(op("Load", "", "", db="db", db_type="minidb", load_all=1)),
        lambda: dp.save_tensors("m.npz", {b"\xe9": VALUES}),
    ]:
        with pytest.raises(dp.Error, match=r'the name "\\xe9" is not UTF-8'):
            attempt()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_numpy_layouts(layout, device):
    array = LAYOUTS[layout]
    np.save("x.npy", array)
    np.savez_compressed("x.npz", x=array)
    np.savez_compressed("w.npz", w=array)
    model = dp.load(adding(Path("net.pb")), weights="w.npz", device=device)
    results = [
        model.run(inputs)["y"] for inputs in ({"x": np.load("x.npy", "r")}, np.load("x.npz"), dp.load_tensors("x.npz"))
    ]
    for given in ["x.npy", "x.npz"]:
        doppio("run", "net.pb", "--weights", "w.npz", "--input", given, "--output", "y.npz", "--device", device)
        results.append(np.load("y.npz")["y"])
    for result in results:
        assert_same(result, (2 * VALUES).astype(array.dtype.name))


def test_numpys_text_and_truth():
    words = np.array([["é", ""], ["日本語", "a😀"]])
    np.savez("m.npz", words=words, other=words.astype(">U3", order="F"), truth=np.uint8([0, 1, 2]).view(bool))
    loaded = dp.load_tensors("m.npz")
    assert loaded["words"].tolist() == loaded["other"].tolist() == np.char.encode(words, "utf-8").tolist()
    assert loaded["truth"].numpy().view("uint8").tolist() == [0, 1, 1]


def test_more_arrays_than_a_plain_zip_counts():
    dp.save_tensors("m.npz", dict.fromkeys(map(str, range(66_000)), dp.zeros(1)))
    assert len(dp.load_tensors("m.npz")) == 66_000


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_line_ends_in_a_text_net(line_end):
    lines = [
        '\ufeffop { type: "Relu" input: "x" output: "é" }',
        "# and then",
        'op { type: "Negative" input: "é" output: "y" }',
    ]
    Path("net.pbtxt").write_bytes(line_end.join(lines).encode())
    assert dp.load("net.pbtxt").outputs == ["y"]


@pytest.mark.parametrize("protocol", range(6))
def test_the_command_line_reads_pickles(protocol):
    tied = np.frombuffer(bytes(range(256)), "uint8")
    Path("w.pkl").write_bytes(pickle.dumps({"blobs": {"w": VALUES, "é\\\n😀": tied, "same": tied, 3: {4}}}, protocol))
    np.save("x.npy", VALUES)
    doppio("run", adding(Path("net.pb")), "--weights", "w.pkl", "--input", "x.npy", "--output", "y.npz")
    assert_same(np.load("y.npz")["y"], 2 * VALUES)
    loaded = dp.load_tensors("w.pkl")
    assert list(loaded) == ["w", "é\\\n😀", "same"]
    assert_same(loaded["same"], tied)


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_a_text_pickle_of_python_2(line_end):
    dtype = b"cnumpy\ndtype\np4\n(S'u1'\nI0\nI1\ntR(I3\nS'|'\nNNNI-1\nI-1\nI0\ntb"
    array = b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n(L6L\nt" + dtype
    array += b"I00\n" + rb"S'\x00\xff\n\\\'a'" + b"\ntb"
    ordered = b"ccollections\nOrderedDict\n((l(lS'w'\na" + array + b"aatR"
    Path("w").write_bytes((b"(dp1\nS'blobs'\n" + ordered + b"s.").replace(b"\n", line_end))
    assert dp.load_tensors("w")["w"].numpy().tobytes() == b"\0\xff\n\\'a"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<html>", "not a safetensors"),
    ],
)
def test_weights_that_were_never_fetched(contents, message):
    Path("w.pkl").write_bytes(contents)
    assert message in doppio("run", adding(Path("net.pb")), "--weights", "w.pkl", status=1)


def test_an_archive_of_another_compression():
    with zipfile.ZipFile("m.npz", "w", zipfile.ZIP_LZMA) as archive, archive.open("a.npy", "w") as member:
        np.save(member, VALUES)
    with pytest.raises(dp.Error, match="compressed by another method"):
        dp.load_tensors("m.npz")


def test_output_that_cannot_be_written():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([PROGRAM, "inspect", adding(Path("n"))], stdout=full, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (1, b"doppio: cannot write the output\n")
