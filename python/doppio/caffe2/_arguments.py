"""Between Python's values and an operator's arguments."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from google.protobuf.message import Message

from doppio import _core
from doppio.caffe2.caffe2_pb2 import Argument, NetDef


def _plain(value: Any) -> Any:
    """A number, bytes or a NetDef, where the value is one of these under another type."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, str):
        return value.encode()
    return value.SerializeToString() if isinstance(value, Message) and not isinstance(value, NetDef) else value


def MakeArgument(key: str, value: Any) -> Argument:
    if isinstance(value, np.ndarray):
        value = value.ravel().tolist()
        if value and isinstance(value[0], float):  # weights, too many to look at one by one
            return Argument(name=key, floats=value)
    value = _plain(value)
    for field, kind in (("f", float), ("i", int), ("s", bytes), ("n", NetDef)):
        if isinstance(value, kind):
            return Argument(name=key, **{field: value})
    if not isinstance(value, Iterable):
        raise _core.Error(f'argument "{key}" cannot be a {type(value).__name__}')
    items = [_plain(item) for item in value]
    for field, kinds in (("ints", int), ("floats", (int, float)), ("strings", bytes), ("nets", NetDef)):
        if all(isinstance(item, kinds) for item in items):
            return Argument(name=key, **{field: items})
    names = sorted({type(item).__name__ for item in items})
    raise _core.Error(f'argument "{key}" cannot be a list of {" and ".join(names)}')


def ArgsToDict(args: Iterable[Argument]) -> dict[str, Any]:
    return {
        arg.name: next((value for field, value in arg.ListFields() if field.name != "name"), None)
        for arg in args
        if arg.HasField("name")
    }
