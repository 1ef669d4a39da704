import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import workspace
from stored import KINDS, chunk, read_minidb, write_minidb
from support import (
    NUMPY_DTYPES,
    PROGRAM,
    assert_same,
    counting,
    device_option,
    field,
    floats,
    net,
    op,
    run_python,
    save_nets,
)

ARRAYS = {dtype: (counting(2, 3, 5) * 9 - 70).astype(dtype) for dtype in NUMPY_DTYPES} | {
    "scalar": np.array(2.5, np.float32),
    "empty": np.zeros((0, 3), np.int64),
    "text": np.array([[b"a\0b", b""], [b"\xff", b"x" * 99]], object),
    "gpu_0/é..": np.float32([np.nan, -0.0, np.inf]),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace.ResetWorkspace()


def files_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def run(*arguments, **attributes):
    workspace.RunOperatorOnce(op(*arguments, **attributes))


def save(arrays, kind="minidb", db="db", option=None, **attributes):
    for name, array in arrays.items():
        workspace.FeedBlob(name, array, option)
    run("Save", " ".join(arrays), "", db=db, db_type=kind, **attributes)
    workspace.ResetWorkspace()


def load(names="", kind="minidb", **attributes):
    run("Load", "", names, **{"db": "db", "db_type": kind, "load_all": int(not names)} | attributes)
    return {name: workspace.FetchBlob(name) for name in workspace.Blobs()}


@every_kind
@pytest.mark.parametrize("chunk_size", [-1, 0, 1, 7])
def test_a_round_trip(kind, chunk_size, device):
    save(ARRAYS, kind, option=device_option(device), chunk_size=chunk_size)
    for loaded in [load(kind=kind), dp.load_tensors("db", device)]:
        assert loaded.keys() == ARRAYS.keys()
        for name, array in ARRAYS.items():
            assert_same(dp.asarray(loaded[name]).numpy(), array)


@every_kind
def test_many_large_chunks(kind):
    arrays = {"a": floats(5_000_000), "b": counting(3_000_000, dtype=np.int64) - 99}
    save(arrays, kind, chunk_size=300_000)
    for name, array in load(kind=kind).items():
        assert_same(array, arrays[name])


def test_strided_and_bfloat16_tensors():
    x = dp.asarray(counting(3, 4, dtype=np.float32))
    dp.ops.Save(x.permute(1, 0), x.to(dtype="bfloat16"), blob_name_overrides=["t", "b"], db="db", db_type="minidb")
    turned, widened = dp.ops.Load(source_blob_names=["t", "b"], db="db", db_type="minidb")
    assert_same(turned, x.numpy().T)
    assert_same(widened, x.numpy())


def test_the_device_of_a_loaded_tensor():
    dp.ops.Save(dp.zeros(2, device="cuda"), blob_name_overrides=["x"], db="db", db_type="minidb")
    where = {"source_blob_names": ["x"], "db": "db", "db_type": "minidb"}
    assert dp.ops.Load(**where).device == "cpu"
    assert dp.ops.Load(**where, keep_device=1).device == dp.ops.Load(**where, device="cuda").device == "cuda:0"


def test_names(tmp_path):
    save({"a/gpu_0/w": floats(1), "b": floats(2)}, strip_prefix="gpu_0/")
    assert [key for key, _ in read_minidb(tmp_path / "db")] == [b"w#%0", b"b#%0"]
    assert list(load(add_prefix="x/")) == ["x/b", "x/w"]
    assert load("mine", source_blob_names=["b"])["mine"].shape == (2,)
    with pytest.raises(dp.Error, match="db lacks absent"):
        run("Load", "", "w absent", db="db", db_type="minidb")
    run("Load", "", "w absent", db="db", db_type="minidb", allow_incomplete=1)
    assert workspace.FetchBlob("w").shape == (1,)
    with pytest.raises(dp.Error, match='two blobs would be saved as "w"'):
        run("Save", "w x/w", "", db="db", db_type="minidb", strip_prefix="x/")


def test_several_databases_and_readers():
    save({"a": floats(1)}, db="one")
    save({"b": floats(2)}, db="two")
    assert list(load(dbs=["one", "two"])) == ["a", "b"]
    with pytest.raises(dp.Error, match='blob "a" is also in an earlier'):
        load(dbs=["one", "one"])
    run("CreateDB", "", "reader", db="two", db_type="minidb")
    run("Load", "reader", "c", source_blob_names=["b"])
    assert_same(workspace.FetchBlob("c"), workspace.FetchBlob("b"))


def test_options_by_name(tmp_path):
    options = field(1, field(1, "a.*") + field(2, 2) + field(3, 2)) + field(1, field(2, -1))
    save({"ab": np.float32([1, 1.001, 3]), "b": np.float32([1.001, 2])}, chunk_size=1, options=options)
    assert [key for key, _ in read_minidb(tmp_path / "db")] == [b"ab#%0", b"ab#%1", b"b#%0"]
    assert [array.tolist() for array in load().values()] == [[1, 1, 3], [np.float32(1.001), 2]]


def test_objects():
    run("CreateMutex", "", "mutex")
    run("CreateBlobsQueue", "", "queue")
    workspace.FeedBlob("note", b"\0text")
    with pytest.raises(dp.Error, match='blob "queue": it holds .*BlobsQueue, which cannot be saved'):
        run("Save", "note queue", "", db="db", db_type="minidb")
    assert files_in(".") == []
    run("Save", "mutex note", "", db="db", db_type="minidb")
    workspace.ResetWorkspace()
    run("Load", "", "mutex note", db="db", db_type="minidb")
    assert workspace.FetchBlob("note") == b"\0text"
    workspace.FeedBlob("rows", floats(1))
    run("AtomicAppend", "mutex rows rows", "rows")


@pytest.mark.usefixtures("restored_root_folder")
def test_checkpoints_by_iteration_under_the_root_folder():
    workspace.ResetWorkspace("root")
    for iteration in range(1, 7):
        workspace.FeedBlob("iteration", np.int64([iteration]))
        run("Checkpoint", "iteration", "", db="at%%%03d", db_type="minidb", every=3)
    assert files_in("root") == ["at%003", "at%006"]
    for name, absolute, exists in [("at%003", 0, True), ("at%003", 1, False), ("at%004", 0, False)]:
        run("DBExists", "", "there", db_name=name, db_type="minidb", absolute_path=absolute)
        assert workspace.FetchBlob("there") == exists
    with pytest.raises(dp.Error, match="db may hold one %d"):
        run("Checkpoint", "iteration", "", db="%s%n", db_type="minidb")


def assert_refused(message, kind="minidb"):
    workspace.FeedBlob("a", np.float32([7]))
    with pytest.raises(dp.Error, match=message):
        load(kind=kind)
    assert workspace.Blobs() == ["a"]
    assert workspace.FetchBlob("a") == 7


def test_a_cut_at_any_byte_is_refused(tmp_path):
    save({"a": floats(3), "b": floats(4)}, chunk_size=2)
    whole = (tmp_path / "db").read_bytes()
    for size in range(len(whole)):
        (tmp_path / "db").write_bytes(whole[:size])
        assert_refused("truncated|not whole|empty")
    (tmp_path / "db").write_bytes(whole + b"\1")
    assert_refused("truncated")


@pytest.mark.parametrize(("kind", "pattern"), [("lmdb", "data.mdb"), ("leveldb", "*.ldb"), ("leveldb", "MANIFEST*")])
@pytest.mark.parametrize("share", [0, 0.5, 0.99])
def test_a_truncated_folder_is_refused(tmp_path, kind, pattern, share):
    save({"a": floats(30_000), "b": floats(40_000)}, kind, chunk_size=5000)
    (path,) = (tmp_path / "db").glob(pattern)
    os.truncate(path, int(path.stat().st_size * share))
    assert_refused("truncated|LevelDB|empty", kind)


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ([([1, 2], [4], (0, 2))], "not whole: 2 of its 4"),
        ([([1, 2], [4], (0, 2)), ([1, 2], [4], (0, 2))], "repeated"),
        ([([1, 2], [4], (1, 3)), ([1, 2], [4], (0, 2))], "overlaps"),
        ([([1, 2], [4], (0, 2)), ([1, 2], [5], (2, 4))], "and another of"),
        ([([1, 2], [4], (3, 5))], "are not in"),
        ([([1, 2], [4], None)], "should hold 4 elements"),
        ([([1, 2], [1 << 40], (0, 2))], "too small for"),
    ],
)
def test_chunks_that_do_not_fit(tmp_path, chunks, message):
    write_minidb(tmp_path / "db", [(b"a#%0", chunk("a", np.float32(values), *rest)) for values, *rest in chunks])
    assert_refused(message)


def test_chunks_may_come_in_any_order(tmp_path):
    write_minidb(
        tmp_path / "db",
        [(b"a#%1", chunk("a", np.float32([3]), [3], (2, 3))), (b"a#%0", chunk("a", np.float32([1, 2]), [3], (0, 2)))],
    )
    assert load()["a"].tolist() == [1, 2, 3]


SAVE = "dp.ops.Save(np.random.rand(3_000_000), blob_name_overrides=['a'], db='db', db_type='{}')"


@every_kind
def test_a_full_disk_leaves_the_old_checkpoint(kind):
    save({"a": np.float32([1])}, kind)
    script = f"""
        import resource, numpy as np, doppio as dp
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        try:
            {SAVE.format(kind)}
        except dp.Error as error:
            print(error)
    """
    assert "Save: db: " in run_python(script)
    assert load(kind=kind)["a"] == 1
    assert files_in(".") == ["db"]


@every_kind
def test_a_killed_save_leaves_a_whole_checkpoint(tmp_path, kind):
    save({"a": np.float32([1])}, kind)
    with subprocess.Popen(
        [sys.executable, "-c", f"import numpy as np, doppio as dp\nwhile True: {SAVE.format(kind)}"]
    ) as saver:
        while saver.poll() is None and not list(tmp_path.glob("db/.*.part" if kind == "lmdb" else ".*.part")):
            time.sleep(0.001)
        saver.kill()
    assert saver.returncode == -signal.SIGKILL
    assert load(kind=kind)["a"].size in (1, 3_000_000)


def test_a_save_never_replaces_a_folder_of_other_things(tmp_path):
    (tmp_path / "db").mkdir()
    (tmp_path / "db/thesis.txt").write_text("mine")
    for kind in ["minidb", "leveldb"]:
        with pytest.raises(dp.Error, match="not a regular file|no part of a LevelDB"):
            save({"a": floats(1)}, kind)
    save({"a": floats(1)}, "lmdb")
    assert (tmp_path / "db/thesis.txt").read_text() == "mine"


@every_kind
def test_a_checkpoint_as_weights_and_in_an_init_net(tmp_path, kind):
    save({"w": np.float32([3])}, kind)
    predict, init = save_nets(tmp_path, net(op("Mul", "x w", "y")), net(op("Load", "", "w", db="db", db_type=kind)))
    for model in [dp.load(predict, weights="db"), dp.load(predict, init, files=tmp_path)]:
        assert model.run({"x": np.float32([2])})["y"].tolist() == [6]
    np.save("x.npy", np.float32([2]))
    command = [PROGRAM, "run", predict, "--input", "x.npy"]
    for more in [["--weights", "db"], ["--init", init, "--files", "."]]:
        assert subprocess.check_output([*command, *more], text=True) == "y float32[1]: 6\n"
    assert "--files" in subprocess.run([*command, "--init", init], capture_output=True, text=True, check=False).stderr


def saving_model(folder, name, kind="minidb", **options):
    saving = op("Save", "y", "", db=name, db_type=kind, absolute_path=1)
    model = dp.load(save_nets(folder, net(op("Relu", "x", "y"), saving, outputs="y"), b"")[0], **options)
    model.run({"x": floats(2)})


@every_kind
def test_a_model_touches_files_only_in_its_folder(tmp_path, kind):
    inside, outside = tmp_path / "in", tmp_path / "in2"
    for folder in (inside, outside, inside / "sub", inside / "folder"):
        folder.mkdir()
    (inside / "link").symlink_to(outside)
    (inside / "dangling").symlink_to(outside / "new")
    (inside / "folder/data.mdb").symlink_to(outside / "new")
    with pytest.raises(dp.Error, match="may not touch"):
        saving_model(tmp_path, "db", kind)
    for name in [
        "../in2/db",
        str(outside / "db"),
        "link/db",
        "dangling",
        "dangling/db",
        "no/../link/db",
        "folder",
        "sub/../..",
    ]:
        with pytest.raises(dp.Error, match=r"leads out of|No such file"):
            saving_model(tmp_path, name, kind, files=inside)
    assert list(outside.iterdir()) == []
    for name in ["sub/../db", str(inside / "sub/db")]:
        saving_model(tmp_path, name, kind, files=inside)
        assert list(dp.load_tensors(inside / name)) == ["y"]
