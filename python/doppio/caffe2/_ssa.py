"""Which operators write and read each version of a blob."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from doppio.caffe2.caffe2_pb2 import NetDef

if TYPE_CHECKING:
    from doppio.caffe2._net import Net

Version: TypeAlias = tuple[str, int]
Ssa: TypeAlias = list[tuple[list[Version], list[Version]]]


def get_ssa(net: Net | NetDef, blob_versions: dict[str, int] | None = None) -> tuple[Ssa, dict[str, int]]:
    """Each operator's inputs and outputs as (name, version), and the last versions. Version 0 comes from outside."""
    proto = net if isinstance(net, NetDef) else net.Proto()
    versions = {} if blob_versions is None else blob_versions
    for name in proto.external_input:
        versions.setdefault(name, 0)
    ssa = []
    for op in proto.op:
        inputs = [(name, versions.setdefault(name, 0)) for name in op.input]
        versions.update({name: versions.get(name, 0) + 1 for name in op.output})
        ssa.append((inputs, [(name, versions[name]) for name in op.output]))
    return ssa, versions


def get_undefined_blobs(ssa: Ssa) -> set[str]:
    return {name for inputs, _ in ssa for name, version in inputs if version == 0}


def get_output_producers(ssa: Ssa) -> dict[Version, int]:
    return {output: position for position, (_, outputs) in enumerate(ssa) for output in outputs}


def get_op_ids_in_path(
    ssa: Ssa, blob_versions: Mapping[str, int], inputs: Iterable[object], outputs: Iterable[object]
) -> list[int]:
    """The positions of the operators that make the last versions of `outputs` from those of `inputs`."""
    given, needed = ({(str(blob), blob_versions[str(blob)]) for blob in blobs} for blobs in (inputs, outputs))
    positions = []
    for position, (reads, writes) in reversed(list(enumerate(ssa))):
        if any(value in needed and value not in given for value in writes):
            positions.append(position)
            needed.update(reads)
    return positions[::-1]
