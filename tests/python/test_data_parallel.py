"""Replicas on several devices and ranks train as one model does on their joined batch."""

import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import brew, caffe2_pb2, core, muji, optimizer, workspace
from doppio.caffe2 import data_parallel_model as dpm
from doppio.caffe2.model_helper import ModelHelper
from jobs import RANK, launch, mpirun, needs_mpi, run_on_ranks
from support import assert_close, assert_same, two_gpus

BATCH, STEPS = 12, 8  # enough steps for a GPU to replay them as a graph


def batch(step):
    rng = np.random.default_rng(step)
    return {
        "data": rng.normal(size=(BATCH, 2, 5, 5)).astype(np.float32),
        "word": rng.integers(0, 9, BATCH).astype(np.int32),
        "label": rng.integers(0, 3, BATCH).astype(np.int32),
    }


def add_layers(model, loss_scale, batch_norm=False):
    """The embedding's gradient is sparse."""
    hidden = brew.conv(model, "data", "conv", 2, 4, kernel=3)
    if batch_norm:
        hidden = brew.spatial_bn(model, hidden, "norm", 4, is_test=False)
    hidden = brew.fc(model, brew.relu(model, hidden, hidden), "hidden", 36, 6)
    table = model.param_init_net.GaussianFill([], "table", shape=[9, 6])
    model.AddParameter(table)
    hidden = model.Tanh(model.Sum([hidden, model.Gather([table, "word"], "embedded")], "joined"), "squashed")
    if batch_norm:
        hidden = brew.spatial_bn(model, hidden, "norm2", 6, is_test=False)
    _, loss = model.SoftmaxWithLoss([brew.fc(model, hidden, "scores", 6, 3), "label"], ["softmax", "loss"])
    return [model.Scale(loss, "scaled_loss", scale=loss_scale)]


def add_optimizer(model):
    optimizer.add_weight_decay(model, 0.01)
    return optimizer.build_sgd(model, 0.2, momentum=0.9, policy="step", stepsize=2, gamma=0.5)


def add_update(model):
    one, rate = (
        model.param_init_net.ConstantFill([], name, shape=[1], value=v) for name, v in [("1", 1.0), ("r", -0.2)]
    )
    for param in model.GetParams():
        grad = model.param_to_grad[param]
        if isinstance(grad, core.GradientSlice):
            model.ScatterWeightedSum([param, one, grad.indices, grad.values, rate], param)
        else:
            model.WeightedSum([param, one, grad, rate], param)


def build(devices, *, batch_norm=False, seed=1, parallelize=dpm.Parallelize, **options):
    workspace.ResetWorkspace()
    model = ModelHelper("replicated")
    model.InitProto().device_option.random_seed = seed
    if "param_update_builder_fun" not in options:
        options["optimizer_builder_fun"] = add_optimizer
    options.setdefault("cpu_device", True)
    parallelize(model, lambda _: None, lambda m, scale: add_layers(m, scale, batch_norm), devices=devices, **options)
    feed(model, 0)
    dpm.RunInitNet(model)
    return model


def feed(model, step):
    ranks, rank = (model._rendezvous["num_shards"], RANK) if model._rendezvous else (1, 0)
    for name, array in batch(step).items():
        shares = np.split(np.split(array, ranks)[rank], len(model._devices))
        for device, share in zip(model._devices, shares, strict=True):
            option = core.DeviceOption(model._device_type, device)
            workspace.FeedBlob(f"{model._device_prefix}_{device}/{name}", share, option)


def train(model, steps=None):
    for step in steps or range(STEPS):
        feed(model, step)
        dpm.RunNet(model, 1)
    return model


def weights(model):
    """Those of the first replica, after checking that the others have the same."""
    found = {}
    for param in model.GetAllParams(""):
        assert_same(workspace.FetchBlob(param), found.setdefault(dpm.stripBlobName(param), workspace.FetchBlob(param)))
    return found


def assert_weights(model, expected):
    found = weights(model)
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_close(found[name], values)


def test_the_model_learns():
    model = build([0])
    before, after = weights(model), weights(train(model))
    assert all(np.abs(after[name] - values).max() > 1e-3 for name, values in before.items())


@pytest.mark.parametrize(
    ("devices", "options"),
    [
        pytest.param([0, 1], {"cpu_device": False}, marks=two_gpus),
        pytest.param([1, 0], {"cpu_device": False, "optimize_gradient_memory": True}, marks=two_gpus),
        ([0], {"cpu_device": False}),
        ([1, 2, 3], {}),
        ([0, 1], {"shared_model": True}),
        ([0, 1], {"dynamic_memory_management": True}),
    ],
    ids=str,
)
@pytest.mark.parametrize("update", [{}, {"param_update_builder_fun": add_update}], ids=["optimizer", "update"])
def test_devices_train_as_one_on_the_joined_batch(devices, options, update):
    expected = weights(train(build([0], **update)))
    assert_weights(train(build(devices, **options, **update)), expected)


@pytest.mark.parametrize("cpu_device", [True, pytest.param(False, marks=two_gpus)])
def test_combined_batch_norm_is_that_of_the_joined_batch(cpu_device):
    expected = weights(train(build([0], batch_norm=True)))
    assert_weights(train(build([0, 1], batch_norm=True, combine_spatial_bn=True, cpu_device=cpu_device)), expected)


def test_running_statistics_are_those_of_the_first_device():
    model = train(build([0, 1], batch_norm=True, broadcast_computed_params=False), [0])
    first, second = (workspace.FetchBlob(f"cpu_{device}/norm_rm") for device in model._devices)
    assert not np.allclose(first, second)
    assert_same(weights(train(build([0, 1], batch_norm=True), [0]))["norm_rm"], first)


def check_ranks():
    job = dpm.mpi_rendezvous()
    expected = weights(train(build([0])))
    # Each rank has its own seed, so the initial weights must come from rank 0.
    for devices, options in [
        ([0], {"dynamic_memory_management": True}),
        ([0], {"bucket_size": 1, "optimize_gradient_memory": True}),
        ([0, 1], {"bucket_size": 100, "shared_model": True}),
        (range(min(dp.gpu_count(), 2)), {"bucket_size": 100, "cpu_device": False}),
    ]:
        assert_weights(train(build(devices, rendezvous=job, seed=1 + RANK, **options)), expected)

    expected = weights(train(build([0, 1], batch_norm=True)))
    model = train(build([0], batch_norm=True, rendezvous=job, seed=1 + RANK))
    assert_weights(model, expected)
    dpm.Synchronize(model)

    blocks = {"parallelize": dpm.Parallelize_BMUF, "param_update_builder_fun": add_update}
    expected = weights(train(build([0, 1], **blocks)))
    assert_weights(train(build([0], rendezvous=job, seed=1 + RANK, **blocks)), expected)


@needs_mpi
def test_ranks_train_as_one_on_the_joined_batch():
    run_on_ranks(check_ranks)


def described(rendezvous, add_forward=add_layers, **options):
    model = ModelHelper("described")
    model.CreateDB("reader", db="records", db_type="minidb")
    model.CreateDB("whole", db="records", db_type="minidb", num_shards=1)
    dpm.Parallelize_CPU(model, lambda _: None, add_forward, add_update, devices=[0], rendezvous=rendezvous, **options)
    return model


def test_buckets_leave_during_the_backward_pass():
    ops = described({"shard_id": 0, "num_shards": 2}, bucket_size=100).Proto().op
    kinds = [op.type for op in ops if op.type in ("StartAllreduce", "ConvGradient", "FinishCollective")]
    assert kinds == ["StartAllreduce", "ConvGradient", "StartAllreduce", "FinishCollective", "FinishCollective"]


def test_readers_are_sharded_by_rank(monkeypatch):
    def shards(rendezvous):
        readers = [op for op in described(rendezvous).InitProto().op if op.type == "CreateDB"]
        return [{arg.name: arg.i for arg in op.arg if "shard" in arg.name} for op in readers]

    monkeypatch.setenv("OMPI_COMM_WORLD_RANK", "2")
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "3")
    assert shards(dpm.mpi_rendezvous()) == [{"num_shards": 3, "shard_id": 2}, {"num_shards": 1}]
    assert shards({"shard_id": 2, "num_shards": 3}) == [{}, {"num_shards": 1}]


def save_or_load(kind, model, path):
    blobs = sorted(map(str, dpm.GetCheckpointParams(model)))
    ends = (blobs, []) if kind == "Save" else ([], blobs)
    workspace.RunOperatorOnce(core.CreateOperator(kind, *ends, db=str(path), db_type="minidb", absolute_path=1))


def train_with_checkpoints(folder, fatal_step):
    """Only rank 0 touches the checkpoint."""
    expected, path = weights(train(build([0]))), Path(folder) / "checkpoint"
    model = build([0, 1], rendezvous=dpm.mpi_rendezvous())
    if RANK == 0 and path.exists():
        save_or_load("Load", model, path)
    dpm.FinalizeAfterCheckpoint(model)
    first = int(workspace.FetchBlob("optimizer_iteration")[0])
    assert first == (0 if fatal_step else 2)
    for step in range(first, STEPS):
        if RANK == 1 and step == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)
        train(model, [step])
        if RANK == 0 and step == 1:
            save_or_load("Save", model, path)
    assert_weights(model, expected)


@needs_mpi
def test_training_resumes_after_a_rank_has_died(tmp_path):
    failed = launch(train_with_checkpoints, str(tmp_path), 3)
    assert failed.returncode != 0
    assert "signal 9" in failed.stderr
    run_on_ranks(train_with_checkpoints, str(tmp_path), None)


def test_a_checkpoint_is_the_first_replica_and_resumes_on_more(tmp_path):
    model = train(build([1, 2], batch_norm=True, combine_spatial_bn=True), range(2))
    saved = dpm.GetCheckpointParams(model)
    assert {"cpu_1/conv_w", "cpu_1/conv_w_momentum", "cpu_1/norm_rm", "optimizer_iteration"} <= saved
    assert not any(str(blob).startswith("cpu_2/") for blob in saved)
    save_or_load("Save", model, tmp_path / "checkpoint")
    expected = weights(train(model, range(2, STEPS)))
    for blobs in None, saved:
        model = build([1, 2, 3], batch_norm=True, combine_spatial_bn=True, seed=5)
        save_or_load("Load", model, tmp_path / "checkpoint")
        dpm.FinalizeAfterCheckpoint(model, blobs)
        assert_weights(train(model, range(2, STEPS)), expected)


def test_parameters_that_are_summed_and_one_outside_the_replicas():
    def add_forward(model, loss_scale):
        terms = [model.param_init_net.ConstantFill([], name, shape=[1], value=1.0) for name in "ab"]
        for term in terms:
            model.AddParameter(term)
        product = model.Mul([model.Sum(terms, "sum"), outside], "product")
        return [model.Scale(model.AveragedLoss(product, "loss"), "scaled", scale=loss_scale)]

    workspace.ResetWorkspace()
    model = ModelHelper("sums")
    outside = model.param_init_net.ConstantFill([], "outside", shape=[1], value=3.0)
    model.AddParameter(outside)
    dpm.Parallelize_CPU(model, lambda _: None, add_forward, None, lambda m: optimizer.build_sgd(m, 0.1), devices=[0, 1])
    dpm.RunInitNet(model)
    dpm.RunNet(model, 1)
    assert_close(workspace.FetchBlobs(["cpu_1/a", "cpu_1/b", "outside"]), [[0.7], [0.7], [2.8]])


@pytest.mark.parametrize("nesterov", [False, True])
def test_block_momentum(nesterov):
    options = {"block_learning_rate": 0.8, "block_momentum": 0.3, "nesterov": nesterov, "warmup_iterations": 2}
    model = build([0, 1], parallelize=dpm.Parallelize_BMUF, param_update_builder_fun=add_update, **options)
    dpm.RunWarmup(model)
    known, velocity = weights(model)["hidden_w"], 0
    for _ in range(3):
        workspace.RunNet(model.net, 2)
        mean = np.mean(workspace.FetchBlobs(["cpu_0/hidden_w", "cpu_1/hidden_w"]), axis=0)
        dpm.RunNet(model, 0)
        previous, velocity = velocity, 0.3 * velocity + 0.8 * (mean - known)
        known = known + velocity - nesterov * 0.3 * (velocity - previous)
        assert_close(weights(model)["hidden_w"], known)


def test_blob_sync_learning_rates_and_export():
    model = train(build([0, 1]))
    assert_close(workspace.FetchBlobs(dpm.GetLearningRateBlobNames(model)), [0.2 * 0.5 ** (STEPS // 2)])
    syncing = core.Net("syncing")
    dpm.AddBlobSync(model, ["label"], syncing)
    workspace.RunNetOnce(syncing)
    assert_same(workspace.FetchBlob("cpu_1/label"), batch(STEPS - 1)["label"][: BATCH // 2])

    predictor, _ = dpm.ExtractPredictorNet(model, ["data", "word"], ["scores"], core.DeviceOption(caffe2_pb2.CPU))
    for name in "data", "word":
        workspace.FeedBlob(name, workspace.FetchBlob(f"cpu_0/{name}"))
    workspace.RunNetOnce(predictor)
    dpm.RunNet(model, 1)
    assert_close(workspace.FetchBlob("scores"), workspace.FetchBlob("cpu_0/scores"))


def test_a_net_is_converted_for_each_replica():
    workspace.ResetWorkspace()
    plain, model = core.Net("plain"), ModelHelper("converted")
    plain.Scale(plain.ConstantFill([], "x", shape=[1], value=2.0), "y", scale=3.0)
    dpm.Parallelize_GPU(model, lambda m: m.net.AppendNet(dpm.ConvertNetForDevice(plain)), lambda *_: None, devices=[0])
    workspace.RunNetOnce(model.net)
    assert workspace.FetchBlob("gpu_0/y") == 6
    assert [op.device_option.device_type for op in model.Proto().op] == [caffe2_pb2.CUDA] * 2
    assert list(plain.Proto().op[1].input) == ["x"]


@two_gpus
@pytest.mark.parametrize("affix", ["", "_reduced"])
def test_muji(affix):
    workspace.ResetWorkspace()
    for gpu, name in enumerate("ab"):
        workspace.FeedBlob(name, np.float32([gpu + 1]), muji.OnGPU(gpu))
    net = core.Net("muji")
    assert muji.Allreduce(net, ["a", "b"], affix) == [f"a{affix}", f"b{affix}"]
    workspace.RunNetOnce(net)
    assert_close(workspace.FetchBlobs([f"a{affix}", f"b{affix}"]), [[3], [3]])


@pytest.mark.parametrize(
    ("devices", "options", "message"),
    [
        ([], {}, "one or more distinct devices"),
        ([0, 0], {}, "one or more distinct devices"),
        ([0], {"param_update_builder_fun": add_update, "optimizer_builder_fun": add_optimizer}, "not both"),
        ([0], {"shared_model": True, "cpu_device": False}, "only for replicas on the CPU"),
        ([0], {"rendezvous": {"shard_id": 0, "num_shards": 2}}, "mpirun -n 2"),
    ],
)
def test_bad_options(devices, options, message):
    with pytest.raises(dp.Error, match=message):
        build(devices, **options)


def test_training_needs_a_list_of_losses():
    with pytest.raises(dp.Error, match="must return a list of its losses"):
        described(None, lambda model, scale: add_layers(model, scale)[0])


@needs_mpi
def test_the_example_resumes_and_reaches_its_accuracy(tmp_path):
    example = Path(__file__).parents[2] / "examples/train/parallel.py"
    first, second = mpirun(example, tmp_path, "--steps", 100), mpirun(example, tmp_path)
    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    assert second.stdout.count("resuming after step 100") == 2
    assert float(re.search(r"new pictures: ([\d.]+)%", second.stdout)[1]) >= 95
