"""A tensor runtime that moves arrays at the speed of the hardware, and runs Caffe2 models."""

# First, so that a conda environment's own libstdc++ is loaded, which its PyTorch needs, and not the system's older one.
import numpy  # noqa: F401

from doppio import ops, video
from doppio._core import (
    Error,
    Event,
    Model,
    Stream,
    Tensor,
    __version__,
    asarray,
    copy,
    current_stream,
    empty,
    empty_cache,
    from_dlpack,
    full,
    gpu_count,
    has_gpu,
    load,
    load_library,
    load_tensors,
    memory_stats,
    num_threads,
    save_tensors,
    set_memory_limits,
    set_num_threads,
    synchronize,
    zeros,
)
from doppio._nest import to
from doppio._operator import operator
from doppio._prefetch import prefetch

__all__ = [
    "Error",
    "Event",
    "Model",
    "Stream",
    "Tensor",
    "__version__",
    "asarray",
    "copy",
    "current_stream",
    "empty",
    "empty_cache",
    "from_dlpack",
    "full",
    "gpu_count",
    "has_gpu",
    "load",
    "load_library",
    "load_tensors",
    "memory_stats",
    "num_threads",
    "operator",
    "ops",
    "prefetch",
    "save_tensors",
    "set_memory_limits",
    "set_num_threads",
    "synchronize",
    "to",
    "video",
    "zeros",
]
