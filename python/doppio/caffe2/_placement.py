"""Where a net's blobs are. Operators move their own inputs, so no net needs copies between devices."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from doppio.caffe2._net import Net
from doppio.caffe2.caffe2_pb2 import DeviceOption, OperatorDef

_Devices: TypeAlias = dict[str, DeviceOption]


def InferBlobDevices(net: Net) -> _Devices:
    """The device option of the last operator that writes each blob."""
    return {name: op.device_option for op in net.Proto().op for name in op.output}


def InferOpBlobDevices(op: OperatorDef) -> tuple[list[DeviceOption], list[DeviceOption]]:
    """Where Caffe2 wants the inputs, and leaves the outputs: on the operator's device, unless it copies across."""
    source = DeviceOption() if op.type in ("CopyCPUToGPU", "CopyFromCPUInput") else op.device_option
    target = DeviceOption() if op.type in ("CopyGPUToCPU", "EnsureCPUOutput") else op.device_option
    return [source] * len(op.input), [target] * len(op.output)


def InferOpBlobDevicesAsDict(op: OperatorDef) -> tuple[_Devices, _Devices]:
    inputs, outputs = InferOpBlobDevices(op)
    return dict(zip(op.input, inputs, strict=True)), dict(zip(op.output, outputs, strict=True))


def InjectCrossDeviceCopies(net: Net, blob_to_device: Mapping[str, DeviceOption] | None = None) -> tuple[Net, _Devices]:
    """A plain copy of the net, and its blobs' devices."""
    return net.Clone(f"{net}_cross_device"), {**(blob_to_device or {}), **InferBlobDevices(net)}


def InjectDeviceCopiesAmongNets(
    nets: Iterable[Net], blob_to_device_init: Mapping[str, DeviceOption] | None = None
) -> tuple[list[Net], _Devices]:
    devices = dict(blob_to_device_init or {})
    clones = []
    for net in nets:
        clone, devices = InjectCrossDeviceCopies(net, devices)
        clones.append(clone)
    return clones, devices
