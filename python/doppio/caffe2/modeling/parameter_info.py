"""What a model knows about one parameter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from doppio.caffe2.core import BlobReference


class ParameterTags:
    WEIGHT = "WEIGHT"
    BIAS = "BIAS"
    COMPUTED_PARAM = "COMPUTED_PARAM"  # follows the data and has no gradient, as a running mean does


@dataclass(eq=False)
class ParameterInfo:
    param_id: int | None
    param: BlobReference
    key: Any = None
    shape: Sequence[int] | None = None
    length: int | None = None
    grad: Any = None  # a blob or a GradientSlice
    blob_copy: dict[int, BlobReference] | None = None  # the parameter in other data types
    optimizer: Any = None  # takes the place of the model's

    @property
    def blob(self) -> BlobReference:
        return self.param

    parameter = blob

    @property
    def name(self) -> str:
        return str(self.param)

    @property
    def size(self) -> int | None:
        return None if self.shape is None else math.prod(self.shape)

    def __str__(self) -> str:
        return self.name
