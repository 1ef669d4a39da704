"""The operators that keep replicas equal, between the devices of a process and between ranks."""

import math
from collections.abc import Iterator

from doppio.caffe2 import core
from doppio.caffe2._parallel.editing import Insertions, argument, last_uses
from doppio.caffe2._parallel.replicas import Group, Replicas
from doppio.caffe2.core import BlobReference

DEFAULT_BUCKET_SIZE = 1 << 20


def copy_from_master(
    replicas: Replicas, net: core.Net, groups: list[Group], world: BlobReference | None = None
) -> None:
    """Gives every replica the values of the first device of rank 0. This process's other blobs need not exist."""
    if replicas.ranks > 1 and groups:
        masters = [group[0] for group in groups]
        _finish(net, _start(net, "StartBroadcast", replicas.world if world is None else world, masters), masters)
    placed = core.InferBlobDevices(replicas.model.param_init_net)
    for master, *others in groups:
        for blob in others:
            net.Copy(master, blob, device_option=placed.get(str(blob), replicas.option_of(blob)))


def sum_into_master(replicas: Replicas, net: core.Net, groups: list[Group]) -> None:
    _overlap(replicas, net, "StartAllreduce", groups, {}, DEFAULT_BUCKET_SIZE)


def share_computed_params(replicas: Replicas) -> None:
    """After each step, all replicas have the running statistics of the first."""
    net, groups = replicas.model.net, replicas.groups(replicas.model.GetComputedParams(""))
    _overlap(replicas, net, "StartBroadcast", groups, _sizes(replicas), DEFAULT_BUCKET_SIZE)
    _spread(replicas, net, groups)


def combine_gradients(replicas: Replicas, bucket_size: int, *, master_only: bool) -> None:
    """Sums dense gradients and joins sparse ones, for every replica or only for the first of each rank."""
    model, param_sizes = replicas.model, _sizes(replicas)
    dense, sparse, sizes = [], [], {}
    for params in replicas.groups(model.param_to_grad):
        grads = [model.param_to_grad[param] for param in params]
        if isinstance(grads[0], core.GradientSlice):
            sparse.append(params)
        else:
            dense.append(grads)
            sizes[str(grads[0])] = param_sizes.get(str(params[0]), bucket_size)
    _overlap(replicas, model.net, "StartAllreduce", dense, sizes, bucket_size)
    if not master_only:
        _spread(replicas, model.net, dense)
    for params in sparse:
        if len(params) > 1 or replicas.ranks > 1:
            _join_slices(replicas, params, params[:1] if master_only else params)


def _sizes(replicas: Replicas) -> dict[str, int]:
    """The number of elements of each blob whose initialiser tells it."""
    ops = replicas.model.InitProto().op
    return {op.output[0]: math.prod(shape.ints) for op in ops if (shape := argument(op, "shape")) is not None}


def _start(net: core.Net, kind: str, world: BlobReference, blobs: Group) -> BlobReference:
    pending: BlobReference = getattr(net, kind)([world, *blobs], blobs[0] + "_pending")
    return pending


def _finish(net: core.Net, pending: BlobReference, blobs: Group) -> None:
    net.FinishCollective([pending, *blobs], blobs)


def _buckets(groups: list[Group], sizes: dict[str, int], limit: int) -> Iterator[list[Group]]:
    bucket, filled = [], 0
    for group in groups:
        bucket.append(group)
        filled += sizes.get(str(group[0]), 0)
        if filled >= limit:
            yield bucket
            bucket, filled = [], 0
    if bucket:
        yield bucket


def _overlap(
    replicas: Replicas, net: core.Net, kind: str, groups: list[Group], sizes: dict[str, int], bucket_size: int
) -> None:
    """Combines each group into its first blob. A bucket leaves for other ranks once the net is done with it."""

    def reduce_locally(groups: list[Group]) -> None:
        for group in groups:
            if kind == "StartAllreduce" and len(group) > 1:
                net.NCCLReduce(group, group[0], device_option=replicas.option_of(group[0]))

    if replicas.ranks == 1:
        reduce_locally(groups)
        return
    uses, insertions, started = last_uses(net), Insertions(net), []

    def ready(group: Group) -> int:
        return max(uses.get(str(blob), -1) for blob in group)

    for bucket in _buckets(sorted(groups, key=ready), sizes, bucket_size):
        masters = [group[0] for group in bucket]
        with insertions.after(ready(bucket[-1])):
            reduce_locally(bucket)
            started.append((_start(net, kind, replicas.world, masters), masters))
    insertions.apply()
    for pending, masters in started:
        with core.DeviceScope(replicas.option_of(masters[0])):
            _finish(net, pending, masters)


def _spread(replicas: Replicas, net: core.Net, groups: list[Group]) -> None:
    for group in groups:
        if len(group) > 1:
            net.NCCLBroadcast(group, group, device_option=replicas.option_of(group[0]))


def _join_slices(replicas: Replicas, params: Group, receivers: Group) -> None:
    """The slices get blobs of their own, because the indices of a gradient are usually the model's input."""
    model, net = replicas.model, replicas.model.net
    slices = [model.param_to_grad[param] for param in params]
    joined = {param: core.GradientSlice(param + "_grad_all_indices", param + "_grad_all_values") for param in receivers}
    for part in "indices", "values":
        whole, pieces = getattr(joined[params[0]], part), [getattr(piece, part) for piece in slices]
        with core.DeviceScope(replicas.option_of(params[0])):
            if len(pieces) > 1:
                pieces = net.Concat(pieces, [whole, whole + "_sizes"], axis=0)[:1]
            if replicas.ranks > 1:
                net.AllgatherRows([replicas.world, *pieces], whole)
        for param in receivers[1:]:
            net.Copy(whole, getattr(joined[param], part), device_option=replicas.option_of(param))
    for param, grad in joined.items():
        model.param_to_grad[param] = model.grad_map[param] = grad
        if info := model.get_param_info(param):
            info.grad = grad
