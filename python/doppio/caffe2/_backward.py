"""The backward pass, which C++ derives, as messages. Rules written in Python cover the operators that have none."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

from doppio import _core
from doppio.caffe2 import scope
from doppio.caffe2._blobs import Blob, BlobReference, GradientSlice
from doppio.caffe2._messages import as_name
from doppio.caffe2.caffe2_pb2 import NetDef, OperatorDef

Results: TypeAlias = Iterable[Blob] | Mapping[Any, Any]
# From blobs, by name or reference, to a BlobReference or a GradientSlice.
GradientMap: TypeAlias = dict[Any, Any]

_Rule = TypeVar("_Rule", bound=Callable[..., Any])


def _names(gradient: object) -> Any:
    if isinstance(gradient, tuple):
        return GradientSlice(*map(as_name, gradient))
    return None if gradient is None else as_name(gradient)


def _references(gradient: str | tuple[str, str]) -> BlobReference | GradientSlice:
    return GradientSlice(*map(BlobReference, gradient)) if isinstance(gradient, tuple) else BlobReference(gradient)


def _check_stops(operators: Sequence[OperatorDef], results: Iterable[str]) -> None:
    read = {name for op in operators for name in op.input}.union(results)
    for op in operators:
        if op.type == "StopGradient" and not op.is_gradient_op and not read.intersection(op.output):
            raise ValueError(
                f"nothing reads what StopGradient makes of {op.input}, so it stops nothing; write it in place"
            )


@dataclass
class BackwardPass:
    # Each goes before the forward operator at its position, and saves a value that this overwrites.
    keeps: list[tuple[int, OperatorDef]]
    operators: list[OperatorDef]
    gradients: GradientMap


def backward_pass(forward: Sequence[OperatorDef], ys: Results) -> BackwardPass:
    if isinstance(ys, Blob):
        raise TypeError("the results must be a list of blobs, or a dict from blobs to their gradients")
    seeds = {as_name(y): _names(ys[y]) if isinstance(ys, Mapping) else None for y in ys}
    _check_stops(forward, seeds)
    from_rules: deque[OperatorDef] = deque()

    def ask_rule(position: int, given: list[object]) -> object:
        rule = GradientRegistry.gradient_registry_.get(forward[position].type)
        if rule is None:
            return None
        with scope.EmptyNameScope():  # the names that it sees are already whole
            made, gradients = rule(forward[position], [_names(gradient) for gradient in given])
        made = [made] if isinstance(made, OperatorDef) else list(made or ())
        from_rules.extend(made)
        return [(list(op.input), list(op.output)) for op in made], [_names(gradient) for gradient in gradients]

    added, origins, gradients = _core.backward_operators(NetDef(op=forward).SerializeToString(), seeds, ask_rule)
    result = BackwardPass([], [], {BlobReference(name): _references(blobs) for name, blobs in gradients.items()})
    for op, (kind, position) in zip(NetDef.FromString(added).op, origins, strict=True):
        if kind == "custom":
            written = from_rules.popleft()
            written.input[:], written.output[:] = op.input, op.output
            result.operators.append(written)
            continue
        # C++ keeps only the fields that it acts on.
        origin = forward[position]
        op.name = ""
        op.ClearField("device_option")
        if origin.HasField("device_option"):
            op.device_option.CopyFrom(origin.device_option)
        if kind == "rule" and origin.HasField("engine"):
            op.engine = origin.engine
        if kind == "rule" or op.type == "StopGradient":
            op.is_gradient_op = True
        result.keeps.append((position, op)) if kind == "keep" else result.operators.append(op)
    return result


class GradientRegistry:
    gradient_registry_: ClassVar[dict[str, Callable[..., Any]]] = {}

    @classmethod
    def RegisterGradient(cls, op_type: str) -> Callable[[_Rule], _Rule]:
        """Decorates a function from (operator, its outputs' gradients) to (operators, its inputs' gradients).

        A gradient is a name, a GradientSlice or None. An operator's own gradient comes first.
        """

        def register(rule: _Rule) -> _Rule:
            cls.gradient_registry_[op_type] = rule
            return rule

        return register

    @classmethod
    def GetBackwardPass(cls, operators: Iterable[OperatorDef], ys: Results) -> tuple[list[OperatorDef], GradientMap]:
        """The operators to run after these, and where each blob's gradient will be."""
        forward = list(operators)
        backward = backward_pass(forward, ys)
        for position, keep in backward.keeps:
            raise _core.Error(
                f'the gradient needs the version of "{keep.input[0]}" that operator {position} '
                f"({forward[position].type}) overwrites; Net.AddGradientOperators would keep it"
            )
        return backward.operators, backward.gradients

    @classmethod
    def GetGradientForOp(cls, op: OperatorDef, g_output: Sequence[object]) -> tuple[list[OperatorDef], list[Any]]:
        seeds = {name: gradient for name, gradient in zip(op.output, g_output, strict=True) if gradient is not None}
        operators, gradients = cls.GetBackwardPass([op], seeds)
        return operators, [_names(gradients.get(name)) for name in op.input]


class OpSSA(NamedTuple):
    op: OperatorDef
    in_versions: dict[str, int]
    out_versions: dict[str, int]


class IR:
    """Operators with the versions of their blobs. Unlike in get_ssa, a blob's first value is version 0."""

    def __init__(self, operators: Iterable[OperatorDef]) -> None:
        self.frontier: dict[str, int] = {}
        self.ssa: list[OpSSA] = []
        for op in operators:
            read = {name: self.frontier.setdefault(name, 0) for name in op.input}
            written = {name: self.frontier.get(name, -1) + 1 for name in op.output}
            self.frontier.update(written)
            self.ssa.append(OpSSA(op, read, written))

    def GetBackwardPass(self, ys: Results) -> tuple[list[OperatorDef], GradientMap]:
        return GradientRegistry.GetBackwardPass([each.op for each in self.ssa], ys)
