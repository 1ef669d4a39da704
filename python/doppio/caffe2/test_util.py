"""The base of Caffe2 programs' own tests."""

import tempfile
import unittest
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from doppio.caffe2 import core, workspace
from doppio.caffe2._messages import as_name


def rand_array(*dims: int) -> NDArray[np.float32]:
    """Uniform in [-0.5, 0.5), from NumPy's global generator."""
    return np.random.uniform(-0.5, 0.5, dims).astype(np.float32)


def randBlob(name: object, type: DTypeLike, *dims: int, offset: Any = 0.0) -> None:
    workspace.FeedBlob(name, np.random.random(dims).astype(type) + offset)


def randBlobFloat32(name: object, *dims: int, offset: float = 0.0) -> None:
    randBlob(name, np.float32, *dims, offset=offset)


def randBlobsFloat32(names: Iterable[object], *dims: int, offset: float = 0.0) -> None:
    for name in names:
        randBlobFloat32(name, *dims, offset=offset)


def numOps(net: core.Net) -> int:
    return len(net.Proto().op)


def str_compare(a: str | bytes, b: str | bytes) -> bool:
    return as_name(a) == as_name(b)


def get_default_test_flags() -> list[str]:
    return ["caffe2"]


class TestCase(unittest.TestCase):
    """Each test gets an empty current workspace, and another as `self.ws`."""

    def setUp(self) -> None:
        self.ws = workspace.Workspace()
        workspace.ResetWorkspace()

    def tearDown(self) -> None:
        workspace.ResetWorkspace()

    def make_tempdir(self) -> Path:
        return Path(self.enterContext(tempfile.TemporaryDirectory()))
