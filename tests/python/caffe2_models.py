"""What the tests of the model builders share."""

import numpy as np
import pytest

from doppio.caffe2 import caffe2_pb2, core, workspace


@pytest.fixture
def fresh_workspace():
    with workspace.WorkspaceGuard("models"):
        yield
        workspace.ResetWorkspace()


def on(device):
    return core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU if device == "cpu" else caffe2_pb2.CUDA))


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def feed(**arrays):
    for name, array in arrays.items():
        workspace.FeedBlob(name, array)


def start(model, **inputs):
    workspace.RunNetOnce(model.param_init_net)
    feed(**inputs)
    workspace.CreateNet(model.net)


def names(blobs):
    return list(map(str, blobs))
