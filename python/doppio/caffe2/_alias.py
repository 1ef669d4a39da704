"""Makes `import caffe2.python.X` give `doppio.caffe2.X`."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from doppio import _core

_PACKAGES = ("caffe2", "caffe2.python", "caffe2.proto")


def _own_name(name: str) -> str | None:
    """Of the module that stands for one of Caffe2's, if there is one."""
    _, package, *rest = name.split(".")
    if package != ("proto" if name.endswith("_pb2") else "python"):
        return None
    own = ".".join(["doppio.caffe2", *rest])
    try:
        return own if importlib.util.find_spec(own) else None
    except ModuleNotFoundError:
        return None


class _Substitute(Loader):
    def exec_module(self, module: ModuleType) -> None:
        # The import system returns whatever it then finds under the name.
        assert module.__spec__
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


@dataclass
class _Finder:
    sources: Path | None

    def _folders(self, package: str) -> list[str]:
        return [str(self.sources.joinpath(*package.split(".")[1:]))] if self.sources else []

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in _PACKAGES:
            return ModuleSpec(name, None, is_package=True)
        if not name.startswith("caffe2."):
            return None
        if own := _own_name(name):
            return ModuleSpec(name, _Substitute(), loader_state=own)
        if spec := PathFinder.find_spec(name, self._folders(name.rpartition(".")[0])):
            return spec
        # Without a `name`, so that `from caffe2.python import X` does not replace the message with its own.
        raise ModuleNotFoundError(f"doppio has no counterpart of {name}")


def install(sources: str | os.PathLike[str] | None = None) -> None:
    """Makes `caffe2.python` and `caffe2.proto` resolve to this package.

    `sources` is the `caffe2` folder of a checkout or an installation. Modules that doppio lacks, such as
    `caffe2.python.models.resnet`, are then read from there, and run on doppio's.
    """
    folder = None if sources is None else Path(sources).resolve()
    if folder and not (folder / "python").is_dir():
        raise _core.Error(f"{sources} is not Caffe2's folder: it has no python/")
    for finder in sys.meta_path:
        if isinstance(finder, _Finder):
            finder.sources = folder or finder.sources
            return
    if "caffe2" in sys.modules:
        raise _core.Error("another caffe2 is already imported; call install() before it")
    sys.meta_path.insert(0, _Finder(folder))
