"""Convolutions."""

from collections.abc import Callable, Sequence
from typing import Any

from doppio._core import Error
from doppio.caffe2.helpers._parameters import XAVIER, ZERO, Blob, InitializerClass, parameter
from doppio.caffe2.helpers.arg_scope import Helper
from doppio.caffe2.model_helper import ModelHelper
from doppio.caffe2.modeling.initializers import Fill
from doppio.caffe2.modeling.parameter_info import ParameterTags

Kernel = int | Sequence[int]
Window = tuple[list[int], dict[str, Any]]  # the kernel's sides, and the attributes that give them


def _plane(kernel: Kernel) -> Window:
    if not isinstance(kernel, Sequence):
        return [kernel, kernel], {"kernel": kernel}
    if len(kernel) != 2:
        raise Error(f"the kernel {list(kernel)} does not have two sides: use conv_nd")
    return list(kernel), {"kernel_h": kernel[0], "kernel_w": kernel[1]}


def _any_rank(kernel: Kernel) -> Window:
    sides = list(kernel) if isinstance(kernel, Sequence) else [kernel]
    return sides, {"kernels": sides}


def _convolution(name: str, op_type: str, window: Callable[[Kernel], Window]) -> Helper:
    def layer(
        model: ModelHelper,
        blob_in: Blob,
        blob_out: Blob | None,
        dim_in: int,
        dim_out: int,
        kernel: Kernel,
        weight_init: Fill | None = None,
        bias_init: Fill | None = None,
        WeightInitializer: InitializerClass = None,
        BiasInitializer: InitializerClass = None,
        group: int = 1,
        transform_inputs: Callable[[ModelHelper, Blob, list[Blob]], object] | None = None,
        *,
        no_bias: bool = False,
        order: str = "NCHW",
        use_cudnn: bool = False,
        cudnn_exhaustive_search: bool = False,
        ws_nbytes_limit: int | None = None,
        **kwargs: Any,
    ) -> Any:
        out = blob_out or model.net.NextName()
        if group < 1 or dim_in % group or dim_out % group:
            raise Error(f'"{out}": {dim_in} input and {dim_out} output channels do not part into {group} groups')
        sides, attributes = window(kernel)
        filters, channels = (dim_out, dim_in) if op_type == "Conv" else (dim_in, dim_out)
        depth = int(channels // group)
        shape = [filters, depth, *sides] if order == "NCHW" else [filters, *sides, depth]
        weight = parameter(model, out + "_w", shape, weight_init or XAVIER, ParameterTags.WEIGHT, WeightInitializer)
        inputs = [blob_in, weight]
        if not no_bias:
            inputs += [parameter(model, out + "_b", [dim_out], bias_init or ZERO, ParameterTags.BIAS, BiasInitializer)]
        if transform_inputs:
            transform_inputs(model, out, inputs)

        if group != 1:
            attributes["group"] = group
        if use_cudnn:
            attributes |= {"engine": "CUDNN", "exhaustive_search": cudnn_exhaustive_search}
            attributes["ws_nbytes_limit"] = ws_nbytes_limit or None
        return getattr(model.net, op_type)(inputs, out, order=order, **attributes | kwargs)

    layer.__name__ = name
    return layer


conv = _convolution("conv", "Conv", _plane)
conv_nd = _convolution("conv_nd", "Conv", _any_rank)
conv_transpose = _convolution("conv_transpose", "ConvTranspose", _plane)


def group_conv(
    model: ModelHelper,
    blob_in: Blob,
    blob_out: Blob | None,
    dim_in: int,
    dim_out: int,
    kernel: Kernel,
    weight_init: Fill | None = None,
    bias_init: Fill | None = None,
    group: int = 1,
    **kwargs: Any,
) -> Any:
    """`conv`, with `group` in an earlier place."""
    return conv(model, blob_in, blob_out, dim_in, dim_out, kernel, weight_init, bias_init, group=group, **kwargs)
