"""Libraries of operators."""

import os
from pathlib import Path

from doppio import _core

_loaded: set[str] = set()


def InitOpsLibrary(name: str | os.PathLike[str], trigger_lazy: bool = True) -> None:
    """Loads a doppio plug-in.

    Caffe2's own libraries, such as Detectron's, are skipped, since their operators are built in. So are names that are
    no file, which programs give for Facebook's build system.
    """
    path = Path(name)
    if path.is_file() and not path.name.startswith("libcaffe2_") and str(path) not in _loaded:
        _core.load_library(path)
        _loaded.add(str(path))


def GetImportedOpsLibraries() -> set[str]:
    return set(_loaded)
