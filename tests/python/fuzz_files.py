"""Reads damaged files of every kind, and prints those that misbehave. A file's number decides what it is.

A file must give a clear error or a result, in bounded time and memory. A net that runs as written must run optimised.
"""

import contextlib
import io
import pickle
import random
import shutil
import signal
import struct
import subprocess
import zipfile
from collections import OrderedDict
from functools import cache, partial
from pathlib import Path

import numpy as np
from google.protobuf import text_format

import conftest  # noqa: F401 (it chooses the GPUs)
import doppio as dp
import fuzzing
from doppio.caffe2 import caffe2_pb2, workspace
from file_mutations import damaged_bytes, damaged_message, damaged_text
from stored import chunk, numbered, read_minidb, record, write_minidb
from support import NUMPY_DTYPES, PROGRAM, Body, counting, field, given, net, op, reseed, save_nets, with_gradients
from test_detection import OUTPUTS, PICTURE, detector
from test_queues import plan, step
from test_random_graphs import RandomGraph

NUMBERS = {dtype: counting(2, 3, dtype=dtype).T for dtype in NUMPY_DTYPES} | {
    "none": np.zeros((0, 2)),
    "one": np.ones(()),
}
ARRAYS = NUMBERS | {"words": np.array([b"a", b"bc"])}


class Endless(Exception):
    """A damaged loop may rightly never end, but it must let itself be interrupted."""


def attempt(action, *arguments, **keywords):
    """The result, or None after a clear error."""

    def interrupt(*_):
        raise Endless

    signal.signal(signal.SIGALRM, interrupt)
    with contextlib.suppress(Endless):
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            return action(*arguments, **keywords)
        except (dp.Error, MemoryError) as error:
            fuzzing.assert_clear(error)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    return None


def damaged_proto(rng, kind, contents):
    return damaged_bytes(rng, contents) if rng.random() < 0.25 else damaged_message(rng, kind, contents)


# Nets and plans


def control_flow():
    loop = Body(
        op("Add", "i one", "i"), op("GT", "i one", "late"), op("If", "late", "", then_net=Body(op("Relu", "x", "x")))
    )
    scan = Body(op("Mul", "v w", "v"), op("LT", "k limit", "go"), inputs="k go v", outputs="go v v")
    operators = [
        op("LT", "i limit", "more"),
        op("While", "more", "", cond_net=Body(op("LT", "i limit", "more")), loop_net=loop),
        op("CreateScope", "", "scope"),
        op("Do", "x scope", "y scope", net=Body(op("Tanh", "p", "q")), inner_blobs=["p", "q"], outer_blobs_idx=[0, 1]),
        op("ONNXWhile", "limit more y", "last all", body=scan, has_trip_count=1),
        op("SparseLengthsSum", "w ids lengths", "a"),
        op("SparseLengthsSum", "w ids lengths", "b"),
    ]
    weights = {"i": [0], "one": [1], "limit": [3], "w": counting(2, 3, dtype="float32"), "lengths": np.int32([1, 1])}
    fills = [given(name, np.asarray(value)) for name, value in weights.items()]
    return (
        net(*operators, outputs="last all a b"),
        net(*fills),
        {"x": np.ones((2, 3), "float32"), "ids": np.int32([1, 0])},
    )


@cache
def model(number):
    """A predict net, its init net and its inputs."""
    if number < 8:
        return control_flow()
    if number < 16:
        built, _ = detector(combined=number % 2)
        return net(*built.operators, outputs=" ".join(OUTPUTS)), net(*built.fills), PICTURE
    reseed(number)
    graph = RandomGraph(number)
    return net(*graph.operators, outputs=" ".join(graph.outputs)), net(*graph.fills), graph.inputs


def run_model(files, inputs, **options):
    """The outputs' shapes, or the error."""
    try:
        loaded = dp.load(*files, **options)
        results = loaded.run({name: inputs[name] for name in loaded.inputs if name in inputs})
        assert loaded.explain()
        return {name: (tensor.dtype, tensor.shape) for name, tensor in results.items()}
    except dp.Error as error:
        fuzzing.assert_clear(error)
        return error


def model_files(rng):
    predict, init, inputs = model(rng.randrange(64))
    if rng.random() < 0.85:
        predict = damaged_proto(rng, caffe2_pb2.NetDef, predict)
    else:
        init = damaged_proto(rng, caffe2_pb2.NetDef, init)
    files = save_nets(Path(), predict, init)
    device, precision = rng.choice([("cpu", "fp32"), ("cuda", "fp32"), ("cuda", "fp16")])
    plain = attempt(run_model, files, inputs, optimize=False)
    optimized = attempt(run_model, files, inputs, device=device, precision=precision)
    # Rounding may change how many boxes a detector finds.
    if isinstance(plain, dict) and optimized and (inputs is not PICTURE or isinstance(optimized, dp.Error)):
        assert optimized == plain, f"optimised for {device} in {precision} it gives {optimized}, and not {plain}"
    return isinstance(plain, dict)


def text_nets(rng):
    predict, init, inputs = model(rng.randrange(64))
    text = text_format.MessageToString(caffe2_pb2.NetDef.FromString(predict), indent=0).encode()
    files = save_nets(Path(), rng.choice([damaged_text, damaged_text, damaged_bytes])(rng, text), init)
    return isinstance(attempt(run_model, files, inputs), dict)


def workspace_nets(rng):
    predict, init, inputs = model(rng.randrange(64))
    results = caffe2_pb2.NetDef.FromString(predict).external_output[:1]
    predict = damaged_proto(rng, caffe2_pb2.NetDef, predict + field(5, field(1, rng.randrange(2))))
    workspace.RunNetOnce(init)
    for name, array in inputs.items():
        workspace.FeedBlob(name, array)
    attempt(dp._core.infer_types, [init, predict], {name: dp.asarray(array) for name, array in inputs.items()})
    both, _ = attempt(with_gradients, predict, results) or (predict, None)
    return attempt(workspace.RunNetOnce, both)


def plans(rng):
    counted = step("tick", "check", stop="done", report="look", seconds=1)
    crowded = step(step("look", times=2), step("look", own=1), step("look", every_ms=5), concurrent=1, instances=2)
    whole = plan(
        step("start"),
        step(counted, crowded, times=2),
        start=[given(name, np.int32([value])) for name, value in [("count", 0), ("one", 1), ("limit", 3)]],
        tick=[op("Add", "count one", "count")],
        check=[op("GE", "count limit", "done")],
        look=[op("Copy", "count", "seen")],
    )
    return attempt(workspace.RunPlan, damaged_proto(rng, caffe2_pb2.PlanDef, whole))


# Databases


@cache
def checkpoint():
    numbered(Path("records"), [record(counting(2))] * 3)
    for name, array in ARRAYS.items():
        workspace.FeedBlob(name, array)
    workspace.FeedBlob("note", b"text")
    objects = [op("CreateCounter", "", "counter"), op("CreateDB", "", "reader", db="records", db_type="minidb")]
    save = op("Save", " ".join([*ARRAYS, "note", "counter", "reader"]), "", db="db", db_type="minidb", chunk_size=4)
    workspace.RunNetOnce(net(*objects, save))
    workspace.ResetWorkspace()
    return read_minidb(Path("db"))


def load_all(kind):
    attempt(dp.load_tensors, "db", "cuda", dtype="float16")
    loaded = attempt(workspace.RunOperatorOnce, op("Load", "", "", db="db", db_type=kind, load_all=1))
    for name in workspace.Blobs():
        attempt(workspace.SerializeBlob, name)
    return loaded


def checkpoints(rng):
    records = list(checkpoint())
    numbered(Path("records"), [record(counting(2))] * 3)
    at = rng.randrange(len(records))
    value = damaged_proto(rng, caffe2_pb2.BlobProto, records[at][1])
    records[at] = (rng.choice([records[at], records[at], rng.choice(records)])[0], value)
    attempt(workspace.DeserializeBlob, "alone", value)
    path = write_minidb(Path("db"), records)
    if rng.random() < 0.3:
        path.write_bytes(damaged_bytes(rng, write_minidb(path, checkpoint()).read_bytes()))
    return load_all("minidb")


def examples(rng):
    whole = record(counting(2, 2, dtype="float32"), np.int64(3), b"text", np.uint8([1, 2]))
    numbered(Path("db"), [damaged_proto(rng, caffe2_pb2.TensorProtos, whole), whole][:: rng.choice([1, -1])])
    return attempt(dp.ops.TensorProtosDBInput, dp.ops.CreateDB(db="db", db_type="minidb"), batch_size=2, outputs=4)


@cache
def folder(kind, closed):
    """With a tree of two levels, and values that overflow their pages. An open LevelDB has them in its log."""
    writer = dp._core.RecordWriter("db", kind)
    for i in range(120):
        writer.put(b"w%d#%%0" % i, chunk(f"w{i}", counting(1100 if i % 50 == 0 else 3, dtype="float32")))
    if closed:
        writer.close()
    written = Path("db") if closed else next(Path().glob(".doppio-*"))
    return {each.name: each.read_bytes() for each in sorted(written.iterdir()) if each.name not in ("LOG", "LOCK")}


def folders(kind, rng):
    files = dict(folder(kind, kind == "lmdb" or rng.random() < 0.7))
    chosen = rng.choice(list(files))
    # A table's footer is the one part of it that has no checksum.
    start = max(len(files[chosen]) - 48, 0) if kind == "leveldb" and rng.random() < 0.3 else 0
    files[chosen] = files[chosen][:start] + damaged_bytes(rng, files[chosen][start:])
    Path("db").mkdir(exist_ok=True)
    for name, contents in files.items():
        Path("db", name).write_bytes(contents)
    return attempt(dp.load_tensors, "db")


# Files of arrays


def load_tensors(rng, contents):
    Path("arrays").write_bytes(contents)
    tensors = attempt(dp.load_tensors, "arrays", rng.choice(["cpu", "cuda"]), dtype=rng.choice([None, "float32"]))
    for tensor in (tensors or {}).values():
        assert tensor.dtype != "bool" or attempt(lambda: tensor.numpy().view("uint8").max(initial=0)) in (0, 1, None)  # noqa: B023
    return tensors


def zipped(members, method=zipfile.ZIP_STORED):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, contents in members.items():
            writer.writestr(zipfile.ZipInfo(f"{name}.npy"), contents, method)
    return archive.getvalue()


def as_npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def with_damaged_header(rng, contents, start, length_format):
    """The header's length is put right again."""
    begin = start + struct.calcsize(length_format)
    end = begin + struct.unpack_from(length_format, contents, start)[0]
    header = damaged_text(rng, contents[begin:end].rstrip())[:60_000]
    return contents[:start] + struct.pack(length_format, len(header)) + header + contents[end:]


def npy(rng):
    whole = as_npy(rng.choice([*ARRAYS.values(), np.array(["é", "ab"], ">U2"), counting(3, dtype=">f8")]))
    contents = damaged_bytes(rng, whole) if rng.random() < 0.3 else with_damaged_header(rng, whole, 8, "<H")
    return load_tensors(rng, zipped({"a": contents}))


def npz(rng):
    members = {name: as_npy(ARRAYS[name]) for name in rng.sample(list(ARRAYS), 2)}
    return load_tensors(
        rng, damaged_bytes(rng, zipped(members, rng.choice([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])))
    )


@cache
def whole_safetensors():
    dp.save_tensors("whole.safetensors", NUMBERS)
    return Path("whole.safetensors").read_bytes()


def safetensors(rng):
    whole = whole_safetensors()
    return load_tensors(
        rng, damaged_bytes(rng, whole) if rng.random() < 0.4 else with_damaged_header(rng, whole, 0, "<Q")
    )


def pickles(rng):
    blobs = OrderedDict(rng.sample(list(ARRAYS.items()), 2), rate=np.float32(1), sizes={(1 << 70, 0.5)})
    whole = pickle.dumps(rng.choice([blobs, {"blobs": blobs}]), rng.randrange(6))
    return load_tensors(rng, rng.choice([damaged_bytes, damaged_text])(rng, whole))


def lists(rng):
    Path("a b.mp4").touch()
    whole = rng.choice([b'\xef\xbb\xbfpath,label,start_frame,id\r\n"a b.mp4","[1, 2]",3.0,4\r\n', b"a b.mp4;1\n" * 2])
    Path("list.csv").write_bytes(rng.choice([damaged_bytes, damaged_text])(rng, whole))
    done = subprocess.run(
        [PROGRAM, "db", "build", "list.csv", "db", "--type", "minidb"], capture_output=True, check=False
    )
    assert done.returncode == 0 or (done.returncode == 1 and done.stderr.startswith(b"doppio: list.csv: ")), done
    fuzzing.assert_clear(done.stderr.decode())
    return done.returncode == 0


KINDS = [model_files] * 6 + [workspace_nets] * 3 + [text_nets, plans, checkpoints, checkpoints, examples]
KINDS += [partial(folders, "lmdb")] * 2 + [partial(folders, "leveldb"), npy, npz, safetensors, pickles, pickles, lists]


def check(number):
    """Returns whether the file has a result."""
    for path in Path().iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    workspace.ResetWorkspace()
    return bool(KINDS[number % len(KINDS)](random.Random(number)))


if __name__ == "__main__":
    fuzzing.main(__doc__, check, lambda number: KINDS[number % len(KINDS)])
