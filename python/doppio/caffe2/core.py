"""Builds operators, nets, gradients and plans."""

from doppio.caffe2._backward import IR, GradientRegistry
from doppio.caffe2._blobs import BlobReference, GradientSlice, ScopedBlobReference, ScopedName, output_to_list
from doppio.caffe2._net import Net
from doppio.caffe2._operators import (
    CreateOperator,
    DeviceOption,
    IsGPUDeviceType,
    IsOperator,
    IsOperatorWithEngine,
    device_equal,
    device_option_equal,
)
from doppio.caffe2._placement import (
    InferBlobDevices,
    InferOpBlobDevices,
    InferOpBlobDevicesAsDict,
    InjectCrossDeviceCopies,
    InjectDeviceCopiesAmongNets,
)
from doppio.caffe2._plans import (
    ExecutionStep,
    Plan,
    execution_step,
    get_net_name,
    scoped_execution_step,
    to_execution_step,
)
from doppio.caffe2._python_operators import CreatePythonOperator
from doppio.caffe2._ssa import get_op_ids_in_path, get_output_producers, get_ssa, get_undefined_blobs
from doppio.caffe2._tensors import DataType
from doppio.caffe2.scope import DeviceScope, NameScope
from doppio.caffe2.workspace import GlobalInit

__all__ = [
    "IR",
    "BlobReference",
    "CreateOperator",
    "CreatePythonOperator",
    "DataType",
    "DeviceOption",
    "DeviceScope",
    "ExecutionStep",
    "GlobalInit",
    "GradientRegistry",
    "GradientSlice",
    "InferBlobDevices",
    "InferOpBlobDevices",
    "InferOpBlobDevicesAsDict",
    "InjectCrossDeviceCopies",
    "InjectDeviceCopiesAmongNets",
    "IsGPUDeviceType",
    "IsOperator",
    "IsOperatorWithEngine",
    "NameScope",
    "Net",
    "Plan",
    "ScopedBlobReference",
    "ScopedName",
    "SetEnginePref",
    "SetGlobalEnginePref",
    "SetOpEnginePref",
    "SetPerOpEnginePref",
    "device_equal",
    "device_option_equal",
    "execution_step",
    "get_net_name",
    "get_op_ids_in_path",
    "get_output_producers",
    "get_ssa",
    "get_undefined_blobs",
    "output_to_list",
    "scoped_execution_step",
    "to_execution_step",
]


def SetEnginePref(*preferences: object) -> None:
    """Does nothing: engines computed the same values, and doppio picks its kernels itself."""


SetGlobalEnginePref = SetOpEnginePref = SetPerOpEnginePref = SetEnginePref
