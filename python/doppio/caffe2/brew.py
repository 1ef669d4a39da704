"""Layers as functions of a model: `brew.fc(model, "x", "y", dim_in=4, dim_out=2)` adds the operator and its parameters.

An argument comes from the call, or else from `arg_scope`, or else from the model's `arg_scope`.
"""

import functools
import inspect
from typing import Any

from doppio.caffe2.helpers import control_ops, normalization, plain, train
from doppio.caffe2.helpers import conv as convolutions
from doppio.caffe2.helpers import fc as dense
from doppio.caffe2.helpers.arg_scope import Helper
from doppio.caffe2.helpers.arg_scope import arg_scope as arg_scope
from doppio.caffe2.helpers.arg_scope import get_current_scope as get_current_scope
from doppio.caffe2.model_helper import ModelHelper

_helpers: dict[str, Helper] = {"arg_scope": arg_scope}

# Caffe2's helpers for operators that doppio lacks.
_ABSENT = {
    "fc_decomp": "FC_Decomp",
    "fc_prune": "FC_Prune",
    "fc_sparse": "FC_Sparse",
    "image_input": "ImageInput",
    "max_pool_with_index": "MaxPoolWithIndex",
    "packed_fc": "PackedFC",
    "sparse_lengths_sum_4bit_rowwise_sparse": "SparseLengthsSum4BitRowwiseSparse",
}


def Register(helper: Helper) -> Helper:
    """Makes a function whose first parameter is a model into `brew.<its name>`, which is returned."""
    name = helper.__name__
    if name in _helpers:
        raise AttributeError(f"brew already has a helper called {name}")
    signature = inspect.getfullargspec(helper)
    named = {*signature.args, *signature.kwonlyargs}

    @functools.wraps(helper)
    def with_defaults(*args: Any, **kwargs: Any) -> Any:
        model = args[0] if args else kwargs.get("model")
        if not isinstance(model, ModelHelper):
            raise TypeError(f"brew.{name} takes a ModelHelper first, not {model!r}")
        of_model = {key: value for key, value in model.arg_scope.items() if signature.varkw or key in named}
        return helper(*args, **of_model | get_current_scope().get(name, {}) | kwargs)

    _helpers[name] = with_defaults
    return with_defaults


def has_helper(helper_or_helper_name: Helper | str) -> bool:
    return getattr(helper_or_helper_name, "__name__", helper_or_helper_name) in _helpers


def __getattr__(name: str) -> Helper:
    if name in _helpers:
        return _helpers[name]
    reason = f": doppio has no {_ABSENT[name]} operator" if name in _ABSENT else ""
    raise AttributeError(f"brew has no helper called {name}{reason}")


fc = Register(dense.fc)
elementwise_linear = Register(dense.elementwise_linear)
conv = Register(convolutions.conv)
conv_nd = Register(convolutions.conv_nd)
conv_transpose = Register(convolutions.conv_transpose)
group_conv = Register(convolutions.group_conv)

spatial_bn = Register(normalization.spatial_bn)
spatial_gn = Register(normalization.spatial_gn)
instance_norm = Register(normalization.instance_norm)
layer_norm = Register(normalization.layer_norm)
moments_with_running_stats = Register(normalization.moments_with_running_stats)
lrn = Register(normalization.lrn)

relu = Register(plain.operator_helper("relu", "Relu", cudnn=True))
tanh = Register(plain.operator_helper("tanh", "Tanh", cudnn=True))
softmax = Register(plain.operator_helper("softmax", "Softmax", cudnn=True))
max_pool = Register(plain.operator_helper("max_pool", "MaxPool", cudnn=True))
average_pool = Register(plain.operator_helper("average_pool", "AveragePool", cudnn=True))
transpose = Register(plain.operator_helper("transpose", "Transpose", cudnn=True))
prelu = Register(plain.prelu)
dropout = Register(plain.dropout)
concat = depth_concat = Register(plain.concat)

sum = Register(plain.operator_helper("sum", "Sum"))
sub = Register(plain.operator_helper("sub", "Sub"))
reduce_sum = Register(plain.operator_helper("reduce_sum", "ReduceSum"))
arg_min = Register(plain.operator_helper("arg_min", "ArgMin"))
mat_mul = Register(plain.operator_helper("mat_mul", "MatMul"))
batch_mat_mul = Register(plain.batch_mat_mul)
fused_8bit_rowwise_quantized_to_float = Register(
    plain.operator_helper("fused_8bit_rowwise_quantized_to_float", "Fused8BitRowwiseQuantizedToFloat")
)

db_input = Register(plain.db_input)
video_input = Register(plain.operator_helper("video_input", "VideoInput"))
accuracy = Register(plain.operator_helper("accuracy", "Accuracy"))
iter = Register(train.iter)
add_weight_decay = Register(train.add_weight_decay)
cond = Register(control_ops.cond)
loop = Register(control_ops.loop)
