"""Small helpers for messages, arrays and the iteration counter."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from google.protobuf import text_format
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray

from doppio import _core
from doppio.caffe2 import caffe2_pb2, core, workspace
from doppio.caffe2._arguments import ArgsToDict as ArgsToDict
from doppio.caffe2._arguments import MakeArgument as MakeArgument
from doppio.caffe2._tensors import Caffe2TensorToNumpyArray as Caffe2TensorToNumpyArray
from doppio.caffe2._tensors import NumpyArrayToCaffe2Tensor as NumpyArrayToCaffe2Tensor

OPTIMIZER_ITERATION_NAME = "optimizer_iteration"
ITERATION_MUTEX_NAME = "iteration_mutex"

_M = TypeVar("_M", bound=Message)


def OpAlmostEqual(op_a: Message, op_b: Message, ignore_fields: str | Iterable[str] | None = None) -> bool:
    op_a, op_b = copy.deepcopy(op_a), copy.deepcopy(op_b)
    for field in [ignore_fields] if isinstance(ignore_fields, str) else ignore_fields or ():
        op_a.ClearField(field)
        op_b.ClearField(field)
    return op_a == op_b


def TryReadProtoWithClass(cls: type[_M], s: str | bytes) -> _M:
    """From the text or the binary form."""
    try:
        return text_format.Parse(s, cls())
    except (text_format.ParseError, UnicodeDecodeError):
        return cls.FromString(s.encode() if isinstance(s, str) else s)


def GetContentFromProto(obj: Message, function_map: Mapping[type, Callable[[Any], Any]]) -> Any:
    return function_map[type(obj)](obj) if type(obj) in function_map else None


def GetContentFromProtoString(s: str | bytes, function_map: Mapping[type[Message], Callable[[Any], Any]]) -> Any:
    """Applies the function of the first class that the string parses as."""
    for cls, function in function_map.items():
        with suppress(DecodeError):
            return function(TryReadProtoWithClass(cls, s))
    raise DecodeError(f"it is none of {', '.join(cls.__name__ for cls in function_map)}")


def ConvertProtoToBinary(
    proto_class: type[Message], filename: str | os.PathLike[str], out_filename: str | os.PathLike[str]
) -> None:
    Path(out_filename).write_bytes(TryReadProtoWithClass(proto_class, Path(filename).read_bytes()).SerializeToString())


def GetGPUMemoryUsageStats() -> dict[str, Any]:
    """Bytes in use now, and at the peak."""
    pools = _core.memory_stats()
    gpus = [pools.get(f"cuda:{index}", {}) for index in range(_core.gpu_count())]
    used, peak = (np.array([pool.get(key, 0) for pool in gpus], np.int64) for key in ("used_bytes", "peak_bytes"))
    return {"total_by_gpu": used, "max_by_gpu": peak, "total": used.sum(), "max_total": peak.sum()}


def ResetBlobs(blobs: Iterable[str | core.BlobReference]) -> None:
    names = list(blobs)
    workspace.RunOperatorOnce(core.CreateOperator("Free", names, names))


def BuildUniqueMutexIter(
    init_net: core.Net,
    net: core.Net,
    iter: str | core.BlobReference | None = None,
    iter_mutex: str | core.BlobReference | None = None,
    iter_val: int = 0,
) -> core.BlobReference:
    """The counter of `net`'s runs, which is added unless `init_net` already makes it."""
    name = iter or OPTIMIZER_ITERATION_NAME
    if init_net.BlobIsDefined(name):
        return init_net.GetBlobRef(name)
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU, extra_info=["device_type_override:cpu"])):
        counter: core.BlobReference = init_net.ConstantFill(
            [], name, shape=[1], value=iter_val, dtype=core.DataType.INT64
        )
        net.AtomicIter([init_net.CreateMutex([], iter_mutex or ITERATION_MUTEX_NAME), counter], counter)
    return counter


def NHWC2NCHW(tensor: NDArray[Any]) -> NDArray[Any]:
    return np.moveaxis(tensor, -1, 1)


def NCHW2NHWC(tensor: NDArray[Any]) -> NDArray[Any]:
    return np.moveaxis(tensor, 1, -1)
