"""A model under construction: a net, the net that fills its parameters, and the list of those."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from doppio._core import Error
from doppio.caffe2 import core, scope
from doppio.caffe2._extraction import ExtractPredictorNet
from doppio.caffe2.core import BlobReference
from doppio.caffe2.modeling.initializers import Initializer
from doppio.caffe2.modeling.parameter_info import ParameterInfo, ParameterTags
from doppio.caffe2.modeling.parameter_sharing import as_prefix, parameter_name
from doppio.caffe2.optimizer_context import optimizer_for

__all__ = ["ExtractPredictorNet", "ModelHelper"]

Tags = str | Sequence[str] | None

_INIT_MARK = "/param_init_net"
_HAVE_PARAMETERS = {"Conv", "ConvTranspose", "ElementwiseLinear", "FC", "GroupNorm", "InstanceNorm", "SpatialBN"}


class ModelHelper:
    """Any operator is a method, which adds it to `net`. `brew` adds layers together with their parameters.

    With `init_params=False` the parameters are named and not filled. `param_model` is a model whose parameters and init
    net this one shares. `allow_not_known_ops=False` refuses the methods that would leave parameters unregistered.
    """

    def __init__(
        self,
        name: str | None = None,
        init_params: bool = True,
        allow_not_known_ops: bool = True,
        skip_sparse_optim: bool = False,
        param_model: "ModelHelper | None" = None,
        arg_scope: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name or "model"
        self.init_params = init_params
        self.allow_not_known_ops = allow_not_known_ops
        self.skip_sparse_optim = skip_sparse_optim
        self.arg_scope = {"order": "NCHW", "use_cudnn": True, "cudnn_exhaustive_search": False, **(arg_scope or {})}
        self.net = core.Net(self.name)
        self.param_init_net: core.Net = param_model.param_init_net if param_model else core.Net(f"{self.name}_init")
        self.params: list[BlobReference] = param_model.params if param_model else []
        self.param_to_grad: dict[BlobReference, Any] = param_model.param_to_grad if param_model else {}
        self._computed_params: list[BlobReference] = param_model._computed_params if param_model else []
        self._parameters_info: dict[str, ParameterInfo] = param_model._parameters_info if param_model else {}
        self.weights: list[BlobReference] = []
        self.biases: list[BlobReference] = []
        self.gradient_ops_added = False
        self._devices: list[int] = []

    def __getattr__(self, op_type: str) -> Any:
        if op_type.startswith("_") or not core.IsOperator(op_type):
            raise AttributeError(f"{op_type} is neither an attribute of {type(self).__name__} nor an operator")
        if op_type in _HAVE_PARAMETERS and not self.allow_not_known_ops:
            raise AttributeError(f"{op_type} has parameters, so with allow_not_known_ops=False it is added by brew")
        return getattr(self.net, op_type)

    def get_name(self) -> str:
        return self.name

    def Proto(self) -> Any:
        return self.net.Proto()

    def InitProto(self) -> Any:
        return self.param_init_net.Proto()

    def RunAllOnGPU(self, *args: Any, **kwargs: Any) -> None:
        for net in self.param_init_net, self.net:
            net.RunAllOnGPU(*args, **kwargs)

    def GetDevices(self) -> list[int]:
        if not self._devices:
            raise Error(f'"{self.name}" has no list of devices: data_parallel_model has not parallelized it')
        return self._devices

    # Parameters

    def create_param(
        self, param_name: str | BlobReference, shape: Sequence[int], initializer: Initializer, tags: Tags = None
    ) -> BlobReference:
        """Makes a parameter, or finds the one of that name. A string counts from the name scope, after sharing."""
        if not isinstance(param_name, str | BlobReference):
            raise TypeError(f"a parameter is named by a string or a BlobReference, not by {param_name!r}")
        name = str(param_name) if isinstance(param_name, BlobReference) else parameter_name(param_name)
        if known := self._parameters_info.get(name):
            if known.shape is not None and list(known.shape) != list(shape):
                raise Error(f'the parameter "{name}" has the shape {list(known.shape)}, and not {list(shape)}')
            return known.blob
        info = initializer.create_param(param_name=BlobReference(name), init_net=self.param_init_net, shape=shape)
        info.optimizer = info.optimizer or optimizer_for(_listed(tags))
        self._parameters_info[name] = info
        self.AddParameter(info.blob, tags)
        return info.blob

    def AddParameter(self, param: BlobReference, tags: Tags = None) -> None:
        if not isinstance(param, BlobReference):
            raise TypeError(f"a parameter is a BlobReference, not {param!r}")
        tags = _listed(tags)
        (self._computed_params if ParameterTags.COMPUTED_PARAM in tags else self.params).append(param)
        if ParameterTags.WEIGHT in tags:
            self.weights.append(param)
        if ParameterTags.BIAS in tags:
            self.biases.append(param)

    def get_param_info(self, param: str | BlobReference) -> ParameterInfo | None:
        return self._parameters_info.get(str(param))

    def GetParams(self, namescope: str | None = None, top_scope: bool = False) -> list[BlobReference]:
        """The trained parameters in a name scope, by default the current one. As in Caffe2, `top_scope` is idle."""
        return _within(namescope, self.params)

    def GetComputedParams(self, namescope: str | None = None) -> list[BlobReference]:
        return _within(namescope, self._computed_params)

    def GetAllParams(self, namescope: str | None = None) -> list[BlobReference]:
        return self.GetParams(namescope) + self.GetComputedParams(namescope)

    def _Validate(self) -> list[str]:
        return sorted(name for name, count in Counter(map(str, self.params)).items() if count > 1)

    def Validate(self) -> None:
        if repeated := self._Validate():
            raise Error(f'"{self.name}" lists these parameters more than once: {", ".join(repeated)}')

    # Gradients

    def AddGradientOperators(self, *args: Any, **kwargs: Any) -> Any:
        if self.gradient_ops_added:
            raise Error(f'"{self.name}" already has its gradient operators')
        self.Validate()
        self.grad_map = self.net.AddGradientOperators(*args, **kwargs)
        self.gradient_ops_added = True
        self.param_to_grad = self.get_param_to_grad(self.params)
        for param, grad in self.param_to_grad.items():
            self._parameters_info.setdefault(str(param), ParameterInfo(None, param)).grad = grad
        return self.grad_map

    def get_param_to_grad(self, params: Iterable[BlobReference]) -> dict[BlobReference, Any]:
        self._require_gradients()
        return {param: self.grad_map[str(param)] for param in params if str(param) in self.grad_map}

    def GetOptimizationParamInfo(self, params: Iterable[BlobReference] | None = None) -> list[ParameterInfo]:
        """The parameters that an optimiser should update, each with its gradient."""
        self._require_gradients()
        grads = self.get_param_to_grad(params) if params else self.param_to_grad
        return [
            self._parameters_info[str(param)]
            for param, grad in grads.items()
            if not (self.skip_sparse_optim and isinstance(grad, core.GradientSlice))
        ]

    def _require_gradients(self) -> None:
        if not self.gradient_ops_added:
            raise Error(f'"{self.name}" has no gradients: call AddGradientOperators first')

    # Input

    def CreateDB(self, blob_out: str | BlobReference, db: str, db_type: str, **kwargs: Any) -> Any:
        return self.param_init_net.CreateDB([], blob_out, db=db, db_type=db_type, **kwargs)

    def TensorProtosDBInput(
        self, unused_blob_in: Sequence[Any], blob_out: Any, batch_size: int, db: str, db_type: str
    ) -> Any:
        if unused_blob_in:
            raise Error("a model's TensorProtosDBInput opens its own reader; its net's takes one")
        reader = self.CreateDB(f"dbreader_{db}", db, db_type)
        return self.net.TensorProtosDBInput(reader, blob_out, batch_size=batch_size)

    # Both nets as one

    def GetCompleteNet(self) -> core.Net:
        """The init net and then the net, marked so that ConstructInitTrainNetfromNet can part them."""
        complete = self.param_init_net.Clone(f"{self.name}_complete_net")
        for op in complete.Proto().op:
            op.debug_info += _INIT_MARK
        complete.AppendNet(self.net)
        if self.Proto().HasField("type"):
            complete.Proto().type = self.Proto().type
        return complete

    def ConstructInitTrainNetfromNet(self, net: core.Net) -> None:
        def part(name: str, marked: bool) -> core.Net:
            chosen = [i for i, op in enumerate(net.Proto().op) if op.debug_info.endswith(_INIT_MARK) == marked]
            return net.Clone(f"{net.Name()}/{name}", op_id_mask=chosen, update_external_list=True)

        self.param_init_net, self.net = part("generated_param_init_net", True), part("generated_net", False)


def _listed(tags: Tags) -> list[str]:
    return [tags] if isinstance(tags, str) else list(tags or ())


def _within(namescope: str | None, params: list[BlobReference]) -> list[BlobReference]:
    prefix = scope.CurrentNameScope() if namescope is None else as_prefix(namescope)
    return [param for param in params if str(param).startswith(prefix)]
