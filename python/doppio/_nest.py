"""Moving arrays that sit anywhere inside lists, tuples, dicts and dataclasses."""

import copy
import dataclasses
import operator
from collections import UserList, deque
from collections.abc import Callable, Iterable, Mapping, MutableMapping
from functools import lru_cache
from typing import Any

import numpy as np

from doppio import _core


@lru_cache(maxsize=256)
def _is_array(kind: type) -> bool:
    return hasattr(kind, "__dlpack__") and not issubclass(kind, np.generic)


def _mapped_items(items: Iterable[Any], change: Callable[[Any], Any]) -> list[Any]:
    return [change(item) if _is_array(item.__class__) else _mapped(item, change) for item in items]


def _mapped(nest: Any, change: Callable[[Any], Any]) -> Any:
    """A nest of the same containers, with each array replaced."""
    kind = type(nest)
    if _is_array(nest.__class__):
        return change(nest)
    if isinstance(nest, tuple):
        items = _mapped_items(nest, change)
        if all(map(operator.is_, items, nest)):
            return nest
        return kind._make(items) if hasattr(kind, "_make") else kind(items)
    if isinstance(nest, list | deque | UserList):
        sequence = copy.copy(nest)
        sequence.clear()
        sequence.extend(_mapped_items(nest, change))
        return sequence
    if isinstance(nest, Mapping):
        values = dict(zip(nest, _mapped_items(nest.values(), change), strict=True))
        if not isinstance(nest, MutableMapping) or not (isinstance(nest, dict) or hasattr(nest, "__copy__")):
            return kind(values) if _holds_arrays(nest.values()) else nest
        mapping = copy.copy(nest)  # keeps what a subclass holds besides its items
        for key, value in values.items():
            mapping[key] = value
        return mapping
    if dataclasses.is_dataclass(kind):
        record = copy.copy(nest)
        for field in dataclasses.fields(nest):
            object.__setattr__(record, field.name, _mapped(getattr(nest, field.name), change))
        return record
    return nest


def _holds_arrays(items: Iterable[Any]) -> bool:
    return bool(arrays_in(list(items)))


def _is_numeric(array: Any) -> bool:
    return not isinstance(array, np.ndarray) or array.dtype.kind in "biufc" or array.dtype.name == "bfloat16"


def arrays_in(nest: object) -> list[Any]:
    arrays: list[Any] = []
    _mapped(nest, lambda array: arrays.append(array) or array)  # type: ignore[func-returns-value]
    return arrays


def move(nest: Any, device: object, dtype: object, non_blocking: bool, always_copy: bool) -> Any:
    if _is_array(nest.__class__):
        return _core.move_arrays([nest], device, dtype, False, non_blocking, always_copy)[0]
    numeric = [array for array in arrays_in(nest) if _is_numeric(array)]
    moved = iter(_core.move_arrays(numeric, device, dtype, True, non_blocking, always_copy))
    return _mapped(nest, lambda array: next(moved) if _is_numeric(array) else array.copy() if always_copy else array)


def to(nest: Any, device: object, dtype: object = None, non_blocking: bool = False) -> Any:
    """Moves an array, or all the arrays of a nest in few transfers.

    Torch tensors give torch tensors, and other arrays give doppio's. Containers keep their types, and other values
    pass through. In a nest, `dtype` converts only the floating arrays. The sources may be changed on return.
    """
    if type(nest) is np.ndarray:
        return _core.asarray(nest, dtype, device)  # the shortest way, for transfers that take microseconds
    return move(nest, device, dtype, non_blocking, False)
