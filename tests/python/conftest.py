"""The tests run on two simulated GPUs, or with DOPPIO_SIMULATED_GPUS=0 on the real ones."""

import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("DOPPIO_SIMULATED_GPUS", "2")
os.environ.setdefault("DOPPIO_CACHE_DIR", os.devnull)  # so that the tests neither read nor leave tuning choices
settings.register_profile(
    "doppio", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("doppio")


@pytest.fixture(params=["cpu", "cuda:0"])
def device(request):
    return request.param


@pytest.fixture
def restored_root_folder():
    """As in Caffe2, a workspace's root folder outlasts ResetWorkspace()."""
    from doppio.caffe2 import workspace  # after the environment is set

    yield
    workspace.ResetWorkspace(".")
