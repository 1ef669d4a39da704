import os
import subprocess

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import workspace
from stored import KINDS, numbered, record
from support import PROGRAM, assert_same, device_option, net, op, run_python, save_nets


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    workspace.ResetWorkspace()
    numbered(tmp_path / "db", [record(np.full((2, 1), i, np.float32), np.int32(i), b"n%d" % i) for i in range(7)])


def reader(**attributes):
    return dp.ops.CreateDB(**{"db": "db", "db_type": "minidb"} | attributes)


def labels(source, batch_size):
    return dp.ops.TensorProtosDBInput(source, batch_size=batch_size, outputs=3)[1].tolist()


def test_batches_wrap_around(device):
    workspace.RunOperatorOnce(op("CreateDB", "", "reader", db="db", db_type="MiniDB"))
    workspace.CreateNet(
        net(op("TensorProtosDBInput", "reader", "x y name", batch_size=3), option=device_option(device))
    )
    for expected in np.arange(30, dtype=np.int32).reshape(10, 3) % 7:
        workspace.RunNet("net")
        assert_same(workspace.FetchBlob("x"), np.float32(expected).repeat(2).reshape(3, 2, 1))
        assert_same(workspace.FetchBlob("y"), expected)
        assert workspace.FetchBlob("name").tolist() == [[b"n%d" % i] for i in expected]


def test_records_that_were_read_ahead_are_not_lost():
    source = reader()
    assert [labels(source, 0), labels(source, 2), labels(source, 5)] == [0, [1, 2], [3, 4, 5, 6, 0]]


def test_shards():
    assert [labels(reader(num_shards=3, shard_id=i), 4) for i in range(3)] == [[0, 3, 6, 0], [1, 4, 1, 4], [2, 5, 2, 5]]
    with pytest.raises(dp.Error, match="its 7 records leave none for shard 7"):
        labels(reader(num_shards=9, shard_id=7), 1)
    with pytest.raises(dp.Error, match="no shard 2 of 2"):
        reader(num_shards=2, shard_id=2)


def test_a_saved_reader_resumes_at_the_first_unused_record():
    source = reader(num_shards=2, shard_id=1)
    batches = dp.ops.TensorProtosDBInput.bind(source, batch_size=2, outputs=3)
    assert batches()[1].tolist() == [1, 3]
    dp.ops.Save(source, blob_name_overrides=["r"], db="saved", db_type="minidb")
    assert (
        labels(dp.ops.Load(source_blob_names=["r"], db="saved", db_type="minidb"), 2) == batches()[1].tolist() == [5, 1]
    )


def test_a_bad_record_is_named_and_costs_no_other(tmp_path):
    numbered(tmp_path / "db", [record(np.int32(0)), b"junk", record(np.int32(2))])
    batches = dp.ops.TensorProtosDBInput.bind(reader(), batch_size=2)
    with pytest.raises(dp.Error, match='record "1" of db'):
        batches()
    assert batches().tolist() == [0, 2]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([], "db: it has no records"),
        ([record(np.int32(1), np.int32(1))], "holds 2 tensors for 1 outputs"),
        ([record(np.int32([1])), record(np.int32([1, 2]))], r"int32\[1\] in one record of a batch, and int32\[2\]"),
    ],
)
def test_databases_that_give_no_batch(tmp_path, values, message):
    numbered(tmp_path / "db", values)
    batches = dp.ops.TensorProtosDBInput.bind(reader(), batch_size=2)
    for _ in range(2):
        with pytest.raises(dp.Error, match=message):
            batches()


def test_a_wrong_kind_or_path():
    with pytest.raises(dp.Error, match="like a minidb, but db_type says leveldb"):
        dp.ops.CreateDB(db="db")
    with pytest.raises(dp.Error, match="absent: it does not exist"):
        reader(db="absent")


def test_a_model_that_reads_a_database_takes_no_inputs(tmp_path, device):
    predict = net(op("TensorProtosDBInput", "reader", "x y name", batch_size=2), op("FC", "x w b", "z"), outputs="z")
    init = net(
        op("CreateDB", "", "reader", db="db", db_type="minidb"),
        op("ConstantFill", "", "w", shape=[1, 2], value=1.0),
        op("ConstantFill", "", "b", shape=[1]),
    )
    model = dp.load(*save_nets(tmp_path, predict, init), device, files=tmp_path, strict=True)
    assert [model.run({})["z"].tolist() for _ in range(3)] == [[[0], [2]], [[4], [6]], [[8], [10]]]


def test_a_forked_child_gets_an_error_and_can_exit():
    script = """
        import os, doppio as dp
        batches = dp.ops.TensorProtosDBInput.bind(dp.ops.CreateDB(db="db", db_type="minidb"), outputs=3)
        batches()
        if os.fork() == 0:
            batches()
        print(os.waitstatus_to_exitcode(os.wait()[1]), batches()[1].tolist())
    """
    assert run_python(script) == "1 1\n"


def doppio(*arguments):
    done = subprocess.run([PROGRAM, "db", *arguments], capture_output=True, errors="replace", check=False)
    return done.stdout + done.stderr


def test_listing():
    assert (
        doppio("list", "db", "--limit", "1")
        == "0: float32[2, 1] (0, 0), int32[] (0), string[1] (n0)\nminidb of 7 records\n"
    )
    dp.ops.Save(np.zeros(3), blob_name_overrides=["a\x1b"], db="saved", db_type="leveldb", chunk_size=2)
    assert doppio("list", "saved").splitlines()[1:] == [
        r"a\x1b#%1: float64[3], elements 2 to 3",
        "leveldb of 2 records",
    ]


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "set").mkdir()
    for name in ["a.mp4", "é, b.mp4"]:
        (tmp_path / "set" / name).write_bytes(b"video")
    return tmp_path / "set/list.csv"


@pytest.mark.parametrize(
    "contents",
    [
        'a.mp4,3\n"é, b.mp4",40',
        '\ufeffPath,Label\r\na.mp4,3\r\n"é, b.mp4",40\r\n,\r\n\r\n',
        "label;org_video;notes\r3.0;a.mp4;x\r40.0;é, b.mp4\r",
        ',path,label\n0,a.mp4,3\n1,"é, b.mp4",40\n',
        "a.mp4\t3\né, b.mp4\t40\n",
        '\na.mp4 3\n"é, b.mp4"  40 \n',
        ' a.mp4 , 3,,\n "é, b.mp4" , "40",,\n',
    ],
)
def test_a_list_as_people_save_it(listed, contents):
    listed.write_bytes(contents.encode())
    assert doppio("build", listed, "made") == "made: lmdb of 2 videos, for use_local_file=1\n"
    paths, classes, ids = dp.ops.TensorProtosDBInput(reader(db="made", db_type="lmdb"), batch_size=2, outputs=3)
    assert paths.numpy().ravel().tolist() == [os.fsencode(listed.with_name(name)) for name in ["a.mp4", "é, b.mp4"]]
    assert (classes.tolist(), ids.tolist()) == ([[3], [40]], [[0], [1]])


@pytest.mark.parametrize("kind", KINDS)
def test_a_built_database_keeps_its_order_and_has_many_readers(listed, kind):
    listed.write_text(
        "video_id,path,labels,start_frm\n" + "".join(f'{i << 40},a.mp4,"[{i}, 2]",7\n' for i in range(3000))
    )
    doppio("build", listed, "made/", "--type", kind, "--embed")
    readers = [reader(db="made", db_type=kind, num_shards=2, shard_id=i) for i in range(2)]
    for shard, source in enumerate(readers):
        videos, classes, starts, ids = dp.ops.TensorProtosDBInput(source, batch_size=1501, outputs=4)
        expected = [*range(shard, 3000, 2), shard]
        assert (classes.tolist(), ids.tolist()) == ([[i, 2] for i in expected], [[i << 40] for i in expected])
        assert (videos.numpy()[0, 0], starts.tolist()[0]) == (b"video", [7])
    assert "exists already" in doppio("build", listed, "made", "--type", kind)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "it lists no videos"),
        (b"a.mp4,1\nb.mp4,2", "line 2: there is no file"),
        (b"a.mp4,cat", 'line 1: a label must be a whole number of 32 bits, got "cat"'),
        (b"a.mp4,1.5", "a label must be a whole number"),
        (b"a.mp4,1\r\na.mp4", "line 2: it has no label"),
        (b"a.mp4,1,2", "3 cells for 2 columns"),
        (b"path,id\na.mp4,1", "one called label"),
        (b'a.mp4,1\n"a.mp4,1', "line 2: a quote is never closed"),
        ("é, b.mp4;1".encode("cp1252"), "must be UTF-8"),
        ("a.mp4,1".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_list_that_is_not_clear(listed, contents, message):
    listed.write_bytes(contents)
    assert message in doppio("build", listed, "made")
    assert not (listed.parents[1] / "made").exists()
