"""Layers that are one operator, with little or nothing to learn."""

from collections.abc import Sequence
from typing import Any

from doppio._core import Error
from doppio.caffe2.helpers._parameters import Blob, constant, parameter
from doppio.caffe2.helpers.arg_scope import Helper
from doppio.caffe2.model_helper import ModelHelper
from doppio.caffe2.modeling.initializers import Fill


def operator_helper(name: str, op_type: str, cudnn: bool = False) -> Helper:
    """A helper that adds just that operator. With `cudnn`, its `use_cudnn` chooses the engine."""

    def helper(model: ModelHelper, blob_in: Any, blob_out: Any = None, **kwargs: Any) -> Any:
        return getattr(model.net, op_type)(blob_in, blob_out, **(_with_engine(**kwargs) if cudnn else kwargs))

    helper.__name__ = name
    return helper


def _with_engine(use_cudnn: bool = False, **attributes: Any) -> dict[str, Any]:
    return attributes | {"engine": "CUDNN"} if use_cudnn else attributes


def batch_mat_mul(
    model: ModelHelper, blob_in: Sequence[Blob], blob_out: Blob, enable_tensor_core: bool = False, **kwargs: Any
) -> Any:
    if enable_tensor_core:
        kwargs["engine"] = "TENSORCORE"
    return model.net.BatchMatMul(blob_in, blob_out, **kwargs)


def concat(model: ModelHelper, blobs_in: Sequence[Blob], blob_out: Blob, **kwargs: Any) -> Any:
    """Joins along `axis`, or else along the channels."""
    if "axis" in kwargs:
        kwargs.pop("order", None)
    return model.net.Concat(blobs_in, [blob_out, "_" + blob_out + "_concat_dims"], **kwargs)[0]


def dropout(model: ModelHelper, blob_in: Blob, blob_out: Blob, **kwargs: Any) -> Any:
    if "is_test" not in kwargs:
        raise Error(f'dropout -> "{blob_out}" needs is_test')
    return model.net.Dropout(blob_in, [blob_out, "_" + blob_out + "_mask"], **_with_engine(**kwargs))[0]


def prelu(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    num_channels: int = 1,
    slope_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    slope = parameter(model, blob_out + "_slope", [num_channels], slope_init or constant(0.25))
    return model.net.PRelu([blob_in, slope], blob_out, **kwargs)


def db_input(model: ModelHelper, blobs_out: Sequence[Blob], batch_size: int, db: str, db_type: str) -> Any:
    return model.TensorProtosDBInput([], blobs_out, batch_size, db, db_type)
