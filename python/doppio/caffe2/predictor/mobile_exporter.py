"""A predictor as two nets: `init_net.pb` with the parameters inside it, and `predict_net.pb`."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doppio._core import Error
from doppio.caffe2 import caffe2_pb2, core, scope

_FILLS = {
    "bool": "GivenTensorBoolFill",
    "float32": "GivenTensorFill",
    "float64": "GivenTensorDoubleFill",
    "int16": "GivenTensorInt16Fill",
    "int32": "GivenTensorIntFill",
    "int64": "GivenTensorInt64Fill",
    "object": "GivenTensorStringFill",
    "uint8": "GivenTensorByteStringToUInt8Fill",
}


def add_tensor(net: Any, name: str, blob: NDArray[Any]) -> None:
    """Appends to a NetDef the operator that makes this array."""
    if not isinstance(blob, np.ndarray) or blob.dtype.name not in _FILLS:
        raise Error(f'"{name}" cannot be written into a net: it is not an array of {", ".join(_FILLS)}')
    values = [blob.tobytes()] if blob.dtype == np.uint8 else blob.ravel()
    with scope.EmptyDeviceScope():
        net.op.append(
            core.CreateOperator(_FILLS[blob.dtype.name], [], core.BlobReference(name), shape=blob.shape, values=values)
        )


def Export(workspace: Any, net: Any, params: Iterable[Any]) -> tuple[Any, Any]:
    """The init net and the predict net. Inputs are what `net` reads beside `params`, outputs what it leaves unread."""
    predict_net = copy.deepcopy(net.Proto() if isinstance(net, core.Net) else net)
    parameters = list(map(str, params))
    inputs, unread = _boundary(predict_net)
    inputs = [name for name in inputs if name not in parameters]

    init_net = caffe2_pb2.NetDef()
    for name in parameters:
        add_tensor(init_net, name, workspace.FetchBlob(name))
    for name in inputs:
        add_tensor(init_net, name, np.zeros((1, 1), np.float32))  # Caffe2 creates a net only if its inputs exist

    predict_net.external_input[:] = list(dict.fromkeys([*inputs, *predict_net.external_input]))
    predict_net.external_output[:] = unread
    return init_net, predict_net


def _boundary(net: Any) -> tuple[list[str], list[str]]:
    """The blobs that are read before they are written, and those that are not read after they are last written."""
    inputs = dict.fromkeys(net.external_input)
    unread: dict[str, bool] = {}
    for op in net.op:
        for name in op.input:
            if name in unread:
                unread[name] = False
            else:
                inputs[name] = None
        unread |= dict.fromkeys(op.output, True)
    return list(inputs), [name for name, is_unread in unread.items() if is_unread]
