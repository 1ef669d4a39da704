"""Helpers for a training loop that is written by hand."""

from typing import Any

from doppio._core import Error
from doppio.caffe2 import caffe2_pb2, core, scope
from doppio.caffe2.helpers._parameters import Blob
from doppio.caffe2.model_helper import ModelHelper


def iter(model: ModelHelper, blob_out: Blob, device_option: Any = None, **kwargs: Any) -> Any:
    """Counts the net's runs. The counter starts on the host, whatever the device."""
    host = core.DeviceOption(caffe2_pb2.CPU, 0)
    model.param_init_net.ConstantFill([], blob_out, shape=[1], value=0, dtype=core.DataType.INT64, device_option=host)
    return model.net.Iter(blob_out, blob_out, **kwargs)


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Adds that share of each weight to its gradient: within a name scope, only of those directly in it."""
    if weight_decay <= 0:
        return
    decay = model.param_init_net.ConstantFill([], "wd", shape=[1], value=float(weight_decay))
    one = model.param_init_net.ConstantFill([], "ONE", shape=[1], value=1.0)
    for weight in model.weights:
        if scope.CurrentNameScope() in ("", weight.GetNameScope()):
            if weight not in model.param_to_grad:
                raise Error(f'the weight "{weight}" has no gradient to add its decay to')
            grad = model.param_to_grad[weight]
            model.net.WeightedSum([grad, one, weight, decay], grad)
