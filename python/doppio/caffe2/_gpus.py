"""Caffe2's questions about GPUs."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doppio import _core


def _library(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None


def GetCUDAVersion() -> int:
    """The driver's, as in 13000, or 0 without one."""
    version = ctypes.c_int()
    if driver := _library("libcuda.so.1"):
        driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value


def GetCuDNNVersion() -> int:
    """As in 91200, or 0 if the system's search path lacks it."""
    cudnn = _library("libcudnn.so.9")
    return int(cudnn.cudnnGetVersion()) if cudnn else 0


def GetGpuPeerAccessPattern() -> NDArray[np.bool_]:
    """All true, since an operator may read a blob on any GPU."""
    return np.ones((_core.gpu_count(),) * 2, bool)


def GetDeviceProperties(device_id: int) -> dict[str, Any]:
    name, memory, processors, capability = _core.device_info(f"cuda:{device_id}")
    major, minor = divmod(capability, 10)
    return {"name": name, "major": major, "minor": minor, "totalGlobalMem": memory, "multiProcessorCount": processors}


def wait_for_gpus() -> None:
    for pool in _core.memory_stats():
        if pool.startswith("cuda"):
            _core.synchronize(pool)
