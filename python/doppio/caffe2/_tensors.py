"""Between NumPy's dtypes and arrays and Caffe2's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from doppio import _core

if TYPE_CHECKING:
    from doppio.caffe2.caffe2_pb2 import TensorProto


class DataType:
    """The numbers of TensorProto.DataType."""

    UNDEFINED = 0
    FLOAT = 1
    INT32 = 2
    BYTE = 3
    STRING = 4
    BOOL = 5
    UINT8 = 6
    INT8 = 7
    UINT16 = 8
    INT16 = 9
    INT64 = 10
    FLOAT16 = 12
    DOUBLE = 13
    ZERO_COLLISION_HASH = 14
    REBATCHING_BUFFER = 15


def data_type_of(dtype: str) -> int:
    """From doppio's name of a dtype."""
    name = {"float32": "FLOAT", "float64": "DOUBLE"}.get(dtype, dtype.upper())
    if not hasattr(DataType, name):
        raise _core.Error(f"Caffe2 has no data type for {dtype}")
    return int(getattr(DataType, name))


def Caffe2TensorToNumpyArray(tensor: TensorProto) -> NDArray[Any]:
    from doppio.caffe2.caffe2_pb2 import TensorProtos  # `workspace` must load without protobuf

    return _core.parse_tensors(TensorProtos(protos=[tensor]).SerializeToString())[0].numpy()


def NumpyArrayToCaffe2Tensor(arr: object, name: str | None = None) -> TensorProto:
    from doppio.caffe2.caffe2_pb2 import TensorProtos

    tensor = TensorProtos.FromString(_core.serialize_tensors([_core.asarray(arr, device="cpu")])).protos[0]
    if name:
        tensor.name = name
    return tensor
