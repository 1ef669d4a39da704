"""A tensor runtime that moves arrays at the speed of the hardware, and runs Caffe2 models."""

from importlib import import_module
from typing import TYPE_CHECKING

from doppio import ops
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

if TYPE_CHECKING:
    from doppio import video
    from doppio._nest import to
    from doppio._operator import operator
    from doppio._prefetch import prefetch
else:
    # These need NumPy, which takes longer to import than all the rest.
    _DEFERRED = {"operator": "._operator", "prefetch": "._prefetch", "to": "._nest", "video": ".video"}

    def __getattr__(name: str) -> object:
        if name not in _DEFERRED:
            raise AttributeError(f"module 'doppio' has no attribute '{name}'")
        module = import_module(_DEFERRED[name], __name__)
        return globals().setdefault(name, getattr(module, name, module))

    def __dir__() -> list[str]:
        return __all__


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
