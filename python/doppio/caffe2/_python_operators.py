"""Caffe2's Python operator: a function of (inputs, outputs) that fills the outputs."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from doppio import _core
from doppio.caffe2 import _import_c_extension as C
from doppio.caffe2._arguments import ArgsToDict
from doppio.caffe2._backward import GradientRegistry
from doppio.caffe2._blobs import Blobs, GradientSlice
from doppio.caffe2._operators import CreateOperator
from doppio.caffe2.caffe2_pb2 import OperatorDef

# A function, or (builder, args, kwargs) that gives one.
Function: TypeAlias = Callable[..., Any] | tuple[Callable[..., Any], Sequence[Any], dict[str, Any]]

# By token: the function, and whether it takes the workspace.
_functions: dict[str, tuple[Callable[..., Any], bool]] = {}


def _run(arrays: list[NDArray[Any]], keywords: dict[str, Any], seed: object) -> list[NDArray[Any]]:
    if keywords["token"] not in _functions:
        raise _core.Error("its function was registered in another process")
    function, takes_workspace = _functions[keywords["token"]]
    input_names, output_names = keywords["blobs"]
    tensors = {}
    for name, array in zip(input_names, arrays, strict=True):
        array.flags.writeable = False
        tensors[name] = C.TensorCPU(array.copy() if name in output_names else array)
    outputs = [tensors.setdefault(name, C.TensorCPU(np.empty(0, np.float32))) for name in output_names]
    function([tensors[name] for name in input_names], outputs, *([C.running_workspace()] if takes_workspace else []))
    return [output.data for output in outputs]


def _register_operators() -> None:
    for name in ("Python", "PythonGradient"):
        _core.register_operator(
            name=name,
            doc="Calls the Python function that `token` names.",
            function=_run,
            inputs=["inputs"],
            required_inputs=0,
            variadic=True,
            attributes=[("token", True)],
            outputs=None,
            host_outputs=[],
            in_place=False,
            gradient="",
        )


def register(
    f: Function, grad_f: Function | None, python_func_type: Callable[[Any], Any] | None, pass_workspace: bool
) -> str:
    """Gives the token by which an operator finds the function."""
    if python_func_type:
        both = python_func_type(f)
        f, grad_f = both.forward, both.backward
    if not _functions:
        _register_operators()
    token = uuid.uuid4().hex
    for key, given in ((token, f), (f"{token}_gradient", grad_f)):
        if given is not None:
            _functions[key] = (given[0](*given[1], **given[2]) if isinstance(given, tuple) else given, pass_workspace)
    return token


@GradientRegistry.RegisterGradient("Python")
def _gradient(op: OperatorDef, given: list[Any]) -> tuple[OperatorDef, list[str | None]]:
    arguments = ArgsToDict(op.arg)
    token = f"{arguments['token'].decode()}_gradient"
    if token not in _functions:
        raise _core.Error(f"the Python operator that makes {op.output} has no grad_f")
    slopes = [given[index] for index in arguments.get("grad_output_indices") or range(len(given))]
    if any(slope is None or isinstance(slope, GradientSlice) for slope in slopes):
        raise _core.Error(f"each of {op.output} needs a dense gradient, unless grad_output_indices leaves it out")
    wanted = arguments.get("grad_input_indices") or range(len(op.input))
    gradient = CreateOperator(
        "PythonGradient",
        [*op.input, *op.output, *slopes],
        [f"{op.input[index]}_grad" for index in wanted],
        device_option=op.device_option if op.HasField("device_option") else None,
        token=token,
    )
    gradient.is_gradient_op = True
    return gradient, [f"{name}_grad" if index in wanted else None for index, name in enumerate(op.input)]


def CreatePythonOperator(
    f: Function,
    inputs: Blobs,
    outputs: Blobs,
    grad_f: Function | None = None,
    pass_workspace: bool = False,
    python_func_type: Callable[[Any], Any] | None = None,
    **kwargs: Any,
) -> OperatorDef:
    """See Net.Python."""
    token = register(f, grad_f, python_func_type, pass_workspace)
    return CreateOperator("Python", inputs, outputs, token=token, **kwargs)
