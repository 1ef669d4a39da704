"""The messages of nets, plans and tensors. caffe2_pb2.pyi lists them."""

from doppio.caffe2._descriptors import FILE, METANET_MESSAGES, enum_class, message_classes

DESCRIPTOR = FILE
DeviceTypeProto = enum_class("DeviceTypeProto")

globals().update(message_classes(set(FILE.message_types_by_name).difference(METANET_MESSAGES), __name__))
globals().update(DeviceTypeProto.items())
globals().update((name.removeprefix("PROTO_"), number) for name, number in DeviceTypeProto.items())
