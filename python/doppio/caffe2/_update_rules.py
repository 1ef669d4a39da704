"""The optimisers: each adds the operators that update one parameter, with the blob names of Caffe2's checkpoints."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from doppio._core import Error
from doppio.caffe2 import caffe2_pb2, core, scope, utils, workspace
from doppio.caffe2.core import BlobReference, GradientSlice, Net
from doppio.caffe2.modeling.parameter_info import ParameterInfo

_instances = Counter[str]()


def reset_optimizer_instance_count() -> None:
    _instances.clear()


class AuxOptimizerParams(NamedTuple):
    local: list[BlobReference]  # the state of single parameters
    shared: list[BlobReference]


class Optimizer:
    """A subclass defines `_run`. Options that an optimiser does not name are LearningRate's."""

    def __init__(self) -> None:
        kind = type(self).__name__
        self._prefix = f"{kind}_{_instances[kind]}"
        _instances[kind] += 1
        self._aux_params = AuxOptimizerParams([], [])
        self._lr_multiplier: Any = None
        self._scaled_rates: dict[tuple[str, str], BlobReference] = {}

    def __call__(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> None:
        """Adds the update of a blob from `grad`, or of a ParameterInfo from its gradient."""
        if grad is not None:
            param = ParameterInfo(None, BlobReference(str(param)), grad=grad)
        if not isinstance(param, ParameterInfo) or param.grad is None:
            raise Error(f'the parameter "{param}" comes with no gradient')
        self._run(net, param_init_net, param)

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        raise NotImplementedError

    def get_auxiliary_parameters(self) -> AuxOptimizerParams:
        """The blobs that a checkpoint needs beside the parameters and `optimizer_iteration`."""
        return self._aux_params

    def add_lr_multiplier(self, lr_multiplier: Any) -> None:
        """A blob on the host that scales the learning rate."""
        self._lr_multiplier = lr_multiplier
        self._scaled_rates.clear()

    def get_cpu_blob_name(self, base_str: str, node_name: str = "") -> str:
        return f"{self._prefix}_{base_str}{node_name}_cpu"

    def get_gpu_blob_name(self, base_str: str, gpu_id: int, node_name: str) -> str:
        return f"{self._prefix}_{base_str}{node_name}_gpu{gpu_id}"

    def make_unique_blob_name(self, base_str: str) -> str:
        """A name for this optimiser on the current device."""
        device = _device()
        if core.IsGPUDeviceType(device.device_type):
            return self.get_gpu_blob_name(base_str, device.device_id, device.node_name)
        return self.get_cpu_blob_name(base_str, device.node_name)

    def build_lr(
        self,
        net: Net,
        param_init_net: Net,
        base_learning_rate: float,
        learning_rate_blob: Any = None,
        policy: str = "fixed",
        iter_val: int = 0,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        """The blobs of the negated learning rate and of the iteration, which each device computes once."""
        iteration = utils.BuildUniqueMutexIter(param_init_net, net, iter_val=iter_val)
        name = learning_rate_blob or self.make_unique_blob_name("lr")
        rate = _once(
            net, "LearningRate", [iteration], name, base_lr=-float(base_learning_rate), policy=policy, **kwargs
        )
        if self._lr_multiplier is not None:
            key = net.Name(), str(rate)
            if key not in self._scaled_rates:
                factor = net.CopyFromCPUInput(self._lr_multiplier, self.make_unique_blob_name("lr_multiplier"))
                self._scaled_rates[key] = net.Mul([rate, factor], self.make_unique_blob_name("scaled_lr"), broadcast=1)
            rate = self._scaled_rates[key]
        return rate, iteration

    @staticmethod
    def dedup(net: Net, sparse_dedup_aggregator: str | None, grad: GradientSlice) -> Any:
        return (
            net.DeduplicateGradientSlices(grad, aggregator=sparse_dedup_aggregator) if sparse_dedup_aggregator else grad
        )


@dataclass
class _Update:
    """One parameter's update while it is being built."""

    net: Net
    init: Net
    info: ParameterInfo
    grad: Any
    lr: Any
    iteration: Any

    @property
    def param(self) -> BlobReference:
        return self.info.blob

    @property
    def sparse(self) -> bool:
        return isinstance(self.grad, GradientSlice)

    @property
    def gradients(self) -> list[Any]:
        """The gradient as the operators take it."""
        return [self.grad.indices, self.grad.values] if self.sparse else [self.grad]

    def operator(self, dense_type: str) -> Any:
        return getattr(self.net, f"Sparse{dense_type}" if self.sparse else dense_type)

    def shape(self) -> list[int]:
        shape = self.info.shape or workspace.InferShapesAndTypes([self.init])[0].get(self.info.name)
        if shape is None:
            raise Error(f'the optimiser needs the shape of "{self.param}", which the init net does not give')
        return list(shape)


class _Scheduled(Optimizer):
    """An optimiser with a learning rate, `alpha`, that follows a policy."""

    _ABSENT_OPTIONS: tuple[str, ...] = ()
    _subtracts = False  # whether the operator subtracts its step, and so takes a positive rate

    def __init__(
        self,
        alpha: float,
        policy: str,
        options: dict[str, Any],
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
    ) -> None:
        super().__init__()
        for name in self._ABSENT_OPTIONS:
            if options.pop(name, None):
                raise Error(f"doppio's {type(self).__name__} does not have the option {name}")
        if alpha < 0:
            raise Error(f"{type(self).__name__} takes a learning rate of 0 or more, not {alpha}")
        self.alpha, self.policy, self.init_kwargs = alpha, policy, options
        self.sparse_dedup_aggregator, self.lars = sparse_dedup_aggregator, lars

    def scale_learning_rate(self, scale: float) -> None:
        """Affects the updates that are added afterwards."""
        self.alpha *= scale

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if self.alpha == 0:
            return
        rate = -self.alpha if self._subtracts else self.alpha
        lr, iteration = self.build_lr(net, param_init_net, rate, policy=self.policy, **self.init_kwargs)
        update = _Update(net, param_init_net, param_info, param_info.grad, lr, iteration)
        if update.sparse:
            update.grad = self.dedup(net, self.sparse_dedup_aggregator, update.grad)
        elif self.lars is not None:
            update.lr = self._layerwise_rate(update)
        self._apply(update)

    def _apply(self, update: _Update) -> None:
        raise NotImplementedError

    def _layerwise_rate(self, update: _Update) -> Any:
        limits = {"weight_decay": 0.0, "trust": 1.0, "lr_max": float(np.finfo(np.float32).max)}
        blobs = [_scalar(update.init, self.make_unique_blob_name(name), value) for name, value in limits.items()]
        name = self.make_unique_blob_name(f"{update.param}_lars")
        factor = update.net.Lars([update.param, update.grad, *blobs], name, offset=float(self.lars or 0), lr_min=0.0)
        return update.net.Mul([update.lr, factor], self.make_unique_blob_name("local_scaled_lr"), broadcast=1)

    def _state(self, update: _Update, name: Any, like: Any = None, **shape: Any) -> Any:
        """Zeros that last from step to step, by default one for each element of the parameter."""
        blob = update.init.ConstantFill([] if shape else [like or update.param], name, value=0.0, **shape)
        self._aux_params.local.append(blob)
        return blob

    def _share(self, blob: BlobReference) -> BlobReference:
        if blob not in self._aux_params.shared:
            self._aux_params.shared.append(blob)
        return blob

    def _refuse(self, update: _Update, what: str) -> Error:
        kind = "sparse" if update.sparse else "dense"
        return Error(f'{what} does not take a {kind} gradient, which "{update.param}" has')


class SgdOptimizer(_Scheduled):
    def __init__(
        self,
        base_learning_rate: float = 0.01,
        policy: str = "fixed",
        momentum: float = 0.0,
        nesterov: bool = True,
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(base_learning_rate, policy, kwargs, sparse_dedup_aggregator, lars)
        self.momentum, self.nesterov = float(momentum), nesterov
        self._subtracts = bool(momentum)

    @property
    def base_learning_rate(self) -> float:
        return self.alpha

    @base_learning_rate.setter
    def base_learning_rate(self, rate: float) -> None:
        self.alpha = rate

    def _apply(self, update: _Update) -> None:
        self._descend(update, update.param, update.grad)

    def _descend(self, update: _Update, param: BlobReference, grad: Any) -> None:
        one = self._share(_one(update.init))
        if self.momentum:
            moment = self._state(update, f"{update.param}_momentum", param)
            values, indices = (grad.values, [grad.indices]) if update.sparse else (grad, [])
            update.operator("MomentumSGDUpdate")(
                [values, moment, update.lr, param, *indices],
                [values, moment, param],
                momentum=self.momentum,
                nesterov=self.nesterov,
            )
        elif update.sparse:
            update.net.ScatterWeightedSum([param, one, grad.indices, grad.values, update.lr], param)
        else:
            update.net.WeightedSum([param, one, grad, update.lr], param)


class MultiPrecisionSgdOptimizer(SgdOptimizer):
    """Updates the float32 copies that PseudoFP16Initializer makes, and rounds the parameters from them."""

    def __init__(
        self, base_learning_rate: float = 0.1, momentum: float = 0.0, policy: str = "fixed", **kwargs: Any
    ) -> None:
        super().__init__(base_learning_rate, policy, momentum, **kwargs)

    def _apply(self, update: _Update) -> None:
        wide = (update.info.blob_copy or {}).get(core.DataType.FLOAT)
        if wide is None:
            super()._apply(update)
        elif update.sparse:
            raise self._refuse(update, "SGD in float16")
        else:
            self._descend(update, wide, update.net.HalfToFloat(update.grad, update.grad + "_fp32"))
            update.net.FloatToHalf(wide, update.param)


class AdagradOptimizer(_Scheduled):
    """`rowWise` keeps one sum for each row of an embedding table. `weight_decay` spares parameters with one axis."""

    _ABSENT_OPTIONS = ("pruning_options", "swa_options", "ema_options", "weight_scale", "counter_halflife")

    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 1,
        weight_decay: float = 0.0,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        rowWise: bool = False,
        engine: str = "",
        lars: float | None = None,
        output_effective_lr: bool = False,
        output_effective_lr_and_update: bool = False,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("counter_halflife") == -1:  # Caffe2's word for none
            del kwargs["counter_halflife"]
        super().__init__(alpha, policy, kwargs, sparse_dedup_aggregator, lars)
        self.epsilon, self.decay, self.weight_decay = float(epsilon), float(decay), float(weight_decay)
        self.rowWise, self.engine = rowWise, engine
        self._reports = ["effective_lr", "update"][: 2 if output_effective_lr_and_update else int(output_effective_lr)]

    def _apply(self, update: _Update) -> None:
        param, attributes = update.param, {"epsilon": self.epsilon}
        if not update.sparse:
            attributes["decay"] = self.decay
        elif self.decay != 1:
            raise self._refuse(update, "Adagrad with a decay")
        if self.weight_decay and len(update.shape()) != 1:
            attributes["weight_decay"] = self.weight_decay

        if not self.rowWise:
            operator, squares = update.operator("Adagrad"), self._state(update, f"{param}_squared_sum")
        elif update.sparse:
            operator = update.net.RowWiseSparseAdagrad
            squares = self._state(update, f"{param}_avg_squared_sum", shape=update.shape()[:1])
        else:
            raise self._refuse(update, "row-wise Adagrad")
        reports = [] if update.sparse else [f"{param}_{name}" for name in self._reports]
        operator(
            [param, squares, *update.gradients, update.lr], [param, squares, *reports], engine=self.engine, **attributes
        )


class AdadeltaOptimizer(_Scheduled):
    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 0.95,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, kwargs, sparse_dedup_aggregator)
        self.epsilon, self.decay, self.engine = float(epsilon), float(decay), engine

    def _apply(self, update: _Update) -> None:
        param = update.param
        state = [
            param,
            self._state(update, f"{param}_squared_moment"),
            self._state(update, f"{param}_squared_moment_update"),
        ]
        update.operator("Adadelta")(
            [*state, *update.gradients, update.lr], state, epsilon=self.epsilon, decay=self.decay, engine=self.engine
        )


class AdamOptimizer(_Scheduled):
    _ABSENT_OPTIONS = ("use_lr_adaption", "rowWise", "enableRAdam", "use_smart_decay")

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        policy: str = "fixed",
        *,
        sparse_dedup_aggregator: str | None = None,
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, kwargs, sparse_dedup_aggregator)
        self.beta1, self.beta2, self.epsilon, self.engine = float(beta1), float(beta2), float(epsilon), engine

    def _apply(self, update: _Update) -> None:
        param = update.param
        state = [param, self._state(update, param + "_first_moment"), self._state(update, param + "_second_moment")]
        inputs = [*state, *update.gradients, update.lr, self._share(update.iteration)]
        update.operator("Adam")(inputs, state, beta1=self.beta1, beta2=self.beta2, epsilon=self.epsilon)


class RmsPropOptimizer(_Scheduled):
    _subtracts = True

    def __init__(
        self,
        alpha: float = 0.01,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-5,
        policy: str = "fixed",
        engine: str = "",
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, policy, kwargs)
        self.decay, self.momentum, self.epsilon, self.engine = float(decay), float(momentum), float(epsilon), engine

    def _apply(self, update: _Update) -> None:
        if update.sparse:
            raise self._refuse(update, "RMSProp")
        param = update.param
        step = update.init.ConstantFill([param], f"{param}_grad_o", value=0.0)
        squares, moment = self._state(update, f"{param}_mean_squares"), self._state(update, f"{param}_momentum")
        update.net.RmsProp(
            [update.grad, squares, moment, _one(update.init)],
            [step, squares, moment],
            decay=self.decay,
            momentum=self.momentum,
            epsilon=self.epsilon,
            engine=self.engine,
        )
        # As in Caffe2, this leaves the moment scaled by the learning rate.
        update.net.MomentumSGDUpdate([step, moment, update.lr, param], [step, moment, param])


class WeightDecayBuilder(Optimizer):
    """Adds a share of the parameter to its gradient, for an optimiser that comes afterwards."""

    def __init__(self, weight_decay: float) -> None:
        super().__init__()
        self.weight_decay = float(weight_decay)

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        if isinstance(param_info.grad, GradientSlice):
            raise Error(f'weight decay does not take a sparse gradient, which "{param_info}" has')
        name = f"wd_{_device().device_type}_{_device().device_id}"
        decay = param_init_net.ConstantFill([], name, shape=[1], value=self.weight_decay)
        net.WeightedSum([param_info.grad, _one(param_init_net), param_info.blob, decay], param_info.grad)


def _device() -> Any:
    return scope.CurrentDeviceScope() or core.DeviceOption(caffe2_pb2.CPU)


def _once(net: Net, op_type: str, inputs: list[Any], name: Any, **attributes: Any) -> BlobReference:
    """The blob of that name, from an operator that is added unless the net has the blob."""
    blob = name if isinstance(name, BlobReference) else core.ScopedBlobReference(name, net)
    if not net.BlobIsDefined(blob):
        getattr(net, op_type)(inputs, blob, **attributes)
    return blob


def _scalar(init: Net, name: str, value: float) -> BlobReference:
    return _once(init, "ConstantFill", [], name, shape=[1], value=value)


def _one(init: Net) -> BlobReference:
    device = _device()
    return _scalar(init, f"ONE_{device.device_type}_{device.device_id}{device.node_name}", 1.0)
