"""What `workspace` adds to running nets, which test_workspace.py covers."""

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import caffe2_pb2, core, dyndep, utils, workspace
from support import assert_close, floats

C = workspace.C


@pytest.fixture(autouse=True)
def _empty_workspace():
    workspace.ResetWorkspace()


def test_named_workspaces_keep_their_blobs_and_root_folder(tmp_path):
    workspace.FeedBlob("x", np.float32(1))
    with workspace.WorkspaceGuard("other"):
        workspace.ResetWorkspace(tmp_path)
        workspace.ResetWorkspace()
        assert (workspace.CurrentWorkspace(), workspace.RootFolder(), workspace.Blobs()) == ("other", str(tmp_path), [])
    assert (workspace.RootFolder(), list(workspace.blobs)) == (".", ["x"])
    with pytest.raises(dp.Error, match='no workspace "absent"'):
        workspace.SwitchWorkspace("absent")


def test_feeding_follows_the_device_scope():
    with core.DeviceScope(core.DeviceOption(workspace.GpuDeviceType, 0)):
        workspace.FeedBlob(core.BlobReference("x"), floats(1024))
    assert workspace.GpuDeviceType == caffe2_pb2.CUDA
    assert utils.GetGPUMemoryUsageStats()["total_by_gpu"][0] >= workspace.GetBlobSizeBytes("x") == 4096
    assert workspace.GetDeviceProperties(0)["totalGlobalMem"] > 0
    with pytest.raises(dp.Error, match="is on cuda:0"):
        C.Workspace.current.blobs["x"].tensor().data.sum()


def test_a_blob_as_an_object():
    space = C.Workspace(C.Workspace.current)
    workspace.FeedBlob("parents", b"text")
    blob = space.create_blob("x")
    blob.feed(np.float32([1, 2]))
    blob.tensor().data[0] = 5
    assert (blob.fetch().tolist(), space.blobs["parents"].fetch()) == ([5, 2], b"text")
    assert not workspace.HasBlob("x")
    space.remove_blob("x")
    assert list(space.blobs) == ["parents"]


@pytest.mark.parametrize("value", [floats(2, 3).T, np.int16(7), np.array([b"a", b""], object), b"text"])
def test_a_serialized_blob_comes_back(value):
    workspace.FeedBlob("x", value)
    message = workspace.SerializeBlob("x")
    assert caffe2_pb2.BlobProto.FromString(message).name == "x"
    workspace.DeserializeBlob("y", message)
    np.testing.assert_array_equal(workspace.FetchBlob("y"), value, strict=True)
    with pytest.raises(dp.Error, match="truncated"):
        workspace.DeserializeBlob("y", message[:-1])


def affine():
    init, net = core.Net("init"), core.Net("affine")
    net.AddExternalOutput(net.FC(["x", init.Const(np.eye(2) * 2, "w"), init.Const([1.0, 0], "b")], "y").Relu([], "z"))
    return init, net


def test_a_predictor_keeps_its_blobs_to_itself():
    predictor = workspace.Predictor(*affine())
    x = np.float32([[1, -1]])
    assert predictor.run([x])[0].tolist() == predictor.run({"x": x})[0].tolist() == [[3, 0]]
    assert workspace.Blobs() == []
    with pytest.raises(dp.Error, match='no input "X"'):
        predictor.run({"X": x})


@pytest.mark.parametrize("kind", ["simple", "dag", "async_scheduling"])
def test_a_net_of_any_type_runs_and_is_timed(kind, capsys):
    init, net = affine()
    net.Proto().type = kind
    workspace.RunNetOnce(init)
    workspace.CreateNet(net, input_blobs=["x"])
    with pytest.warns(UserWarning, match="operator 0"):
        assert not workspace.RunNet(net, allow_fail=True)
    workspace.FeedBlob("x", x := floats(3, 2))
    times = workspace.BenchmarkNet(net.Name(), 1, 2, True)
    assert len(times) == 3
    assert min(times) > 0
    assert "Milliseconds per iter" in capsys.readouterr().out
    assert_close(workspace.FetchBlob("y"), 2 * x + [1, 0])


def test_shapes_are_inferred_without_running():
    init, net = affine()
    net.SoftmaxWithLoss(["y", "labels"], ["softmax", "loss"])
    net.Reshape(["flat", net.Shape("y", "shape")], ["like_y", "old"])
    net.BooleanMask(["y", "mask"], "some").Relu([], "depends_on_data")
    given = {"x": [10**9, 2], "labels": [10**9], "flat": [2 * 10**9], "mask": [10**9]}
    shapes, types = workspace.InferShapesAndTypes([init, net], given)
    assert [shapes[name] for name in ["w", "z", "loss", "like_y"]] == [[2, 2], [10**9, 2], [], [10**9, 2]]
    assert (types["z"], types["shape"]) == (core.DataType.FLOAT, core.DataType.INT64)
    assert "depends_on_data" not in shapes
    assert workspace.Blobs() == []

    workspace.FeedBlob("x", floats(4, 3))
    with pytest.warns(UserWarning, match=r"operator 0 \(FC"):
        assert set(workspace.InferShapesAndTypes([init, net])[0]) == {"x", "w", "b"}


@pytest.mark.parametrize("kind", C.registered_dbs())
def test_a_database_is_written_extended_and_read(kind, tmp_path):
    for mode, key in [(C.Mode.new, "lost"), (C.Mode.new, "a"), (C.Mode.write, "b")]:
        C.create_db(kind, tmp_path / "db", mode).new_transaction().put(key, key * 2)
    cursor = C.create_db(kind, tmp_path / "db", C.Mode.read).new_cursor()
    records = []
    while cursor.valid():
        records.append((cursor.key(), cursor.value()))
        cursor.next()
    assert records == [(b"a", b"aa"), (b"b", b"bb")]
    if cursor.supports_seek():
        cursor.seek("aa")
        assert cursor.key() == b"b"
    with pytest.raises(dp.Error, match="absent: it does not exist"):
        C.create_db(kind, tmp_path / "absent", C.Mode.read)


def test_global_init_checks_its_flags():
    workspace.GlobalInit(["caffe2", "--caffe2_log_level=2", "--precision=fp32"])
    with pytest.raises(dp.Error, match="fp16"):
        workspace.GlobalInit(["caffe2", "--precision", "fp16"])
    with pytest.warns(UserWarning, match="--precison"):
        workspace.GlobalInit(["caffe2", "--precison=tf32"])


def test_immediate_mode_runs_operators_as_they_are_made():
    workspace.StartImmediate()
    try:
        workspace.FeedImmediate("x", np.float32([-1]))
        core.Net("immediate").Abs("x", "y")
        assert (workspace.FetchImmediate("y"), workspace.Blobs()) == ([1], [])
    finally:
        workspace.StopImmediate()


def test_caffe2s_own_libraries_are_skipped(tmp_path):
    for name in ["libcaffe2_detectron_ops_gpu.so", "mine.so"]:
        (tmp_path / name).write_text("no library")
    dyndep.InitOpsLibrary("//caffe2/contrib/nccl:nccl_ops")
    dyndep.InitOpsLibrary(tmp_path / "libcaffe2_detectron_ops_gpu.so")
    with pytest.raises(dp.Error, match="mine.so"):
        dyndep.InitOpsLibrary(tmp_path / "mine.so")
