"""Batch normalisation by the statistics of all the devices of a process."""

from collections import defaultdict
from itertools import groupby
from typing import Any

from doppio._core import Error
from doppio.caffe2 import core, utils
from doppio.caffe2._parallel.editing import argument, set_operators
from doppio.caffe2._parallel.replicas import Replicas


def combine_batch_norms(replicas: Replicas) -> None:
    """Has the replicas meet before each SpatialBN and its gradient, and add up their sums."""
    if len(replicas.devices) == 1:
        return
    ops = []
    for (_, is_plain), stage in groupby(_in_stages(list(replicas.model.Proto().op)), key=lambda entry: entry[0]):
        members = [op for _, op in stage]
        ops += members if is_plain else _combined(replicas, members)
    set_operators(replicas.model.net, ops)


def _needs_statistics(op: Any) -> bool:
    is_test = argument(op, "is_test")
    return op.type in ("SpatialBN", "SpatialBNGradient") and not (is_test is not None and is_test.i)


def _in_stages(ops: list[Any]) -> list[tuple[tuple[int, bool], Any]]:
    """Sorts by the normalisations that an operator must follow, which brings those of all replicas together."""
    written: dict[str, int] = defaultdict(int)
    touched: dict[str, int] = defaultdict(int)
    staged = []
    for op in ops:
        depth = max([0, *(written[blob] for blob in op.input), *(touched[blob] for blob in op.output)])
        depth += _needs_statistics(op)
        written |= dict.fromkeys(op.output, depth)
        touched |= {blob: max(touched[blob], depth) for blob in (*op.input, *op.output)}
        staged.append(((depth, not _needs_statistics(op)), op))
    return sorted(staged, key=lambda entry: entry[0])


def _combined(replicas: Replicas, norms: list[Any]) -> list[Any]:
    measuring, sums = [], []
    for op in norms:
        own = [f"{op.output[-1]}_{name}" for name in ("sums", "weighted_sums")]
        forward = op.type == "SpatialBN"
        kind, read = ("ChannelStats", [0]) if forward else ("ChannelBackpropStats", [0, 3, 4, 2])
        order = [arg for arg in op.arg if arg.name == "order"]
        measuring.append(
            core.CreateOperator(kind, [op.input[i] for i in read], own, device_option=op.device_option, arg=order)
        )
        op.input.extend(own)
        op.arg.extend([utils.MakeArgument("num_batches", len(replicas.devices))])
        sums += own
    adding = []
    for group in replicas.groups(sums):
        if len(group) != len(replicas.devices):
            raise Error(f'combine_spatial_bn needs the same layers on each device, but "{group[0]}" is only on some')
        adding.append(core.CreateOperator("NCCLAllreduce", group, group, device_option=replicas.option_of(group[0])))
    return measuring + adding + norms
