"""Layers with a weight for each feature, or for each pair of them."""

from typing import Any

from doppio.caffe2.helpers._parameters import XAVIER, ZERO, Blob, InitializerClass, constant, parameter
from doppio.caffe2.model_helper import ModelHelper
from doppio.caffe2.modeling.initializers import Fill
from doppio.caffe2.modeling.parameter_info import ParameterTags


def fc(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob | None,
    dim_in: int,
    dim_out: int,
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    WeightInitializer: InitializerClass = None,
    BiasInitializer: InitializerClass = None,
    enable_tensor_core: bool = False,
    freeze_bias: bool = False,
    **kwargs: Any,
) -> Any:
    out = blob_out or model.net.NextName()
    weight = parameter(
        model, out + "_w", [dim_out, dim_in], weight_init or XAVIER, ParameterTags.WEIGHT, WeightInitializer
    )
    tags = [ParameterTags.BIAS, ParameterTags.COMPUTED_PARAM] if freeze_bias else [ParameterTags.BIAS]
    bias = parameter(model, out + "_b", [dim_out], bias_init or ZERO, tags, BiasInitializer)
    if enable_tensor_core:
        kwargs["engine"] = "TENSORCORE"
    return model.net.FC([blob_in, weight, bias], out, **kwargs)


def elementwise_linear(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob | None,
    dim: int,
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    **kwargs: Any,
) -> Any:
    out = blob_out or model.net.NextName()
    weight = parameter(model, out + "_w", [dim], weight_init or constant(1), ParameterTags.WEIGHT)
    bias = parameter(model, out + "_b", [dim], bias_init or constant(0), ParameterTags.BIAS)
    return model.net.ElementwiseLinear([blob_in, weight, bias], out, **kwargs)
