"""Immediate mode, in which each operator also runs as it is created, in a workspace of its own."""

import tempfile
from typing import Any

from doppio import _core
from doppio.caffe2._import_c_extension import Workspace

_session: tuple[Workspace, tempfile.TemporaryDirectory[str]] | None = None


def _workspace() -> Workspace:
    if _session is None:
        raise _core.Error("immediate mode is off; call StartImmediate first")
    return _session[0]


def IsImmediate() -> bool:
    return _session is not None


def StartImmediate(i_know: bool = False) -> None:
    global _session
    StopImmediate()
    folder = tempfile.TemporaryDirectory()
    _session = Workspace(root_folder=folder.name), folder


def StopImmediate() -> None:
    global _session
    if _session:
        _session[1].cleanup()
    _session = None


def ImmediateBlobs() -> list[str]:
    return list(_workspace().blobs)


def FeedImmediate(name: object, arr: object, device_option: object = None) -> bool:
    return _workspace().feed_blob(name, arr, device_option)


def FetchImmediate(name: object) -> Any:
    return _workspace().fetch_blob(name)


def run_if_on(operator: object) -> None:
    if _session:
        _workspace().run(operator)
