"""The current workspace. Nets, operators and device options are builders, protobuf messages or serialized bytes.

It needs the protobuf package only where it is handed messages, and for Predictor.
"""

import os
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from doppio import _core
from doppio.caffe2 import _import_c_extension, scope
from doppio.caffe2._gpus import GetCUDAVersion as GetCUDAVersion
from doppio.caffe2._gpus import GetCuDNNVersion as GetCuDNNVersion
from doppio.caffe2._gpus import GetDeviceProperties as GetDeviceProperties
from doppio.caffe2._gpus import GetGpuPeerAccessPattern as GetGpuPeerAccessPattern
from doppio.caffe2._immediate import FeedImmediate as FeedImmediate
from doppio.caffe2._immediate import FetchImmediate as FetchImmediate
from doppio.caffe2._immediate import ImmediateBlobs as ImmediateBlobs
from doppio.caffe2._immediate import IsImmediate as IsImmediate
from doppio.caffe2._immediate import StartImmediate as StartImmediate
from doppio.caffe2._immediate import StopImmediate as StopImmediate
from doppio.caffe2._import_c_extension import Workspace as Workspace
from doppio.caffe2._messages import as_name, serialized
from doppio.caffe2._predictor import Predictor as Predictor
from doppio.caffe2._tensors import data_type_of

C = _import_c_extension
has_gpu_support = has_cuda_support = C.has_gpu_support
has_hip_support = False
GpuDeviceType = 1  # caffe2_pb2.CUDA
NumGpuDevices = NumCudaDevices = _core.gpu_count
RegisteredOperators = _core.operator_names
GetNameScope = scope.CurrentNameScope
StringifyProto = serialized
StringifyBlobName = as_name
BenchmarkNet = C.benchmark_net

_LOGGING_FLAGS = ("logtostderr", "minloglevel", "v")

_workspaces = {"default": Workspace.current}
_current_name = "default"


def GlobalInit(args: Sequence[str]) -> None:
    """Takes a command line. Caffe2's flags for logging and memory change no result, and are ignored."""
    words = list(args[1:])
    for word, following in zip(words, [*words[1:], ""], strict=False):
        flag, equals, value = word.removeprefix("--").partition("=")
        value = value if equals else following
        if not word.startswith("--"):
            continue
        if flag == "precision":
            SetPrecision(value)
        elif flag == "caffe2_omp_num_threads" and int(value) > 0:
            _core.set_num_threads(int(value))
        elif not flag.startswith("caffe2_") and flag not in _LOGGING_FLAGS:
            warnings.warn(f"GlobalInit does not know --{flag}", stacklevel=2)


def SetPrecision(precision: str) -> None:
    """ "fp32", the default, or "tf32": for the GPU products of nets that are built from now on, in any workspace."""
    Workspace.set_precision(precision)


# Workspaces


def Workspaces() -> list[str]:
    return sorted(_workspaces)


def CurrentWorkspace() -> str:
    return _current_name


def SwitchWorkspace(name: str, create_if_missing: bool = False) -> None:
    global _current_name
    if name not in _workspaces:
        if not create_if_missing:
            raise _core.Error(f'there is no workspace "{name}"; pass create_if_missing=True to make it')
        _workspaces[name] = Workspace()
    Workspace.current, _current_name = _workspaces[name], name


@contextmanager
def WorkspaceGuard(workspace_name: str) -> Iterator[None]:
    outer = _current_name
    SwitchWorkspace(workspace_name, create_if_missing=True)
    try:
        yield
    finally:
        SwitchWorkspace(outer)


def RootFolder() -> str:
    return Workspace.current.root_folder


def ResetWorkspace(root_folder: str | os.PathLike[str] | None = None) -> bool:
    """Drops all blobs and nets. Checkpoints with relative names count from the root folder, which is made."""
    if root_folder is not None:
        Path(root_folder).mkdir(parents=True, exist_ok=True)
    fresh = Workspace(root_folder=RootFolder() if root_folder is None else root_folder)
    Workspace.current = _workspaces[_current_name] = fresh
    return True


# Blobs


def FeedBlob(name: object, arr: object, device_option: object = None) -> bool:
    """Stores a copy of an array, on the host unless `device_option` or the device scope names a GPU."""
    if type(arr) is not np.ndarray:
        return Workspace.current.feed_blob(name, arr, device_option)
    option = device_option or scope._current.device
    Workspace.current.handle.feed(
        name if type(name) is str else as_name(name), arr, serialized(option) if option else b""
    )
    return True


def FetchBlob(name: object) -> Any:
    """A copy of a blob, as a NumPy array. Strings are an object array of bytes."""
    return Workspace.current.handle.fetch(name if type(name) is str else as_name(name))


def FetchBlobs(names: Iterable[object]) -> list[Any]:
    return [FetchBlob(name) for name in names]


def _blob(name: object) -> _import_c_extension.Blob:
    return _import_c_extension.Blob(Workspace.current.handle, as_name(name))


def FetchTorch(name: object) -> Any:
    return _blob(name).to_torch()


def HasBlob(name: object) -> bool:
    return Workspace.current.handle.has(as_name(name))


def Blobs() -> list[str]:
    return Workspace.current.handle.names()


def CreateBlob(name: object) -> bool:
    Workspace.current.create_blob(name)
    return True


def ResetBlob(name: object) -> None:
    Workspace.current.handle.clear(as_name(name))


def SerializeBlob(name: object) -> bytes:
    return _blob(name).serialize(name)


def DeserializeBlob(name: object, message: bytes) -> None:
    _blob(name).deserialize(message)


def GetBlobSizeBytes(name: object) -> int:
    """Of its elements. Strings count by their lengths."""
    tensor = _blob(name)._tensor()
    return sum(map(len, tensor.numpy().flat)) if tensor.dtype == "string" else tensor.nbytes


class _BlobsByName:
    def __getitem__(self, name: object) -> Any:
        return FetchBlob(name)

    def __setitem__(self, name: object, value: object) -> None:
        FeedBlob(name, value)

    def __contains__(self, name: object) -> bool:
        return HasBlob(name)

    def __iter__(self) -> Iterator[str]:
        return iter(Blobs())

    def __len__(self) -> int:
        return len(Blobs())


blobs = _BlobsByName()


# Nets and plans


def GetNetName(net: Any) -> str:
    """From a name, or the net in any form."""
    if isinstance(net, bytes):
        return _core.net_name(net) if net.startswith(b"\n") else net.decode()
    if isinstance(net, str):
        return net
    if hasattr(type(net), "Name"):
        return str(net.Name())
    return net.name if type(net).__name__ == "NetDef" else _core.net_name(serialized(net))


def Nets() -> list[str]:
    return Workspace.current.handle.net_names()


def RunOperatorOnce(operator: object) -> bool:
    Workspace.current.handle.run_operator_once(serialized(operator))
    return True


def RunOperatorsOnce(operators: Iterable[object]) -> bool:
    return all(map(RunOperatorOnce, operators))


def RunNetOnce(net: object) -> bool:
    Workspace.current.handle.run_net_once(serialized(net))
    return True


def CreateNet(net: object, overwrite: bool = False, input_blobs: Iterable[object] | None = None) -> bool:
    """Builds a net for RunNet. The blobs that it reads must exist, or be listed in `input_blobs`."""
    for name in input_blobs or ():
        CreateBlob(name)
    Workspace.current.create_net(net, overwrite)
    return True


def RunNet(name: object, num_iter: int = 1, allow_fail: bool = False) -> bool:
    """With `allow_fail` an error is a warning, and the result is False."""
    try:
        Workspace.current.handle.run_net(name if type(name) is str else GetNetName(name), num_iter)
    except _core.Error as error:
        if not allow_fail:
            raise
        warnings.warn(str(error), stacklevel=2)
        return False
    return True


def _serialized_plan(plan_or_step: Any) -> bytes:
    if type(plan_or_step).__name__ == "ExecutionStep":
        from doppio.caffe2._plans import Plan  # which imports protobuf

        return serialized(Plan(plan_or_step))
    return serialized(plan_or_step)


def RunPlan(plan_or_step: object) -> bool:
    Workspace.current.handle.run_plan(_serialized_plan(plan_or_step))
    return True


class RunPlanInBackground:
    """Starts the plan on a thread, which prints any error."""

    def __init__(self, plan_or_step: object) -> None:
        self._succeeded = False
        self._thread = threading.Thread(target=self._run, args=(Workspace.current, _serialized_plan(plan_or_step)))
        self._thread.start()

    def _run(self, workspace: Workspace, plan: bytes) -> None:
        workspace.handle.run_plan(plan)
        self._succeeded = True

    def is_done(self) -> bool:
        return not self._thread.is_alive()

    def is_succeeded(self) -> bool:
        return self._succeeded


def InferShapesAndTypes(
    nets: Iterable[object],
    blob_dimensions: Mapping[Any, Sequence[int]] | None = None,
    nets_proto: bool = False,
    blob_types: Mapping[Any, int] | None = None,
) -> tuple[dict[str, list[int]], dict[str, int]]:
    """The shape and DataType of each blob that follows from the given shapes, or else from the workspace's blobs.

    An operator that refuses its inputs gives a warning, and its outputs are left out.
    """
    known: dict[str, object]
    if blob_dimensions is None:
        known = {name: tensor for name in Blobs() if (tensor := Workspace.current.handle.tensor(name)) is not None}
    else:
        dtypes = {as_name(name): _core.dtype_of_number(number) for name, number in (blob_types or {}).items()}
        known = {as_name(name): (shape, dtypes.get(as_name(name))) for name, shape in blob_dimensions.items()}
    types, errors = _core.infer_types([serialized(net) for net in nets], known)
    for error in errors:
        warnings.warn(error, stacklevel=2)
    return (
        {name: list(shape) for name, (shape, _) in types.items()},
        {name: data_type_of(dtype) for name, (_, dtype) in types.items()},
    )
