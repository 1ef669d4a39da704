"""What the tests share: arrays to compare with, and nets in Caffe2's wire format."""

import os
import struct
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import doppio as dp
from doppio import _core

SIMULATED = os.environ.get("DOPPIO_SIMULATED_GPUS", "0") != "0"
PROGRAM = (Path(dp.__file__).parent / "bin" / "doppio").resolve()
NUMPY_DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "float16", "float32", "float64"]
DTYPES = [*NUMPY_DTYPES, "bfloat16"]

simulated_only = pytest.mark.skipif(not SIMULATED, reason="needs the simulated GPUs' late streams")
real_gpu_only = pytest.mark.skipif(SIMULATED, reason="needs a real GPU")
two_gpus = pytest.mark.skipif(dp.gpu_count() < 2, reason="needs two GPUs")

_rng = np.random.default_rng(0)


@dataclass
class Example:
    inputs: list
    reference: object
    attributes: dict = field(default_factory=dict)
    batched: tuple = (0,)  # the inputs whose first axis may be emptied together


def ex(inputs, reference, batched=(0,), **attributes):
    return Example(inputs, reference, attributes, batched)


def reseed(seed):
    _rng.bit_generator.state = np.random.default_rng(seed).bit_generator.state


def floats(*shape, dtype=np.float32):
    return _rng.uniform(-1, 1, shape).astype(dtype)


def counting(*shape, dtype=np.int32):
    return np.arange(np.prod(shape, dtype=np.int64)).astype(dtype).reshape(shape)


def assert_same(got, want):
    np.testing.assert_array_equal(np.asarray(got), want, strict=True)


def assert_close(got, want, tolerance=1e-5):
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)


def bits(tensor):
    """A tensor's elements as bytes, so that NaNs and signed zeros compare exactly."""
    return (
        dp._core.reinterpret(tensor, "uint16").numpy().tobytes()
        if tensor.dtype == "bfloat16"
        else tensor.numpy().tobytes()
    )


def keep_busy(device="cuda:0"):
    """Queues a few milliseconds of work on a real GPU, so that what follows is still pending when a call returns."""
    if not SIMULATED:
        big = dp.empty(1 << 28, "uint8", device)
        for _ in range(20):
            big.clone()


def run_python(script, **environment):
    """Runs a script in a fresh interpreter, and returns what it printed."""
    result = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", textwrap.dedent(script)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def _varint(number):
    number %= 1 << 64
    groups = [number >> shift & 127 for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([group | 128 for group in groups[:-1]] + groups[-1:])


def field(number, value):
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, float):
        return _varint(number << 3 | 5) + struct.pack("<f", value)
    payload = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _fields(number, values):
    return b"".join(field(number, value) for value in values)


class Body:
    """A net as an attribute, which like a protobuf message has SerializeToString."""

    def __init__(self, *operators, inputs="", outputs=""):
        self.serialized = net(*operators, inputs=inputs, outputs=outputs)

    def SerializeToString(self):
        return self.serialized


def _argument(name, value):
    if isinstance(value, Body):
        return field(1, name) + field(8, value.serialized)
    if isinstance(value, list):
        return field(1, name) + b"".join(field({float: 5, int: 6}.get(type(item), 7), item) for item in value)
    return field(1, name) + field({float: 2, int: 3}.get(type(value), 4), value)


def device_option(device, seed=None):
    option = field(1, 0) if device == "cpu" else field(1, 1) + field(2, int(device[5:]))
    return option + (b"" if seed is None else field(3, seed))


def op(kind, inputs, outputs, option=None, engine=None, **arguments):
    """A serialized OperatorDef. Blob names are separated by spaces."""
    message = _fields(1, inputs.split()) + _fields(2, outputs.split()) + field(4, kind)
    message += _fields(5, [_argument(name, value) for name, value in arguments.items()])
    return message + (field(6, option) if option else b"") + (field(7, engine) if engine else b"")


def net(*operators, name="net", option=None, inputs="", outputs=""):
    message = field(1, name) + _fields(2, operators) + (field(5, option) if option else b"")
    return message + _fields(7, inputs.split()) + _fields(8, outputs.split())


def given(name, array):
    kind = {"float32": "", "int32": "Int", "int64": "Int64"}[array.dtype.name]
    return op(f"GivenTensor{kind}Fill", "", name, shape=list(array.shape), values=array.ravel().tolist())


def save_nets(folder, predict, init):
    (folder / "predict_net.pb").write_bytes(predict)
    (folder / "init_net.pb").write_bytes(init)
    return folder / "predict_net.pb", folder / "init_net.pb"


def with_gradients(serialized_net, results):
    """The net with its backward steps, and each blob's gradient. A dict maps each result to its own gradient."""
    names = [results] if isinstance(results, str) else results
    return _core.with_gradients(serialized_net, names if isinstance(names, dict) else dict.fromkeys(names))
