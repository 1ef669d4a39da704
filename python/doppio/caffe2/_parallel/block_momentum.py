"""Blockwise model-update filtering (Chen and Huo, 2016): replicas train alone, and meet after each block of steps."""

from collections.abc import Callable, Iterable
from typing import Any

from doppio._core import Error
from doppio.caffe2 import core, workspace
from doppio.caffe2._parallel.exchange import copy_from_master, sum_into_master
from doppio.caffe2._parallel.memory import share_gradient_blobs
from doppio.caffe2._parallel.replicas import DEFAULT_TIMEOUT_SEC, Rendezvous, Replicas
from doppio.caffe2.core import BlobReference
from doppio.caffe2.model_helper import ModelHelper


def Parallelize_BMUF(
    model_helper_obj: ModelHelper,
    input_builder_fun: Callable[[Any], object],
    forward_pass_builder_fun: Callable[[Any, float], Any],
    param_update_builder_fun: Callable[[Any], object],
    block_learning_rate: float = 1.0,
    block_momentum: float | None = None,
    devices: Iterable[int] | None = None,
    rendezvous: Rendezvous | None = None,
    net_type: str = "dag",
    master_device: int | None = None,
    use_nccl: bool = False,
    nesterov: bool = False,
    optimize_gradient_memory: bool = False,
    reset_momentum_sgd: bool = False,
    warmup_iterations: int | None = None,
    max_concurrent_distributed_ops: int = 4,
    add_blobs_to_sync: Iterable[str] | None = None,
    num_threads_per_device: int = 4,
    cpu_device: bool = False,
    barrier_net_timeout_sec: float = DEFAULT_TIMEOUT_SEC,
) -> None:
    """Like Parallelize, but each `RunNet(model, steps)` is a block, whose mean change moves a global model."""
    model = model_helper_obj
    replicas = Replicas(model, "cpu" if cpu_device else "gpu", devices, rendezvous, barrier_net_timeout_sec)
    if master_device not in (None, replicas.devices[0]):
        raise Error(f"the master device is the first of the devices, {replicas.devices[0]}, and not {master_device}")
    replicas.build(input_builder_fun, forward_pass_builder_fun, net_type, num_threads_per_device)
    replicas.add_gradients()
    replicas.for_each(param_update_builder_fun)
    copy_from_master(replicas, model.param_init_net, replicas.state())

    start, closing, warmed = (core.Net(name) for name in ("global_model_init", "global_model", "warmup_broadcast"))
    params = [group for group in replicas.groups(model.params) if replicas.device_of(group[0]) is not None]
    momentum = 1 - 1 / replicas.count if block_momentum is None else block_momentum
    sum_into_master(replicas, closing, params)
    copy_from_master(replicas, warmed, params)
    for param, *_ in params:
        with core.DeviceScope(replicas.option_of(param)):
            for net in start, warmed:
                net.Copy(param, param + "_g")
            for suffix in ("_v", "_prev") if nesterov else ("_v",):
                start.ConstantFill(param, param + suffix, value=0.0)
            closing.Scale(param, param, scale=1 / replicas.count)
            _filter_update(closing, param, float(block_learning_rate), float(momentum), nesterov)
    copy_from_master(replicas, closing, params + [replicas.everywhere(name) for name in add_blobs_to_sync or ()])
    for op in model.Proto().op:
        if reset_momentum_sgd and op.type == "MomentumSGDUpdate":
            closing.ConstantFill(op.input[1], op.input[1], value=0.0, device_option=op.device_option)

    if optimize_gradient_memory:
        share_gradient_blobs(replicas)
    replicas.init_nets.append(start)
    replicas.closing_nets.append(closing)
    vars(model).update(_global_model_param_updates_net=closing, _warmup=(warmup_iterations, warmed))


def _filter_update(net: core.Net, mean: BlobReference, rate: float, momentum: float, nesterov: bool) -> None:
    """Turns the replicas' mean of a parameter into the global model's next value."""
    known, velocity, previous = mean + "_g", mean + "_v", mean + "_prev"
    change = net.Scale(net.Sub([mean, known], mean), mean, scale=rate)
    net.Add([net.Scale(velocity, velocity, scale=momentum), change], velocity)
    net.Add([known, velocity], known)
    if nesterov:
        net.Sub([known, net.Scale(net.Sub([velocity, previous], previous), previous, scale=momentum)], known)
        net.Copy(velocity, previous)
    net.Copy(known, mean)


def RunWarmup(model: ModelHelper) -> None:
    """Makes the warm-up steps of Parallelize_BMUF, and starts the global model from the first replica."""
    steps, net = vars(model).get("_warmup", (None, None))
    if steps is None:
        raise Error(f'"{model.name}" has no warm-up: that takes Parallelize_BMUF with warmup_iterations')
    workspace.RunNet(model.net, steps)
    workspace.RunNetOnce(net)
