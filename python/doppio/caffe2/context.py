"""Classes whose innermost open `with` block can be asked for."""

import threading
from collections import defaultdict
from contextlib import ContextDecorator
from typing import Any, Self

from doppio import _core


class _Open(threading.local):
    def __init__(self) -> None:
        self.stacks: defaultdict[type, list[Any]] = defaultdict(list)


_open = _Open()


class Managed(ContextDecorator):
    @classmethod
    def current(cls, value: Self | None = None, required: bool = True) -> Any:
        """`value` if it is given, or else the innermost instance that this thread has entered."""
        if value is not None:
            if not isinstance(value, cls):
                raise _core.Error(f"expected a {cls.__name__}, got {type(value).__name__}")
            return value
        stack = _open.stacks[cls]
        if not stack and required:
            if not issubclass(cls, DefaultManaged):
                raise _core.Error(f"this needs an open `with {cls.__name__}(...)` block")
            stack.append(cls())
        return stack[-1] if stack else None

    def __enter__(self) -> Self:
        for kind in type(self).__mro__:
            _open.stacks[kind].append(self)
        return self

    def __exit__(self, *error: object) -> None:
        for kind in type(self).__mro__:
            _open.stacks[kind].pop()


class DefaultManaged(Managed):
    """Outside any block, `current` makes an instance."""
