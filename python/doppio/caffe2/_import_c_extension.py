"""`workspace.C`: workspaces, blobs and tensors as objects. Like `workspace`, it needs no protobuf package."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from doppio import _core
from doppio.caffe2 import scope
from doppio.caffe2._databases import DB as DB
from doppio.caffe2._databases import Mode as Mode
from doppio.caffe2._databases import create_db as create_db
from doppio.caffe2._databases import registered_dbs as registered_dbs
from doppio.caffe2._gpus import wait_for_gpus
from doppio.caffe2._messages import as_name, serialized
from doppio.caffe2._tensors import Caffe2TensorToNumpyArray, DataType

has_gpu_support = has_cuda_support = _core.has_gpu()
has_hip_support = use_mkldnn = is_asan = False
num_cuda_devices = _core.gpu_count


class TensorCPU:
    """A host tensor. `data` is its memory, as an array."""

    def __init__(self, array: NDArray[Any]) -> None:
        self._array = array

    @property
    def data(self) -> NDArray[Any]:
        return self._array

    def _replace(self, array: NDArray[Any]) -> None:
        self._array = array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape

    def fetch(self) -> NDArray[Any]:
        return self.data.copy()

    def feed(self, array: object) -> None:
        self._replace(np.array(array))

    def init(self, dims: Sequence[int], caffe_type: int) -> None:
        """Zeros of that shape and DataType."""
        if caffe_type == DataType.STRING:
            raise _core.Error("a tensor of strings must be fed")
        self._replace(np.zeros(dims, _core.dtype_of_number(caffe_type)))

    def reshape(self, dims: Sequence[int]) -> None:
        """The values stay only if their number does."""
        keeps = np.prod(dims) == self.data.size
        self._replace(self.data.reshape(dims) if keeps else np.zeros(dims, self.data.dtype))


class _BlobTensor(TensorCPU):
    def __init__(self, blob: Blob) -> None:
        self._blob = blob

    @property
    def data(self) -> NDArray[Any]:
        tensor = self._blob._tensor()
        if tensor.device != "cpu":
            raise _core.Error(f"the blob is on {tensor.device}; fetch it instead")
        return tensor.numpy()

    def _replace(self, array: NDArray[Any]) -> None:
        self._blob.feed(array)


class Blob:
    def __init__(self, handle: _core.Workspace, name: str) -> None:
        self._handle, self._name = handle, name

    def _tensor(self) -> _core.Tensor:
        tensor = self._handle.tensor(self._name)
        if tensor is None:
            raise _core.Error(f'"{self._name}" holds no tensor')
        return tensor

    def feed(self, arg: Any, device_option: object = None) -> bool:
        value = Caffe2TensorToNumpyArray(arg) if type(arg).__name__ == "TensorProto" else arg
        self._handle.feed(self._name, value, b"" if device_option is None else serialized(device_option))
        return True

    def fetch(self) -> Any:
        return self._handle.fetch(self._name)

    def is_tensor(self) -> bool:
        return self._handle.tensor(self._name) is not None

    def tensor(self) -> TensorCPU:
        return _BlobTensor(self)

    as_tensor = tensor

    def to_torch(self) -> Any:
        """Shares the blob's present memory, which nets then leave alone."""
        import torch

        return torch.from_dlpack(self._tensor())

    def serialize(self, name: object) -> bytes:
        return self._handle.serialize(self._name, as_name(name))

    def deserialize(self, message: bytes) -> None:
        self._handle.deserialize(self._name, message)


class _Running(threading.local):
    workspace: Workspace | None = None


_running = _Running()


def running_workspace() -> Workspace:
    return _running.workspace or Workspace.current


class Net:
    def __init__(self, workspace: Workspace, name: str) -> None:
        self._workspace, self._name = workspace, name

    def run(self) -> None:
        with self._workspace._running() as handle:
            handle.run_net(self._name, 1)


class Workspace:
    """With a parent it also sees, and writes, the parent's blobs."""

    current: ClassVar[Workspace]
    _precision: ClassVar[str] = "fp32"
    _alive: ClassVar[weakref.WeakSet[Workspace]] = weakref.WeakSet()

    def __init__(self, parent: Workspace | None = None, *, root_folder: str | os.PathLike[str] = ".") -> None:
        self.root_folder: str = parent.root_folder if parent else os.fspath(root_folder)
        self.handle: _core.Workspace = _core.Workspace(
            parent.handle if parent else "" if root_folder == "." else root_folder
        )
        self.handle.set_precision(self._precision)
        self._alive.add(self)

    @classmethod
    def set_precision(cls, precision: str) -> None:
        for workspace in [cls.current, *cls._alive]:
            workspace.handle.set_precision(precision)
        cls._precision = precision

    @contextmanager
    def _running(self) -> Iterator[_core.Workspace]:
        outer, _running.workspace = _running.workspace, self
        try:
            yield self.handle
        finally:
            _running.workspace = outer

    @property
    def blobs(self) -> dict[Any, Blob]:
        return {name: Blob(self.handle, name) for name in self.handle.names()}

    @property
    def nets(self) -> dict[str, Net]:
        return {name: Net(self, name) for name in self.handle.net_names()}

    def create_blob(self, name: object) -> Blob:
        self.handle.create_blob(as_name(name))
        return Blob(self.handle, as_name(name))

    def feed_blob(self, name: object, arr: object, device_option: object = None) -> bool:
        return Blob(self.handle, as_name(name)).feed(arr, device_option or scope.CurrentDeviceScope())

    def fetch_blob(self, name: object) -> Any:
        return self.handle.fetch(as_name(name))

    def remove_blob(self, name: object) -> None:
        self.handle.erase(as_name(name))

    def create_net(self, net: object, overwrite: bool = False) -> Net:
        return Net(self, self.handle.create_net(serialized(net), overwrite))

    def run(self, obj: Any) -> None:
        """Runs an operator, a net or a plan once."""
        message = obj.Proto() if hasattr(type(obj), "Proto") else obj
        with self._running() as handle:
            runs = {"OperatorDef": handle.run_operator_once, "NetDef": handle.run_net_once, "PlanDef": handle.run_plan}
            if type(message).__name__ not in runs:
                raise _core.Error(f"a workspace runs an operator, a net or a plan, got {type(obj).__name__}")
            runs[type(message).__name__](serialized(message))


Workspace.current = Workspace()


def benchmark_net(name: object, warmup_runs: int, main_runs: int, run_individual: bool) -> list[float]:
    """Prints and returns the milliseconds of a created net's run, and then with `run_individual` each operator's."""
    if main_runs < 1:
        raise _core.Error(f"main_runs must be at least 1, got {main_runs}")
    handle, net = Workspace.current.handle, as_name(name)
    handle.run_net(net, warmup_runs)
    wait_for_gpus()
    start = time.perf_counter()
    handle.run_net(net, main_runs)
    wait_for_gpus()
    whole = (time.perf_counter() - start) * 1e3 / main_runs
    print(f"Main run finished. Milliseconds per iter: {whole:.6g}. Iters per second: {1e3 / whole:.6g}")
    if graphs := handle.describe_graphs(net):
        print(graphs)

    by_position: Counter[int] = Counter()
    by_type: Counter[str] = Counter()
    for _ in range(main_runs if run_individual else 0):
        for position, kind, nanoseconds in handle.profile_net(net):
            by_position[position] += nanoseconds
            by_type[kind] += nanoseconds
    for kind, nanoseconds in by_type.most_common():
        print(f"{nanoseconds / 1e6 / main_runs:12.4f} ms {nanoseconds / max(by_type.total(), 1):7.1%} {kind}")
    return [whole, *(by_position[position] / 1e6 / main_runs for position in sorted(by_position))]
