"""Operators that are Python functions over NumPy arrays."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from doppio import _core, ops

_F = TypeVar("_F", bound=Callable[..., Any])


@dataclass(frozen=True)
class _Call:
    function: Callable[..., Any]
    outputs: int
    in_place: bool
    takes_rng: bool

    def __call__(self, arrays: list[NDArray[Any]], keywords: dict[str, object], seed: list[int]) -> tuple[object, ...]:
        for array in arrays[self.in_place :]:
            array.flags.writeable = False
        if self.takes_rng:
            keywords["rng"] = np.random.default_rng(seed)
        returned = self.function(*arrays, **keywords)
        if returned is None and self.in_place:
            returned = arrays[0]
        results = () if returned is None else returned if isinstance(returned, tuple) else (returned,)
        if len(results) != self.outputs:
            raise ValueError(f"the function returned {len(results)} value(s) for {self.outputs} output(s)")
        return results


@overload
def operator(function: _F, /) -> _F: ...
@overload
def operator(
    *, name: str = ..., outputs: int = ..., in_place: bool = ..., host_outputs: Sequence[int] = ..., gradient: str = ...
) -> Callable[[_F], _F]: ...
def operator(
    function: Any = None,
    /,
    *,
    name: str = "",
    outputs: int = 1,
    in_place: bool = False,
    host_outputs: Sequence[int] = (),
    gradient: str = "",
) -> Any:
    """Registers a function as an operator, under its own name or `name`, and returns the function.

    Its positional parameters are the inputs, as read-only arrays, and its keyword-only ones the attributes. One called
    `rng` gets a NumPy generator that follows the operator's random seed. Several outputs are returned as a tuple.

    With `in_place` it may write to its first input. `host_outputs` lists those that stay on the host in a GPU net.
    `gradient` names an operator from (inputs..., output gradients...) to the gradients of the first inputs.
    """

    def register(function: _F) -> _F:
        parameters = inspect.signature(function).parameters.values()
        inputs = [each for each in parameters if each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)]
        keywords = {each.name: each.default is each.empty for each in parameters if each.kind == each.KEYWORD_ONLY}
        required_inputs = sum(each.default is each.empty and each.kind != each.VAR_POSITIONAL for each in inputs)
        if outputs < 0 or (in_place and not (outputs and required_inputs)):
            raise _core.Error("outputs cannot be negative, and in_place needs an input and an output")
        takes_rng = keywords.pop("rng", None) is not None
        operator_name = name or function.__name__
        _core.register_operator(
            name=operator_name,
            doc=inspect.getdoc(function) or "A Python function.",
            function=_Call(function, outputs, in_place, takes_rng),
            inputs=[each.name for each in inputs],
            required_inputs=required_inputs,
            variadic=any(each.kind == each.VAR_POSITIONAL for each in inputs),
            attributes=list(keywords.items()),
            outputs=outputs,
            host_outputs=list(host_outputs),
            in_place=in_place,
            gradient=gradient,
        )
        vars(ops).pop(operator_name, None)
        return function

    return register if function is None else register(function)
