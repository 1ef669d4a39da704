"""The name prefix and the device that new operators get. Each thread has its own."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from doppio import _core

if TYPE_CHECKING:
    from doppio.caffe2.caffe2_pb2 import DeviceOption

_NAMESCOPE_SEPARATOR = "/"


class _Scopes(threading.local):
    name = ""
    device: DeviceOption | None = None


_current = _Scopes()


@contextmanager
def _replacing(field: str, value: object) -> Iterator[None]:
    outer = getattr(_current, field)
    setattr(_current, field, value)
    try:
        yield
    finally:
        setattr(_current, field, outer)


def CurrentNameScope() -> str:
    return _current.name


def CurrentDeviceScope() -> DeviceOption | None:
    return _current.device


@contextmanager
def NameScope(prefix: str | None, reset: bool = False) -> Iterator[None]:
    """Blobs named by strings get `prefix/` in front, after the outer prefixes unless `reset`."""
    if not isinstance(prefix, str | None):
        raise _core.Error(f"a name scope must be a string, got {type(prefix).__name__}")
    with _replacing("name", ("" if reset else _current.name) + (prefix + _NAMESCOPE_SEPARATOR if prefix else "")):
        yield


@contextmanager
def DeviceScope(scope: DeviceOption | None, node_name: str | None = None) -> Iterator[None]:
    """Operators and fed blobs go to this device. The outer scope's node name and extra info carry on."""
    from doppio.caffe2.caffe2_pb2 import DeviceOption  # `workspace` must load without protobuf

    option = DeviceOption()
    if isinstance(scope, DeviceOption):
        option.CopyFrom(scope)
    elif scope or not node_name:
        raise _core.Error(f"a device scope needs a DeviceOption or a node name, got {scope!r}")
    if node_name:
        option.node_name = node_name
    if outer := _current.device:
        if outer.HasField("node_name") and not option.HasField("node_name"):
            option.node_name = outer.node_name
        option.extra_info.extend(outer.extra_info)
    option.extra_info.sort()
    with _replacing("device", option):
        yield


def EmptyNameScope() -> AbstractContextManager[None]:
    return _replacing("name", "")


def EmptyDeviceScope() -> AbstractContextManager[None]:
    return _replacing("device", None)
