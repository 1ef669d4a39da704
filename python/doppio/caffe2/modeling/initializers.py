"""Ways to give a parameter its first value."""

from collections.abc import Sequence
from typing import Any

from doppio._core import Error
from doppio.caffe2.core import BlobReference, DataType, Net, ScopedBlobReference
from doppio.caffe2.modeling.parameter_info import ParameterInfo

Fill = tuple[str, dict[str, Any]]  # an operator and its attributes


class Initializer:
    """Fills the parameter with an operator, such as `Initializer("GaussianFill", std=0.01)`."""

    def __init__(self, operator_name: str | None = None, **kwargs: Any) -> None:
        self.operator_name, self.operator_kwargs = operator_name, kwargs

    def update(self, operator_name: str, kwargs: dict[str, Any]) -> None:
        if self.operator_name is not None:
            raise Error(f"this initializer already fills with {self.operator_name}")
        self.operator_name, self.operator_kwargs = operator_name, kwargs

    def create_param(self, param_name: str | BlobReference, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        return ParameterInfo(None, self._fill(param_name, init_net, shape), shape=shape)

    def _fill(self, name: str | BlobReference, init_net: Net, shape: Sequence[int]) -> Any:
        if self.operator_name is None:
            raise Error(f'the initializer of "{name}" names no operator')
        return getattr(init_net, self.operator_name)([], name, shape=shape, **self.operator_kwargs)


class ExternalInitializer(Initializer):
    """Adds no operator: the value is loaded, fed or trained by another model."""

    def _fill(self, name: str | BlobReference, init_net: Net, shape: Sequence[int]) -> Any:
        make = BlobReference if isinstance(name, BlobReference) else ScopedBlobReference
        return make(str(name), init_net)


class PseudoFP16Initializer(Initializer):
    """A float16 parameter, with a float32 copy for the optimiser."""

    def create_param(self, param_name: str | BlobReference, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        wide = self._fill(param_name + "_fp32", init_net, shape)
        return ParameterInfo(
            None, init_net.FloatToHalf(wide, param_name), shape=shape, blob_copy={DataType.FLOAT: wide}
        )


class ReversePseudoFP16Initializer(Initializer):
    """A float32 parameter, with a float16 copy."""

    def create_param(self, param_name: str | BlobReference, init_net: Net, shape: Sequence[int]) -> ParameterInfo:
        info = super().create_param(param_name, init_net, shape)
        info.blob_copy = {DataType.FLOAT16: init_net.FloatToHalf(info.blob, param_name + "_fp16")}
        return info


def update_initializer(
    initializer_class: type[Initializer] | None,
    operator_name_and_kwargs: Fill | None,
    default_operator_name_and_kwargs: Fill,
) -> Initializer:
    operator, attributes = operator_name_and_kwargs or default_operator_name_and_kwargs
    return (initializer_class or Initializer)(operator, **attributes)
