"""Message classes, made from the caffe2.proto that the library was compiled with."""

from collections.abc import Iterable

from doppio import _core

try:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("building Caffe2 nets needs the protobuf package: pip install protobuf") from error

# C++ reads these as bytes, because a file name need not be UTF-8. Programs expect Caffe2's strings.
_STRINGS = {"BlobProto": ("name",), "DBReaderProto": ("name", "source", "key")}

METANET_MESSAGES = ("BlobsMap", "MetaNetDef", "ModelInfo", "NetsMap", "PlansMap", "StringMap")


def _as_in_caffe2(file: descriptor_pb2.FileDescriptorProto) -> bytes:
    for message in file.message_type:
        for field in message.field:
            if field.type_name:
                field.type_name = field.type_name.replace(file.package, "caffe2", 1)
            if field.name in _STRINGS.get(message.name, ()):
                field.type = field.TYPE_STRING
    file.package = "caffe2"
    return file.SerializeToString()


# A pool of its own, since other packages may define the same names in the default one.
FILE = descriptor_pool.DescriptorPool().AddSerializedFile(
    _as_in_caffe2(descriptor_pb2.FileDescriptorProto.FromString(_core.message_descriptors()))
)


def enum_class(name: str) -> EnumTypeWrapper:
    return EnumTypeWrapper(FILE.enum_types_by_name[name])


def message_classes(names: Iterable[str], module: str) -> dict[str, type]:
    classes: dict[str, type] = {
        name: message_factory.GetMessageClass(FILE.message_types_by_name[name]) for name in names
    }
    for made in classes.values():
        made.__module__ = module  # for pickle
    return classes
