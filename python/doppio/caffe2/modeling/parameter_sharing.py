"""Name scopes that use the parameters of other scopes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from doppio._core import Error
from doppio.caffe2 import scope
from doppio.caffe2._nesting import NestedSettings

_lenders = NestedSettings[str]("parameter_sharing")


def as_prefix(namescope: str) -> str:
    return namescope.removesuffix("/") + "/" if namescope else ""


@contextmanager
def ParameterSharing(shared_scopes: Mapping[str, str]) -> Iterator[None]:
    """With `{"b": "a"}`, layers in the scope b use the parameters of a. Both count from the current scope."""
    here = scope.CurrentNameScope()
    with _lenders.overridden(
        {as_prefix(here + user): as_prefix(here + owner) for user, owner in shared_scopes.items()}
    ):
        for namescope in _lenders.current():
            _owner(namescope)  # raises on a cycle
        yield


def parameter_name(name: str) -> str:
    """The blob that a parameter of this name is in the current scope."""
    return _owner(scope.CurrentNameScope()) + name


def _owner(namescope: str, followed: tuple[str, ...] = ()) -> str:
    lenders = _lenders.current()
    borrower = max((prefix for prefix in lenders if namescope.startswith(prefix)), key=len, default=None)
    if borrower is None:
        return namescope
    if borrower in followed:
        raise Error(f'the scope "{borrower}" would take its parameters from itself')
    return _owner(lenders[borrower], (*followed, borrower)) + namescope.removeprefix(borrower)
