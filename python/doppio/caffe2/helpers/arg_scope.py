"""Default arguments for brew's helpers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from doppio.caffe2._nesting import NestedSettings

Helper = Callable[..., Any]

_defaults = NestedSettings[dict[str, Any]]("arg_scope")


def get_current_scope() -> dict[str, dict[str, Any]]:
    """The default arguments, by the helper's name."""
    return _defaults.current()


@contextmanager
def arg_scope(single_helper_or_list: Helper | Sequence[Helper], **kwargs: Any) -> Iterator[None]:
    helpers = single_helper_or_list if isinstance(single_helper_or_list, Sequence) else [single_helper_or_list]
    if not all(map(callable, helpers)):
        raise TypeError(f"arg_scope takes a helper or a list of helpers, not {single_helper_or_list!r}")
    with _defaults.overridden({h.__name__: get_current_scope().get(h.__name__, {}) | kwargs for h in helpers}):
        yield
