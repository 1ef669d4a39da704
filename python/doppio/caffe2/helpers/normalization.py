"""Layers that normalise."""

from collections.abc import Sequence
from typing import Any

from doppio.caffe2.core import BlobReference
from doppio.caffe2.helpers._parameters import Blob, InitializerClass, constant, parameter
from doppio.caffe2.model_helper import ModelHelper
from doppio.caffe2.modeling.parameter_info import ParameterTags


def spatial_bn(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob | None,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    RunningMeanInitializer: InitializerClass = None,
    RunningVarianceInitializer: InitializerClass = None,
    order: str = "NCHW",
    **kwargs: Any,
) -> Any:
    out = blob_out or model.net.NextName()
    affine = _affine(model, out, dim_in, init_scale, init_bias, ScaleInitializer, BiasInitializer)
    running = _running(model, out, dim_in, RunningMeanInitializer, RunningVarianceInitializer)
    inputs = [blob_in, *affine, *running]
    if kwargs.get("is_test"):
        return model.net.SpatialBN(inputs, out, order=order, **kwargs)
    return model.net.SpatialBN(inputs, [out, *running, out + "_sm", out + "_siv"], order=order, **kwargs)[0]


def spatial_gn(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob | None,
    dim_in: int,
    init_scale: float = 1.0,
    init_bias: float = 0.0,
    ScaleInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    **kwargs: Any,
) -> Any:
    out = blob_out or model.net.NextName()
    affine = _affine(model, out, dim_in, init_scale, init_bias, ScaleInitializer, BiasInitializer)
    return model.net.GroupNorm([blob_in, *affine], [out, out + "_mean", out + "_std"], **kwargs)[0]


def instance_norm(
    model: ModelHelper, blob_in: Blob, blob_out: Blob | None, dim_in: int, order: str = "NCHW", **kwargs: Any
) -> Any:
    out = blob_out or model.net.NextName()
    inputs = [blob_in, *_affine(model, out, dim_in)]
    if kwargs.get("is_test"):
        return model.net.InstanceNorm(inputs, out, order=order, **kwargs)
    return model.net.InstanceNorm(inputs, [out, out + "_sm", out + "_siv"], order=order, **kwargs)[0]


def layer_norm(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int | Sequence[int],
    axis: int = 1,
    epsilon: float = 1e-4,
    initial_scale: float = 1.0,
    initial_bias: float = 0.0,
) -> Any:
    """Returns the result, the mean and the deviation."""
    shape = dim_in if isinstance(dim_in, Sequence) else [dim_in]
    scale = parameter(model, f"{blob_out}_scale", shape, constant(initial_scale), ParameterTags.WEIGHT)
    bias = parameter(model, f"{blob_out}_bias", shape, constant(initial_bias), ParameterTags.BIAS)
    outputs = [blob_out, blob_out + "_mean", blob_out + "_std"]
    return model.net.LayerNorm([blob_in, scale, bias], outputs, axis=axis, epsilon=epsilon, elementwise_affine=True)


def moments_with_running_stats(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob,
    dim_in: int,
    RunningMeanInitializer: InitializerClass = None,
    RunningVarianceInitializer: InitializerClass = None,
    order: str = "NCHW",
    **kwargs: Any,
) -> Any:
    """Each channel's mean and variance over a batch of images. The running ones are the caller's to update."""
    _running(model, blob_out, dim_in, RunningMeanInitializer, RunningVarianceInitializer)
    axes = [0, 2, 3] if order == "NCHW" else [0, 1, 2]
    outputs = [blob_out + "_sm", blob_out + "_sv"]
    return model.net.Moments(blob_in, outputs, axes=axes, order=order, keepdims=False, **kwargs)


def lrn(
    model: ModelHelper, blob_in: Blob, blob_out: Blob, order: str = "NCHW", use_cudnn: bool = False, **kwargs: Any
) -> Any:
    return model.net.LRN(blob_in, [blob_out, "_" + blob_out + "_scale"], order=order, **kwargs)[0]


def _affine(
    model: ModelHelper,
    out: Blob,
    channels: int,
    scale: float = 1,
    bias: float = 0,
    scale_kind: InitializerClass = None,
    bias_kind: InitializerClass = None,
) -> list[BlobReference]:
    return [
        parameter(model, out + "_s", [channels], constant(scale), ParameterTags.WEIGHT, scale_kind),
        parameter(model, out + "_b", [channels], constant(bias), ParameterTags.BIAS, bias_kind),
    ]


def _running(
    model: ModelHelper, out: Blob, channels: int, mean_kind: InitializerClass, variance_kind: InitializerClass
) -> list[BlobReference]:
    return [
        parameter(model, out + "_rm", [channels], constant(0), ParameterTags.COMPUTED_PARAM, mean_kind),
        parameter(model, out + "_riv", [channels], constant(1), ParameterTags.COMPUTED_PARAM, variance_kind),
    ]
