"""Training one model on several devices, and in several processes under mpirun. See docs/distributed.md."""

import copy
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from doppio._core import Error
from doppio.caffe2 import caffe2_pb2, core, model_helper, scope, workspace
from doppio.caffe2._parallel import exchange, memory
from doppio.caffe2._parallel.batch_norm import combine_batch_norms
from doppio.caffe2._parallel.block_momentum import Parallelize_BMUF, RunWarmup
from doppio.caffe2._parallel.replicas import DEFAULT_TIMEOUT_SEC, Rendezvous, Replicas, without_scope
from doppio.caffe2.core import BlobReference
from doppio.caffe2.model_helper import ModelHelper

__all__ = [
    "AddBlobSync", "AddDistributedBlobSync", "ConvertNetForDevice", "CreateNet", "ExtractPredictorNet",
    "FinalizeAfterCheckpoint", "GetCheckpointParams", "GetLearningRateBlobNames", "OptimizeGradientMemory",
    "Parallelize", "Parallelize_BMUF", "Parallelize_CPU", "Parallelize_CPU_BMUF", "Parallelize_GPU",
    "Parallelize_GPU_BMUF", "Parallelize_iDeep", "RunInitNet", "RunNet", "RunWarmup", "Synchronize", "mpi_rendezvous",
    "stripBlobName",
]  # fmt: skip

Builder = Callable[[Any], object]


def mpi_rendezvous(*, shard_readers: bool = True) -> dict[str, Any]:
    """The rendezvous of the processes that mpirun started, or of this one alone. It is doppio's own.

    "shard_id" is the rank, and "num_shards" the number of ranks. With `shard_readers`, a CreateDB of the model's init
    net that names no shard reads this rank's.
    """
    rank, size = os.getenv("OMPI_COMM_WORLD_RANK", "0"), os.getenv("OMPI_COMM_WORLD_SIZE", "1")
    return {"shard_id": int(rank), "num_shards": int(size), "engine": "MPI", "shard_readers": shard_readers}


def Parallelize(
    model_helper_obj: ModelHelper,
    input_builder_fun: Builder,
    forward_pass_builder_fun: Callable[[Any, float], Any],
    param_update_builder_fun: Builder | None = None,
    optimizer_builder_fun: Builder | None = None,
    post_sync_builder_fun: Builder | None = None,
    pre_grad_net_transformer_fun: Builder | None = None,
    net_transformer_fun: Callable[[Any, int, str, int], object] | None = None,
    devices: Iterable[int] | None = None,
    rendezvous: Rendezvous | None = None,
    net_type: str = "dag",
    broadcast_computed_params: bool = True,
    optimize_gradient_memory: bool = False,
    dynamic_memory_management: bool = False,
    blobs_to_keep: Iterable[object] | None = None,
    use_nccl: bool = False,
    max_concurrent_distributed_ops: int = 16,
    cpu_device: bool = False,
    ideep: bool = False,
    num_threads_per_device: int = 4,
    shared_model: bool = False,
    combine_spatial_bn: bool = False,
    barrier_net_timeout_sec: float = DEFAULT_TIMEOUT_SEC,
    bucket_size: int = exchange.DEFAULT_BUCKET_SIZE,
) -> None:
    """Builds a replica of the model for each device, in a name scope such as gpu_0/, and keeps the replicas equal.

    For each replica, `input_builder_fun(model)` adds the input, and `forward_pass_builder_fun(model, loss_scale)` adds
    the layers and returns the scaled losses. The update comes from `param_update_builder_fun(model)`, for each replica,
    or from `optimizer_builder_fun(model)`, once. With neither, there is only the forward pass.

    Gradients cross between ranks in buckets of about `bucket_size` elements. `barrier_net_timeout_sec` limits every
    wait for another rank. `use_nccl` and `max_concurrent_distributed_ops` have nothing to choose between.
    """
    model, prefix = model_helper_obj, "ideep" if ideep else "cpu" if cpu_device else "gpu"
    if param_update_builder_fun and optimizer_builder_fun:
        raise Error("give param_update_builder_fun or optimizer_builder_fun, not both")
    if optimize_gradient_memory and dynamic_memory_management:
        raise Error("ask for optimize_gradient_memory or dynamic_memory_management, not both")
    if shared_model and prefix == "gpu":
        raise Error("shared_model is only for replicas on the CPU")
    trains = param_update_builder_fun or optimizer_builder_fun

    replicas = Replicas(model, prefix, devices, rendezvous, barrier_net_timeout_sec)
    replicas.build(input_builder_fun, forward_pass_builder_fun, net_type, num_threads_per_device)
    if pre_grad_net_transformer_fun:
        pre_grad_net_transformer_fun(model)
    if trains:
        replicas.add_gradients()
    if net_transformer_fun:
        net_transformer_fun(model, len(replicas.devices), prefix, replicas.device_type)
    if combine_spatial_bn:
        combine_batch_norms(replicas)
    if trains:
        exchange.combine_gradients(replicas, bucket_size, master_only=shared_model)
    if trains and broadcast_computed_params:
        exchange.share_computed_params(replicas)
    if shared_model:
        memory.share_params(replicas)
    if not trains:
        return

    if param_update_builder_fun:
        replicas.for_each(param_update_builder_fun)
    if optimizer_builder_fun:
        vars(model).update(_optimizer=optimizer_builder_fun(model))
    exchange.copy_from_master(replicas, model.param_init_net, replicas.state())
    if post_sync_builder_fun:
        replicas.for_each(post_sync_builder_fun)
    if optimize_gradient_memory:
        memory.share_gradient_blobs(replicas)
    if dynamic_memory_management:
        memory.free_used_blobs(replicas, blobs_to_keep or ())


Parallelize_GPU = partial(Parallelize, cpu_device=False)
Parallelize_CPU = partial(Parallelize, cpu_device=True)
Parallelize_iDeep = partial(Parallelize, ideep=True)
Parallelize_GPU_BMUF = partial(Parallelize_BMUF, cpu_device=False)
Parallelize_CPU_BMUF = partial(Parallelize_BMUF, cpu_device=True)


def OptimizeGradientMemory(
    model: ModelHelper, input_shapes: object, excluded_blobs: Iterable[object], recycle_activations: bool
) -> None:
    """Lets the backward pass reuse blobs, except the excluded ones, which are named without their replica's scope."""
    memory.share_gradient_blobs(Replicas.of(model), excluded_blobs, recycle_activations)


def AddBlobSync(model: ModelHelper, blobs: Iterable[object], net: core.Net | None = None) -> None:
    """After each run of the net, all replicas have the first one's value of these blobs, named without a scope."""
    replicas, names = Replicas.of(model), list(blobs)
    if scoped := [str(name) for name in names if replicas.device_of(name) is not None]:
        raise Error(f"blobs to synchronise are named without a replica's scope, unlike {', '.join(scoped)}")
    exchange.copy_from_master(replicas, model.net if net is None else net, list(map(replicas.everywhere, names)))


def AddDistributedBlobSync(model: ModelHelper, blobs: Sequence[object]) -> None:
    """After each step, each of the blobs holds the sum of them all, over all ranks."""
    replicas = Replicas.of(model)
    if replicas.ranks > 1:
        model.net.Allreduce([replicas.world, *blobs], list(blobs))


# Running


def CreateNet(model: ModelHelper, overwrite: bool = False) -> None:
    for net in model.net, *Replicas.of(model).closing_nets:
        workspace.CreateNet(net, overwrite=overwrite)


def RunInitNet(model: ModelHelper) -> None:
    for net in Replicas.of(model).init_nets:
        workspace.RunNetOnce(net)
    CreateNet(model)


def RunNet(model: ModelHelper, num_iterations: int) -> None:
    workspace.RunNet(model.net, num_iterations)
    for net in Replicas.of(model).closing_nets:
        workspace.RunNet(net)


def Synchronize(model: ModelHelper, timeout_sec: float = DEFAULT_TIMEOUT_SEC) -> None:
    """Waits until every rank has called it."""
    with Replicas.of(model).meeting(timeout_sec) as (net, world):
        net.Barrier(world, [])


# Checkpoints and exports


def GetCheckpointParams(model: ModelHelper) -> set[BlobReference]:
    """What training resumes from: the first replica's parameters, the optimiser's state and the iteration."""
    return {group[0] for group in Replicas.of(model).state()}


def FinalizeAfterCheckpoint(model: ModelHelper, blobs: Iterable[object] | None = None, cpu_mode: bool = False) -> None:
    """Spreads what rank 0 has loaded into its first replica. Every rank must call it. `cpu_mode` is not needed."""
    replicas = Replicas.of(model)
    groups = replicas.state()
    if blobs is not None:
        known = {group[0]: group for group in groups}
        masters = sorted(set(map(replicas.master_of, blobs)), key=str)
        groups = [known.get(master) or replicas.copies_of(master) for master in masters]
    with replicas.meeting(replicas.timeout_sec) as (net, world):
        exchange.copy_from_master(replicas, net, groups, world)


def GetLearningRateBlobNames(model: ModelHelper) -> list[str]:
    return [op.output[0] for op in model.Proto().op if op.type == "LearningRate"]


def ExtractPredictorNet(model: ModelHelper, inputs: Sequence[object], outputs: Sequence[object], device: Any) -> Any:
    """The first replica's net between blobs that are named without its scope, and the parameters that it reads."""
    replicas = Replicas.of(model)
    scoped = {str(name): str(replicas.everywhere(name)[0]) for name in (*inputs, *outputs)}
    return model_helper.ExtractPredictorNet(
        model.Proto(),
        [scoped[str(name)] for name in inputs],
        [scoped[str(name)] for name in outputs],
        device=device,
        renames={full: name for name, full in scoped.items()},
    )


def ConvertNetForDevice(net: core.Net, device: Any = None) -> core.Net:
    """A copy of the net on a device, by default that of the current scope, with its blobs in that replica's scope."""
    device = scope.CurrentDeviceScope() if device is None else device
    if device is None:
        raise Error("ConvertNetForDevice needs a device, or a device scope")
    prefix = f"{'gpu' if device.device_type == caffe2_pb2.CUDA else 'cpu'}_{device.device_id}/"
    converted = copy.deepcopy(net)
    proto = converted.Proto()
    lists = [proto.external_input, proto.external_output]
    for op in proto.op:
        if any(arg.HasField("n") for arg in op.arg):
            raise Error(f"ConvertNetForDevice cannot rename the blobs inside {op.type}")
        op.device_option.CopyFrom(device)
        lists += [op.input, op.output, op.control_input]
    for names in lists:
        names[:] = [prefix + name for name in names]
    return converted


def stripBlobName(param: object) -> str:
    """A blob's name without its first scope."""
    if isinstance(param, core.GradientSlice):
        return f"{without_scope(param.indices)}:{without_scope(param.values)}"
    return without_scope(param)
