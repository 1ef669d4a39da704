"""Training a model: `build_sgd(model, 0.1, momentum=0.9)` adds an update for every parameter that has a gradient.

Each `build_*` takes the options of its optimiser and of LearningRate, and two more. `max_gradient_norm` shortens a step
whose gradients together are longer. `allow_lr_injection` lets `set_lr_injection` scale the rate between steps.
"""

from typing import Any, TypeVar

import numpy as np

from doppio._core import Error
from doppio.caffe2 import caffe2_pb2, core, workspace
from doppio.caffe2._update_rules import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    AuxOptimizerParams,
    MultiPrecisionSgdOptimizer,
    Optimizer,
    RmsPropOptimizer,
    SgdOptimizer,
    WeightDecayBuilder,
    reset_optimizer_instance_count,
)
from doppio.caffe2.model_helper import ModelHelper
from doppio.caffe2.modeling.parameter_info import ParameterInfo

__all__ = [
    "AdadeltaOptimizer", "AdagradOptimizer", "AdamOptimizer", "AuxOptimizerParams", "MultiPrecisionSgdOptimizer",
    "Optimizer", "RmsPropOptimizer", "SgdOptimizer", "WeightDecayBuilder", "add_weight_decay", "build_adadelta",
    "build_adagrad", "build_adam", "build_multi_precision_sgd", "build_rms_prop", "build_sgd", "get_lr_injection",
    "get_param_device", "reset_optimizer_instance_count", "set_lr_injection",
]  # fmt: skip

Kind = TypeVar("Kind", bound=Optimizer)

_INJECTION = "lr_injection"


def build_sgd(model: ModelHelper, base_learning_rate: float, **options: Any) -> SgdOptimizer:
    return _train(model, SgdOptimizer, base_learning_rate, **options)


def build_multi_precision_sgd(model: ModelHelper, base_learning_rate: float, **options: Any) -> SgdOptimizer:
    return _train(model, MultiPrecisionSgdOptimizer, base_learning_rate, **options)


def build_adagrad(model: ModelHelper, base_learning_rate: float, **options: Any) -> AdagradOptimizer:
    return _train(model, AdagradOptimizer, base_learning_rate, **options)


def build_adadelta(model: ModelHelper, base_learning_rate: float, **options: Any) -> AdadeltaOptimizer:
    return _train(model, AdadeltaOptimizer, base_learning_rate, **options)


def build_adam(model: ModelHelper, base_learning_rate: float, **options: Any) -> AdamOptimizer:
    return _train(model, AdamOptimizer, base_learning_rate, **options)


def build_rms_prop(model: ModelHelper, base_learning_rate: float, **options: Any) -> RmsPropOptimizer:
    return _train(model, RmsPropOptimizer, base_learning_rate, **options)


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Adds that share of each weight, and of no bias, to its gradient. Call it before `build_*`."""
    decay, weights = WeightDecayBuilder(weight_decay), set(model.weights)
    for info, device in _placed(model):
        if info.blob in weights:
            with core.DeviceScope(device):
                decay(model.net, model.param_init_net, info)


def get_lr_injection() -> Any:
    return workspace.FetchBlob(_INJECTION)


def set_lr_injection(lr_injection_value: float) -> None:
    workspace.FeedBlob(_INJECTION, np.array([lr_injection_value], np.float32), core.DeviceOption(caffe2_pb2.CPU))


def get_param_device(
    param_name: str, grad: Any, param_to_device: dict[str, Any] | None = None, default_device: Any = None
) -> Any:
    """Where a parameter lives, or else its gradient."""
    known = param_to_device or {}
    names = [param_name, *([grad.values, grad.indices] if isinstance(grad, core.GradientSlice) else [grad])]
    device = next((known[name] for name in map(str, names) if name in known), default_device)
    if device is None:
        raise Error(f'no operator shows which device "{param_name}" is on')
    return device


def _placed(model: ModelHelper) -> list[tuple[ParameterInfo, Any]]:
    model.Validate()
    devices = {**core.InferBlobDevices(model.net), **core.InferBlobDevices(model.param_init_net)}
    return [(info, get_param_device(info.name, info.grad, devices)) for info in model.GetOptimizationParamInfo()]


def _train(
    model: ModelHelper,
    kind: type[Kind],
    *args: Any,
    max_gradient_norm: float | None = None,
    allow_lr_injection: bool = False,
    parameters: Any = None,
    **options: Any,
) -> Kind:
    if parameters is not None:
        raise Error("an optimiser updates all of a model's parameters: choose among them with UseOptimizer")
    optimizer, placed = kind(*args, **options), _placed(model)
    factors = [] if max_gradient_norm is None else [_clipping_factor(model, placed, max_gradient_norm)]
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU)):
        if allow_lr_injection:
            factors.append(model.param_init_net.ConstantFill([], core.BlobReference(_INJECTION), shape=[1], value=1.0))
        if factors:
            product = factors[0] if len(factors) == 1 else model.net.Mul(factors, "lr_multiplier", broadcast=1)
            optimizer.add_lr_multiplier(product)
    for info, device in placed:
        with core.DeviceScope(device):
            (info.optimizer or optimizer)(model.net, model.param_init_net, info)
    return optimizer


def _clipping_factor(model: ModelHelper, placed: list[tuple[ParameterInfo, Any]], limit: float) -> Any:
    """limit / max(limit, the norm of all gradients), on the host."""
    net, squares = model.net, []
    with core.NameScope("norm_clipped_grad_update"):
        for index, (info, device) in enumerate(placed):
            values = info.grad.values if isinstance(info.grad, core.GradientSlice) else info.grad
            with core.DeviceScope(device):
                squares.append(net.EnsureCPUOutput(net.SumSqrElements(values, f"grad_{index}_squared_sum")))
        with core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU)):
            norm = net.Pow(net.Sum(squares, "grad_squared_full_sum"), "global_norm", exponent=0.5)
            bound = model.param_init_net.ConstantFill([], "clip_norm", shape=[], value=float(limit))
            return net.Div([bound, net.Max([norm, bound], "max_norm")], "norm_ratio")
