"""The global workspace. Nets, operators and device options are serialized bytes, or protobuf messages."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from doppio import _core
from doppio.caffe2._messages import serialized

_workspace = _core.Workspace("")


def _name(name: object) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)


def _net_name(net: Any) -> str:
    """RunNet takes a name, or the net itself."""
    if isinstance(net, str) or (isinstance(net, bytes) and not net.startswith(b"\n")):
        return _name(net)
    return _core.net_name(serialized(net))


def ResetWorkspace(root_folder: str | os.PathLike[str] = "") -> bool:
    """Drops all blobs and nets. Checkpoints with relative names then count from `root_folder`, which is made."""
    global _workspace
    Path(root_folder).mkdir(parents=True, exist_ok=True)
    _workspace = _core.Workspace(root_folder)
    return True


def FeedBlob(name: object, arr: object, device_option: object = None) -> bool:
    """Stores a copy of an array, on the host unless `device_option` names a GPU."""
    _workspace.feed(_name(name), arr, b"" if device_option is None else serialized(device_option))
    return True


def FetchBlob(name: object) -> Any:
    """A copy of a blob, as a NumPy array. Strings are an object array of bytes."""
    return _workspace.fetch(_name(name))


def FetchBlobs(names: Iterable[object]) -> list[Any]:
    return [FetchBlob(name) for name in names]


def HasBlob(name: object) -> bool:
    return _workspace.has(_name(name))


def Blobs() -> list[str]:
    return _workspace.names()


def RunOperatorOnce(operator: object) -> bool:
    _workspace.run_operator_once(serialized(operator))
    return True


def RunNetOnce(net: object) -> bool:
    _workspace.run_net_once(serialized(net))
    return True


def CreateNet(net: object, overwrite: bool = False, input_blobs: Iterable[object] | None = None) -> bool:
    """Builds a net for RunNet. The blobs that it reads must exist, or be listed in `input_blobs`."""
    for name in input_blobs or ():
        _workspace.create_blob(_name(name))
    _workspace.create_net(serialized(net), overwrite)
    return True


def RunNet(name: object, num_iter: int = 1) -> bool:
    _workspace.run_net(_net_name(name), num_iter)
    return True


def RunPlan(plan: object) -> bool:
    _workspace.run_plan(serialized(plan))
    return True
