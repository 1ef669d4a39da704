"""The messages of an exported predictor. metanet_pb2.pyi lists them."""

from doppio.caffe2._descriptors import FILE, METANET_MESSAGES, message_classes

DESCRIPTOR = FILE

globals().update(message_classes(METANET_MESSAGES, __name__))
