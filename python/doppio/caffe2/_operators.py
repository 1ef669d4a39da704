"""Definitions of operators, and their devices."""

from collections.abc import Iterable
from typing import Any

from doppio import _core
from doppio.caffe2 import _immediate, caffe2_pb2, scope
from doppio.caffe2._arguments import MakeArgument
from doppio.caffe2._blobs import Blobs, references


def IsOperator(op_type: str) -> bool:
    return _core.has_operator(op_type) or op_type in ("Python", "PythonGradient")


def IsOperatorWithEngine(op_type: str, engine: str) -> bool:
    """An operator has one implementation, whatever engine it names."""
    return engine in ("", "DEFAULT") and IsOperator(op_type)


def IsGPUDeviceType(device_type: int) -> bool:
    return device_type in (caffe2_pb2.CUDA, caffe2_pb2.HIP)


def DeviceOption(
    device_type: int,
    device_id: int = 0,
    random_seed: int | None = None,
    node_name: str | None = None,
    numa_node_id: int | None = None,
    extra_info: Iterable[str] | None = None,
    cuda_gpu_id: int | None = None,
) -> caffe2_pb2.DeviceOption:
    """`cuda_gpu_id` is the old name of `device_id`."""
    return caffe2_pb2.DeviceOption(
        device_type=device_type,
        device_id=device_id if cuda_gpu_id is None else cuda_gpu_id,
        random_seed=random_seed,
        node_name=node_name,
        numa_node_id=numa_node_id,
        extra_info=extra_info,
    )


def device_equal(src: caffe2_pb2.DeviceOption, dst: caffe2_pb2.DeviceOption) -> bool:
    return (src.device_type, src.device_id) == (dst.device_type, dst.device_id)


def device_option_equal(
    opt1: caffe2_pb2.DeviceOption | None,
    opt2: caffe2_pb2.DeviceOption | None,
    ignore_node_name: bool = True,
    ignore_random_seed: bool = True,
) -> bool:
    if opt1 is None or opt2 is None:
        return opt1 is opt2
    return (
        (device_equal(opt1, opt2) or opt1.device_type == opt2.device_type == caffe2_pb2.CPU)
        and (ignore_node_name or opt1.node_name == opt2.node_name)
        and (ignore_random_seed or opt1.random_seed == opt2.random_seed)
    )


def CreateOperator(
    operator_type: str,
    inputs: Blobs,
    outputs: Blobs,
    name: str = "",
    control_input: Blobs | None = None,
    device_option: caffe2_pb2.DeviceOption | None = None,
    arg: Iterable[caffe2_pb2.Argument] | None = None,
    engine: str | None = None,
    debug_info: str | None = None,
    random_seed: int | None = None,
    **kwargs: Any,
) -> caffe2_pb2.OperatorDef:
    """The other keywords become arguments, unless they are None."""
    operator = caffe2_pb2.OperatorDef(
        type=operator_type,
        name=name,
        input=map(str, references(inputs)),
        output=map(str, references(outputs)),
        control_input=map(str, references(control_input or [])),
        engine=engine,
        debug_info=debug_info,
        arg=[*(arg or ()), *(MakeArgument(key, value) for key, value in kwargs.items() if value is not None)],
    )
    if option := device_option or scope.CurrentDeviceScope():
        operator.device_option.CopyFrom(option)
    if random_seed is not None:
        operator.device_option.random_seed = random_seed
    _immediate.run_if_on(operator)
    return operator
