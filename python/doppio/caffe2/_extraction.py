"""Cutting the net that predicts out of a larger one."""

from collections.abc import Iterable, Mapping
from typing import Any

from doppio._core import Error
from doppio.caffe2 import caffe2_pb2, core


def ExtractPredictorNet(
    net_proto: Any,
    input_blobs: Iterable[Any],
    output_blobs: Iterable[Any],
    device: Any = None,
    renames: Mapping[Any, Any] | None = None,
    disabled_inputs: Iterable[Any] | None = None,
) -> tuple[core.Net, list[str]]:
    """The operators from the inputs to the outputs, without readers and gradients, and the parameters they need.

    What depends on `disabled_inputs` is left out. `device` is given to every operator.
    """
    inputs, outputs = list(map(str, input_blobs)), list(map(str, output_blobs))
    names = {str(old): str(new) for old, new in (renames or {}).items()}
    available = {*net_proto.external_input, *inputs} - set(map(str, disabled_inputs or ()))
    proto = caffe2_pb2.NetDef()
    for op in _stretch(net_proto, inputs, outputs):
        if available.issuperset(op.input):
            if any(arg.name == "is_test" and not arg.i for arg in op.arg):
                raise Error(f'{op.type} -> "{op.output[0]}" has is_test=0: extract from a model built for testing')
            available.update(op.output)
            proto.op.append(op)

    read = [name for op in proto.op for name in op.input]
    written = {name for op in proto.op for name in op.output}
    if lost := [name for name in outputs if name not in written and name not in inputs]:
        raise Error(f'the inputs {inputs} are not enough to compute {lost} in "{net_proto.name}"')
    external = set(net_proto.external_input)
    parameters = [name for name in dict.fromkeys(read) if name in external and name not in inputs]
    proto.external_input.extend(inputs + parameters)
    proto.external_output.extend(dict.fromkeys(outputs + [b for b in net_proto.external_output if b in written]))
    _prepare(proto, device)
    return core.Net(proto).Clone(f"{net_proto.name}_predict", names), [names.get(name, name) for name in parameters]


def _stretch(net: Any, inputs: list[str], outputs: list[str]) -> list[Any]:
    """The operators from the first that reads an input to the last that writes an output."""
    # A StopGradient after a reader belongs to the input.
    readers = [i for i, op in enumerate(net.op) if op.type != "StopGradient" and set(op.input) & set(inputs)]
    writers = [i for i, op in enumerate(net.op) if set(op.output) & set(outputs)]
    if not readers:
        raise Error(f'no operator of "{net.name}" reads any of {inputs}')
    if not writers:
        raise Error(f'no operator of "{net.name}" writes any of {outputs}')
    return list(net.op[readers[0] : writers[-1] + 1])


def _prepare(net: Any, device: Any) -> None:
    for op in net.op:
        if device is not None:
            op.device_option.device_type, op.device_option.device_id = device.device_type, device.device_id
        for arg in op.arg:
            if arg.name == "backward_step_net":
                arg.ClearField("n")
            elif arg.HasField("n"):
                _prepare(arg.n, device)
