from typing import Any

from doppio import _core


def serialized(message: Any) -> bytes:
    """From bytes, a protobuf message, or a wrapper of one such as a Net."""
    if isinstance(message, bytes | bytearray | memoryview):
        return bytes(message)
    if not hasattr(message, "SerializeToString"):
        if not hasattr(type(message), "Proto"):
            raise _core.Error(f"expected serialized bytes or a protobuf message, got {type(message).__name__}")
        message = message.Proto()
    return bytes(message.SerializeToString())


def as_name(name: object) -> str:
    return name.decode() if isinstance(name, bytes) else str(name)
