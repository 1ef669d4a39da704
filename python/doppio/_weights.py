"""Reads the `weights` of `load`. A pickle may be a stranger's, so it gets to call nothing of NumPy's."""

import io
import os
import pickle
import pickletools
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from doppio import _core


class _Call:
    """Stands for a callable of the pickle, and only records what it is given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Dtype(_Call):
    def build(self) -> np.dtype[Any]:
        return np.dtype("".join([self.state[1], self.arguments[0]]))


class _Text(_Call):
    """Bytes, as Python 3 spells them in protocol 2."""


class _Scalar(_Call):
    def parts(self) -> tuple[Any, Any, Any, Any]:
        dtype, data = self.arguments
        return data, dtype, (), "C"


class _Array(_Call):
    def parts(self) -> tuple[Any, Any, Any, Any]:
        _, shape, dtype, is_fortran, data = self.state
        return data, dtype, shape, "F" if is_fortran else "C"


class _Buffer(_Call):
    def parts(self) -> tuple[Any, Any, Any, Any]:
        data, dtype, shape, order = self.arguments
        return data, dtype, shape, order


_STAND_INS: dict[tuple[str, str], type] = {
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): _Text,
    ("__builtin__", "bytes"): _Text,
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): _Call,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): _Scalar,
    ("numpy.core.numeric", "_frombuffer"): _Buffer,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        if found := _STAND_INS.get((module.replace("._core.", ".core."), name)):
            return found
        raise ValueError(f"it refers to {module}.{name}, and only arrays and plain containers are read")


def _array_of(data: Any, dtype: _Dtype, shape: Any, order: Any) -> np.ndarray[Any, Any]:
    if isinstance(data, _Text):
        data = data.arguments[0] if data.arguments else ""
    array = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype.build())
    return array.astype(array.dtype.newbyteorder("="), copy=False).reshape(shape, order=order)


def _unpickle(contents: bytes) -> dict[str, object]:
    # The unpickler allocates what lengths and indices claim. This pass checks them against the file first.
    for opcode, argument, _ in pickletools.genops(contents):
        if opcode.name.endswith("PUT") and argument is not None and argument > len(contents):
            raise ValueError("it is damaged")
    root = _Unpickler(io.BytesIO(contents), encoding="latin1").load()
    if not isinstance(root, dict):
        raise ValueError("it holds no dict")
    parts = {
        name: value.parts()
        for name, value in root.get("blobs", root).items()
        if isinstance(value, _Array | _Buffer | _Scalar)
    }
    return {name: _array_of(*found) for name, found in parts.items() if found[1].build().kind in "biuf"}


def read_weights(weights: Mapping[str, object] | str | os.PathLike[str]) -> Mapping[str, object]:
    if isinstance(weights, Mapping):
        return weights
    path = Path(weights)
    if path.suffix.lower() not in (".pkl", ".pickle"):
        return _core.load_tensors(path)
    try:
        return _unpickle(path.read_bytes())
    except (OSError, pickle.UnpicklingError, ValueError, TypeError, AttributeError, LookupError, SyntaxError) as error:
        raise _core.Error(f"{path}: cannot read weights from it: {error}") from error
