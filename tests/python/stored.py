"""Caffe2's stored messages and minidb, written and read without doppio."""

import struct

import numpy as np

from support import field

KINDS = ["minidb", "lmdb", "leveldb"]
_NUMBERS = {"float32": 1, "int32": 2, "uint8": 3, "object": 4, "int64": 10}


def tensor_proto(array, shape=None, segment=None):
    """Numbers are stored one by one, which protobuf allows as well as packed runs."""
    array = np.asarray(array)
    number = _NUMBERS[array.dtype.name]
    message = b"".join(field(1, size) for size in (array.shape if shape is None else shape)) + field(2, number)
    if array.dtype == np.uint8:
        return message + field(5, array.tobytes())
    message += b"".join(field({1: 3, 2: 4, 4: 6, 10: 10}[number], item) for item in array.ravel().tolist())
    return message + (field(11, field(1, segment[0]) + field(2, segment[1])) if segment else b"")


def record(*arrays):
    return b"".join(field(1, tensor_proto(np.array([a], object) if isinstance(a, bytes) else a)) for a in arrays)


def chunk(name, *arguments):
    return field(1, name) + field(2, "Tensor") + field(3, tensor_proto(*arguments))


def write_minidb(path, records):
    path.write_bytes(b"".join(struct.pack("<ii", len(key), len(value)) + key + value for key, value in records))
    return path


def numbered(path, values):
    return write_minidb(path, [(b"%d" % i, value) for i, value in enumerate(values)])


def read_minidb(path):
    contents, records = path.read_bytes(), []
    while contents:
        key, value = struct.unpack_from("<ii", contents)
        records.append((contents[8 : 8 + key], contents[8 + key : 8 + key + value]))
        contents = contents[8 + key + value :]
    return records
