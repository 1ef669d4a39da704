"""Optimisers of their own for some parameters."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

from doppio.caffe2._nesting import NestedSettings

DEFAULT_OPTIM = "DEFAULT"

_optimizers = NestedSettings[Any]("optimizers")


def UseOptimizer(optimizers: Any) -> AbstractContextManager[None]:
    """The optimiser for parameters made in this block, or a dict of optimisers by parameter tag."""
    return _optimizers.overridden(optimizers if isinstance(optimizers, dict) else {DEFAULT_OPTIM: optimizers})


def optimizer_for(tags: Iterable[str]) -> Any:
    chosen = _optimizers.current()
    return next((chosen[tag] for tag in [*tags, DEFAULT_OPTIM] if tag in chosen), None)
