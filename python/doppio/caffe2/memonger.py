"""Making a workspace net need less memory. A net given to `doppio.load` needs none of this."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from doppio.caffe2 import core
from doppio.caffe2.modeling.parameter_sharing import as_prefix


def share_grad_blobs(
    net: core.Net,
    losses: Iterable[Any],
    param_grads: Iterable[Any],
    namescope: str,
    dont_share_blobs: Iterable[Any] | None = None,
    share_activations: bool = False,
    blob_shapes: Any = None,
) -> Any:
    """A NetDef in which the gradients within `namescope` take turns in a few blobs, and so cannot be fetched.

    The parameters' gradients are spared. `share_activations` includes the outputs of layers with weights, but for the
    last two. `blob_shapes` is a hint that is not needed.
    """
    proto, prefix = net.Proto(), as_prefix(namescope)
    chosen = {name for op in proto.op for name in op.output if name.endswith("_grad")}
    if share_activations:
        chosen.update([name for op in proto.op for name in op.output if f"{name}_w" in op.input][:-2])
    spared = _names([*losses, *param_grads, *(dont_share_blobs or ())])
    return _recycled(proto, {name for name in chosen - spared if name.startswith((prefix, f"_{prefix}"))}, prefix)


def optimize_inference_for_dag(net: core.Net, input_blobs: Iterable[Any], namescope: str = "") -> Any:
    """A NetDef in which all intermediate results take turns in a few blobs."""
    written = {name for op in net.Proto().op for name in op.output}
    return _recycled(net.Proto(), written - _names(input_blobs), as_prefix(namescope))


def release_blobs_when_used(
    netproto: Any, dont_free_blobs: Iterable[Any], selector_fun: Callable[[str], bool] | None = None
) -> Any:
    """A NetDef that frees each intermediate result after its last use."""
    spared = _names(dont_free_blobs)
    endings = defaultdict(list)
    for name, index in _temporaries(netproto).items():
        if name not in spared and (selector_fun is None or selector_fun(name)):
            endings[index].append(core.BlobReference(name))
    result = copy.deepcopy(netproto)
    del result.op[:]
    for index, op in enumerate(netproto.op):
        result.op.append(op)
        for blob in endings[index]:
            device = op.device_option if op.HasField("device_option") else None
            result.op.append(core.CreateOperator("Free", blob, blob, device_option=device))
    return result


def _names(blobs: Iterable[Any]) -> set[str]:
    return {str(part) for blob in blobs for part in (blob if isinstance(blob, core.GradientSlice) else [blob])}


def _temporaries(net: Any) -> dict[str, int]:
    """The blobs that each run writes first and reads last, with the position of that last reader."""
    pinned = {*net.external_input, *net.external_output}
    last_read: dict[str, int] = {}
    written = set()
    for index, op in enumerate(net.op):
        if op.type == "Alias" or any(arg.HasField("n") or arg.nets for arg in op.arg):
            pinned |= _mentioned(op)  # an alias outlives its source's last read, and an inner net has its own names
        pinned.update(name for name in op.input if name not in written)
        last_read |= dict.fromkeys(op.input, index)
        for name in op.output:
            written.add(name)
            last_read.pop(name, None)
    return {name: index for name, index in last_read.items() if name not in pinned}


def _mentioned(op: Any) -> set[str]:
    inner = [inner_op for arg in op.arg for net in (arg.n, *arg.nets) for inner_op in net.op]
    return {*op.input, *op.output}.union(*map(_mentioned, inner))


def _recycled(net: Any, chosen: set[str], prefix: str) -> Any:
    ends = {name: index for name, index in _temporaries(net).items() if name in chosen}
    taken = set().union(*map(_mentioned, net.op))
    fresh = itertools.filterfalse(taken.__contains__, (f"{prefix}__m{count}_shared" for count in itertools.count()))
    idle: dict[tuple[int, int], list[str]] = defaultdict(list)  # by device
    homes: dict[str, tuple[str, list[str]]] = {}  # a blob's new name, and the pool that this returns to
    result = copy.deepcopy(net)
    for index, op in enumerate(result.op):
        pool = idle[op.device_option.device_type, op.device_option.device_id]
        for name in op.output:
            if name in ends and name not in homes:
                homes[name] = pool.pop() if pool else next(fresh), pool
        # Only now, so that no operator comes to work in place.
        for name in dict.fromkeys(op.input):
            if ends.get(name) == index:
                homes[name][1].append(homes[name][0])
        for blobs in op.input, op.output:
            blobs[:] = [homes[name][0] if name in homes else name for name in blobs]
    return result
