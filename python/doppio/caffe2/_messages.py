from typing import Any

from doppio import _core


def serialized(message: Any) -> bytes:
    if isinstance(message, bytes | bytearray | memoryview):
        return bytes(message)
    if not hasattr(message, "SerializeToString"):
        raise _core.Error(f"expected serialized bytes or a protobuf message, got {type(message).__name__}")
    return bytes(message.SerializeToString())
