"""Names of blobs, and how scopes apply to them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from doppio import _core
from doppio.caffe2 import scope
from doppio.caffe2._messages import as_name

if TYPE_CHECKING:
    from doppio.caffe2._net import Net


class BlobReference:
    """A blob's full name, which no scope changes. `blob.Relu()` is `net.Relu([blob])` on the net that it is from."""

    def __init__(self, name: object, net: Net | None = None) -> None:
        self._name = as_name(name)
        self._from_net = net
        self.meta: dict[str, Any] = {}

    def __hash__(self) -> int:
        return hash(self._name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | bytes | BlobReference) and self._name == as_name(other)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f'BlobReference("{self._name}")'

    def __add__(self, suffix: str) -> BlobReference:
        return BlobReference(self._name + _checked_affix(suffix), self._from_net)

    def __radd__(self, prefix: str) -> BlobReference:
        return BlobReference(_checked_affix(prefix) + self._name, self._from_net)

    def Net(self) -> Net | None:
        return self._from_net

    def GetNameScope(self) -> str:
        return "".join(self._name.rpartition(scope._NAMESCOPE_SEPARATOR)[:2])

    def GetUnscopedName(self) -> str:
        return self._name.rpartition(scope._NAMESCOPE_SEPARATOR)[2]

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        if self._from_net is None:
            raise AttributeError(f'"{self}" belongs to no net, so it cannot add {op_type}; call the net instead')
        add = self._from_net.__getattr__(op_type)

        def add_with_self(inputs: Blobs | None = None, *args: Any, **kwargs: Any) -> Any:
            return add([self, *references(inputs or [])], *args, **kwargs)

        return add_with_self


Blob: TypeAlias = str | bytes | BlobReference
Blobs: TypeAlias = Blob | Sequence[Blob]


class GradientSlice(NamedTuple):
    """A sparse gradient: `values` belongs to the rows that `indices` names."""

    indices: Any
    values: Any


def _checked_affix(affix: object) -> str:
    if not isinstance(affix, str):
        raise _core.Error(f"only a string can be joined to a blob's name, got {type(affix).__name__}")
    return affix


def ScopedName(name: Any) -> Any:
    return scope.CurrentNameScope() + (name.decode() if isinstance(name, bytes) else name)


def ScopedBlobReference(name: Blob, net: Net | None = None) -> BlobReference:
    return BlobReference(ScopedName(name), net)


def references(blobs: Blobs) -> list[BlobReference]:
    """Strings get the current name scope."""
    return [_reference(blob) for blob in (blobs if isinstance(blobs, list | tuple) else [blobs])]


def _reference(blob: object) -> BlobReference:
    if isinstance(blob, BlobReference):
        return blob
    if isinstance(blob, str | bytes):
        return ScopedBlobReference(blob)
    raise TypeError(f"a blob must be a string or a BlobReference, got {type(blob).__name__}")


def output_to_list(op_output: BlobReference | Sequence[BlobReference]) -> list[BlobReference]:
    return [op_output] if isinstance(op_output, BlobReference) else list(op_output)
