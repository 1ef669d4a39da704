"""Branches and loops whose bodies are models. A body sees the `external_blobs`, and its other blobs are its own."""

from collections.abc import Iterable
from typing import Any

from doppio._core import Error
from doppio.caffe2 import core
from doppio.caffe2.helpers._parameters import Blob
from doppio.caffe2.model_helper import ModelHelper


def cond(
    model: ModelHelper,
    cond_blob: Blob,
    external_blobs: Iterable[Blob],
    then_model: ModelHelper,
    else_model: ModelHelper | None = None,
) -> None:
    _control(model.net, "If", cond_blob, set(map(str, external_blobs)), then_net=then_model, else_net=else_model)


def loop(
    model: ModelHelper,
    cond_blob: Blob,
    external_blobs: Iterable[Blob],
    loop_model: ModelHelper,
    cond_model: ModelHelper | None = None,
) -> None:
    """Runs `loop_model` while `cond_blob` holds. `cond_model` computes that before each round."""
    visible = set(map(str, external_blobs))
    if cond_model:
        if not any(str(cond_blob) in op.output for op in cond_model.Proto().op):
            raise Error(f'the condition "{cond_model.name}" does not write "{cond_blob}"')
        if str(cond_blob) not in visible:
            visible.add(str(model.net.ConstantFill([], cond_blob, dtype=core.DataType.BOOL, value=False)))
    _control(model.net, "While", cond_blob, visible, loop_net=loop_model, cond_net=cond_model)


def _control(net: core.Net, op_type: str, condition: Blob, visible: set[str], **bodies: ModelHelper | None) -> None:
    nets = {role: _enclosed(net, role, body.Proto(), visible) for role, body in bodies.items() if body}
    reads = dict.fromkeys(name for body in nets.values() for name in body.op[0].input)
    writes = dict.fromkeys(name for body in nets.values() for name in body.op[0].output)
    getattr(net, op_type)([condition, *_unscoped(reads)], _unscoped(writes), **nets)


def _enclosed(outer: core.Net, role: str, body: Any, visible: set[str]) -> Any:
    """A net of one Do, which runs the body in a workspace of its own."""
    reads = sorted(core.get_undefined_blobs(core.get_ssa(body)[0]))
    if hidden := [name for name in reads if name not in visible]:
        raise Error(f'"{body.name}" reads {hidden}, which external_blobs does not list')
    writes = sorted({name for op in body.op for name in op.output} & visible)
    shared = list(dict.fromkeys(reads + writes))
    scope = outer.CreateScope([], outer.NextScopedBlob(f"{outer.Name()}/workspace_{role}"))
    net = core.Net(f"do_{role}")
    net.Do(
        [*_unscoped(reads), scope],
        [*_unscoped(writes), scope],
        net=body,
        inner_blobs=shared,
        outer_blobs_idx=[(reads + writes).index(name) for name in shared],
    )
    return net.Proto()


def _unscoped(names: Iterable[str]) -> list[core.BlobReference]:
    return [core.BlobReference(name) for name in names]
