"""The builder of a NetDef."""

from __future__ import annotations

import copy
import difflib
import itertools
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from doppio import _core
from doppio.caffe2 import _immediate, _python_operators, _ssa, caffe2_pb2
from doppio.caffe2._arguments import MakeArgument
from doppio.caffe2._backward import GradientMap, Results, backward_pass
from doppio.caffe2._blobs import Blob, BlobReference, Blobs, GradientSlice, ScopedBlobReference, ScopedName, references
from doppio.caffe2._messages import as_name
from doppio.caffe2._operators import CreateOperator, DeviceOption, IsOperator
from doppio.caffe2._tensors import DataType
from doppio.caffe2.caffe2_pb2 import NetDef, OperatorDef

_FILLS = {"int32": "Int", "int64": "Int64", "bool": "Bool"}


def unique_name(stem: str, used: set[str]) -> str:
    """The stem, or else the stem with a number. It is added to `used`."""
    numbered = (f"{stem}_{number}" for number in itertools.count(1))
    name = next(each for each in itertools.chain([stem], numbered) if each not in used)
    used.add(name)
    return name


def _bodies(op: OperatorDef) -> Iterator[NetDef]:
    return (arg.n for arg in op.arg if arg.HasField("n"))


def _rename_blobs(net: NetDef, renamed: Mapping[str, str], custom: Mapping[str, Callable[..., object]]) -> None:
    for names in (net.external_input, net.external_output, *(each for op in net.op for each in (op.input, op.output))):
        names[:] = [renamed.get(name, name) for name in names]
    for op in net.op:
        if op.type in custom:
            custom[op.type](op, f"{net.name}/" if net.name else "", renamed)
        elif op.type != "Do":  # whose body has names of its own
            for body in _bodies(op):
                _rename_blobs(body, renamed, custom)
            for arg in op.arg if op.type == "RecurrentNetwork" else ():
                arg.strings[:] = [renamed.get(name.decode(), name.decode()).encode() for name in arg.strings]
                if arg.name == "timestep":
                    arg.s = renamed.get(arg.s.decode(), arg.s.decode()).encode()


class Net:
    """Any operator is a method: `net.Relu(inputs, outputs, **arguments)` adds one, and returns its outputs.

    `outputs` may be a count, or left out for one, and the net then names them.
    """

    _net_names_used: ClassVar[set[str]] = set()

    def __init__(self, name_or_proto: str | NetDef, inplace: bool = False) -> None:
        """A name that an earlier net has gets a number."""
        if isinstance(name_or_proto, NetDef):
            self._net = name_or_proto if inplace else copy.deepcopy(name_or_proto)
        else:
            self._net = NetDef(name=name_or_proto)
        self._net.name = unique_name(self._net.name, Net._net_names_used)
        # The external inputs and all outputs. None once the message was handed out, since it may have been edited.
        self._defined: set[str] | None = None
        self._promised: set[str] = set()
        self._last_numbers: dict[str, int] = {}
        self._attributes: defaultdict[str, list[Any]] = defaultdict(list)

    def Name(self) -> str:
        return self._net.name

    def __str__(self) -> str:
        return self._net.name

    def Proto(self) -> NetDef:
        self._defined = None
        return self._net

    # Operators

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        if not IsOperator(op_type):
            similar = difflib.get_close_matches(op_type, _core.operator_names())
            raise AttributeError(
                f"doppio has no operator {op_type}" + (f"; similar: {', '.join(similar)}" * bool(similar))
            )
        return partial(self._add, op_type)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_core.operator_names()]

    def _add(self, op_type: str, inputs: Blobs, outputs: Blobs | int | None = None, **kwargs: Any) -> Any:
        if outputs is None:
            outputs = self.NextName(op_type)
        elif isinstance(outputs, int):
            outputs = [self.NextName(op_type, index) for index in range(outputs)]
        op = CreateOperator(op_type, inputs, outputs, **kwargs)
        self._read_from_outside(op.input)
        self.extend_ops([op])
        results = tuple(BlobReference(name, self) for name in op.output)
        return results[0] if len(results) == 1 else results or None

    def extend_ops(self, new_ops: Iterable[OperatorDef]) -> None:
        added = list(new_ops)
        self._net.op.extend(added)
        self._defined_blobs().update(name for op in added for name in op.output)

    def Const(self, array: object, blob_out: Blob | None = None, dtype: Any = None) -> Any:
        """A fill with these values. Floats become float32."""
        if isinstance(array, bool):
            return self.ConstantFill([], blob_out or 1, dtype=DataType.BOOL, value=array)
        values = np.asarray(array, dtype)
        kind = "String" if values.dtype.kind in "SUO" else _FILLS.get(values.dtype.name, "")
        values = values if kind else values.astype(np.float32)
        return self._add(f"GivenTensor{kind}Fill", [], blob_out or 1, shape=values.shape, values=values)

    def LogInfo(self, *msg_or_blobs: str | BlobReference) -> None:
        for item in msg_or_blobs:
            self.Print(item if isinstance(item, BlobReference) else self.Const(item, self.NextName("log")), [])

    def Python(
        self,
        f: _python_operators.Function,
        grad_f: _python_operators.Function | None = None,
        python_func_type: Callable[[Any], Any] | None = None,
        pass_workspace: bool = False,
        grad_output_indices: Sequence[int] | None = None,
        grad_input_indices: Sequence[int] | None = None,
    ) -> Callable[..., Any]:
        """Gives a method that adds an operator, which calls `f(inputs, outputs)` with lists of TensorCPU.

        `grad_f` gets the inputs, the outputs and the outputs' gradients, and fills the inputs' gradients. The two lists
        of indices narrow these gradients. `python_func_type(f)` gives an object with `forward` and `backward` instead.
        As in Caffe2, an input that is also an output reaches `grad_f` with its new value.
        """
        return partial(
            self._add,
            "Python",
            grad_output_indices=grad_output_indices,
            grad_input_indices=grad_input_indices,
            token=_python_operators.register(f, grad_f, python_func_type, pass_workspace),
        )

    def AddGradientOperators(self, ys: Results, skip: int = 0) -> GradientMap:
        """Appends the backward pass of all but the first `skip` operators, and returns each blob's gradient.

        `ys` lists the results, whose gradients are ones, or maps each to the blob that holds its gradient.
        """
        backward = backward_pass(self._net.op[skip:], ys)
        if backward.keeps:
            # Sorting, unlike copying, leaves valid the operators that the program holds.
            places = [*range(len(self._net.op)), *(skip + position - 0.5 for position, _ in backward.keeps)]
            self.extend_ops(keep for _, keep in backward.keeps)
            held = list(self._net.op)
            place_of = dict(zip(map(id, held), places, strict=True))
            self._net.op.sort(key=lambda op: place_of[id(op)])
        self.extend_ops(backward.operators)
        for op in backward.operators:
            _immediate.run_if_on(op)
        return backward.gradients

    def DeduplicateGradientSlices(self, g: GradientSlice, aggregator: str = "sum") -> GradientSlice:
        if aggregator.lower() not in ("sum", "mean"):
            raise _core.Error(f'the aggregator must be sum or mean, got "{aggregator}"')
        unique, segments = self.Unique([g.indices], 2)
        return GradientSlice(unique, self._add(f"UnsortedSegment{aggregator.title()}", [g.values, segments], 1))

    # Blobs

    def _defined_blobs(self) -> set[str]:
        if self._defined is None:
            self._defined = {name for op in self._net.op for name in op.output}.union(self._net.external_input)
        return self._defined

    def _read_from_outside(self, names: Iterable[str]) -> None:
        defined = self._defined_blobs()
        for name in names:
            if name not in defined:
                self._net.external_input.append(name)
                defined.add(name)

    def BlobIsDefined(self, blob: Blob) -> bool:
        return as_name(blob) in self._defined_blobs()

    def UsesBlob(self, blob: Blob) -> bool:
        return self.is_external_input(blob) or any(as_name(blob) in op.input for op in self._net.op)

    def UsedBlobNames(self) -> set[str]:
        return self._defined_blobs().union(self._net.external_output, *(op.input for op in self._net.op))

    def GetBlobRef(self, blob_name: Blob) -> BlobReference:
        if not self.BlobIsDefined(blob_name):
            raise KeyError(f'net "{self}" has no blob "{blob_name!s}"')
        return BlobReference(blob_name, self)

    def _first_free(self, spell: Callable[[int], str], is_taken: Callable[[str], bool]) -> str:
        """The search of a series of names goes on where it last ended."""
        series = ScopedName(spell(0))
        numbers = itertools.count(self._last_numbers.get(series, 0))
        self._last_numbers[series] = next(number for number in numbers if not is_taken(spell(number)))
        return spell(self._last_numbers[series])

    def _promise(self, spell: Callable[[int], str]) -> str:
        name = self._first_free(spell, lambda each: each in self._promised or self.BlobIsDefined(each))
        self._promised.add(name)
        return name

    def NextName(self, prefix: str | None = None, output_id: int | None = None) -> str:
        """A name that the net does not have in the current scope."""
        if not prefix:
            return self._promise(lambda number: f"{self}_blob_{number}")
        suffix = "" if output_id is None else f":{output_id}"
        return self._first_free(
            lambda number: f"{self}/{prefix}{f'_{number + 1}' * (number > 0)}{suffix}",
            lambda name: self.BlobIsDefined(ScopedName(name)),
        )

    def NextBlob(self, prefix: Blob = "unnamed") -> BlobReference:
        """A blob that the net neither has nor has given out."""
        stem = as_name(prefix)
        return BlobReference(self._promise(lambda number: f"{stem}_auto_{number - 1}" if number else stem))

    def NextScopedBlob(self, prefix: Blob = "unnamed") -> BlobReference:
        return self.NextBlob(ScopedName(prefix))

    @property
    def external_inputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._net.external_input]

    @property
    def external_outputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._net.external_output]

    def is_external_input(self, blob: Blob) -> bool:
        return self.BlobIsDefined(blob) and as_name(blob) in self._net.external_input

    def AddExternalInput(self, *inputs: Blob) -> Any:
        """Returns a reference, or for several a list. No scope applies."""
        names = [as_name(blob) for blob in inputs]
        for name, count in Counter(names).items():
            if self.is_external_input(name) or count > 1:
                raise _core.Error(f'net "{self}" already has the input "{name}"')
        self._net.external_input.extend(names)
        self._defined_blobs().update(names)
        added = [BlobReference(name, self) for name in names]
        return added[0] if len(added) == 1 else added

    def AddExternalOutput(self, *outputs: Blob) -> None:
        for blob in outputs:
            if not self.BlobIsDefined(blob):
                raise _core.Error(f'net "{self}" has no blob "{blob!s}" to give as an output')
        self._net.external_output.extend(map(as_name, outputs))

    AddExternalInputs = AddExternalInput
    AddExternalOutputs = AddExternalOutput

    def AddScopedExternalInputs(self, *inputs: Blob) -> list[BlobReference]:
        return references(self.AddExternalInput(*map(ScopedBlobReference, inputs)))

    def AddScopedExternalOutputs(self, *outputs: Blob) -> None:
        self.AddExternalOutput(*map(ScopedBlobReference, outputs))

    # The whole net

    def AddArgument(self, arg_name: str, arg_value: object) -> None:
        self._net.arg.append(MakeArgument(arg_name, arg_value))

    def add_attribute(self, name: str, obj: object) -> None:
        self._attributes[name].append(obj)

    def get_attributes(self, name: str) -> list[Any]:
        return self._attributes.get(name, [])

    def set_rand_seed(self, seed: int = 100, sequence_seed: bool = True, seed_on_op_def: bool = False) -> None:
        """Seeds every operator: from its position, or its definition, or all alike."""
        if sequence_seed and seed_on_op_def:
            raise _core.Error("choose one of sequence_seed and seed_on_op_def")
        for position, op in enumerate(self._net.op):
            own = zlib.crc32(op.SerializeToString(), seed) if seed_on_op_def else seed + position * sequence_seed
            op.device_option.random_seed = own

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        """For the operators that name no device themselves."""
        self._net.device_option.CopyFrom(DeviceOption(caffe2_pb2.CUDA, gpu_id))
        for op in self._net.op if use_cudnn else ():
            op.engine = "CUDNN"

    def AppendNet(self, net: Net, device_option: caffe2_pb2.DeviceOption | None = None) -> Self:
        first = len(self._net.op)
        self._read_from_outside(net._net.external_input)
        self._net.external_output.extend(
            [name for name in net._net.external_output if name not in self._net.external_output]
        )
        self.extend_ops(net._net.op)
        if device_option is not None:
            for op in self._net.op[first:]:
                op.device_option.CopyFrom(device_option)
        return self

    def Clone(
        self,
        name: str,
        blob_remap: Mapping[Any, Any] | None = None,
        op_id_mask: Iterable[int] | None = None,
        remap_funcs: Mapping[str, Callable[..., object]] | None = None,
        keep_schema: bool = True,
        update_external_list: bool = False,
    ) -> Net:
        """A copy with blobs renamed, and with only the operators at `op_id_mask`.

        `remap_funcs` has, by type, functions of (operator, prefix, blob_remap) that rename blobs in its arguments.
        """
        proto = copy.deepcopy(self._net)
        proto.name = name
        if op_id_mask is not None:
            del proto.op[:]
            proto.op.extend(self._net.op[position] for position in op_id_mask)
        _rename_blobs(proto, {as_name(old): as_name(new) for old, new in (blob_remap or {}).items()}, remap_funcs or {})
        if update_external_list:
            ssa, _ = _ssa.get_ssa(proto)
            read = dict.fromkeys(value for inputs, _ in ssa for value in inputs)
            proto.external_input[:] = [blob for blob, version in read if version == 0]
            consumed = {blob for blob, version in read if version > 0}
            proto.external_output[:] = {blob: 0 for op in proto.op for blob in op.output if blob not in consumed}
        clone = Net(proto, inplace=True)
        clone._attributes.update({key: list(values) for key, values in self._attributes.items()})
        return clone

    def ClonePartial(
        self,
        name: str,
        inputs: Mapping[Any, Any] | Sequence[Any],
        outputs: Sequence[Blob],
        remap_funcs: Mapping[str, Callable[..., object]] | None = None,
    ) -> tuple[Net, list[BlobReference]]:
        """The part that computes `outputs` from `inputs`, with `name/` before its own blobs, and its outputs.

        A mapping, or a list of pairs, renames the inputs.
        """
        pairs = (
            inputs.items() if isinstance(inputs, Mapping) else (x if isinstance(x, tuple) else (x, x) for x in inputs)
        )
        given = {as_name(old): as_name(new) for old, new in pairs}
        results = [str(self.GetBlobRef(blob)) for blob in outputs]
        ssa, versions = _ssa.get_ssa(self._net, dict.fromkeys(given, 0))
        kept = _ssa.get_op_ids_in_path(ssa, versions, given, results)
        if set(kept).intersection(_ssa.get_op_ids_in_path(ssa, versions, [], given)):
            raise _core.Error("an operator that the outputs need also leads to one of the inputs")
        outside = sorted(_ssa.get_undefined_blobs([ssa[position] for position in kept]).difference(given))
        renamed = {blob: f"{name}/{blob}" if name and blob not in outside else blob for blob in versions} | given
        clone = self.Clone(name, renamed, kept, remap_funcs)
        clone.Proto().external_input[:] = [*given.values(), *outside]
        clone.Proto().external_output[:] = [renamed[blob] for blob in results]
        return clone, clone.external_outputs
