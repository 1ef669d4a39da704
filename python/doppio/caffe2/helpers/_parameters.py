"""What the layers share in making their parameters."""

from collections.abc import Sequence

from doppio.caffe2.core import BlobReference
from doppio.caffe2.model_helper import ModelHelper, Tags
from doppio.caffe2.modeling.initializers import ExternalInitializer, Fill, Initializer, update_initializer

Blob = str | BlobReference
InitializerClass = type[Initializer] | None

XAVIER: Fill = ("XavierFill", {})
ZERO: Fill = ("ConstantFill", {})


def constant(value: float) -> Fill:
    return "ConstantFill", {"value": float(value)}


def parameter(
    model: ModelHelper, name: Blob, shape: Sequence[int], fill: Fill, tags: Tags = None, kind: InitializerClass = None
) -> BlobReference:
    initializer = update_initializer(kind, None, fill) if model.init_params else ExternalInitializer()
    return model.create_param(name, shape, initializer, tags)
