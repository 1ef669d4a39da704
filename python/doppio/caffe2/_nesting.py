"""Settings that `with` blocks stack up, for each thread by itself."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

Value = TypeVar("Value")


class NestedSettings(Generic[Value]):
    def __init__(self, name: str) -> None:
        self._settings: ContextVar[dict[str, Value]] = ContextVar(name)

    def current(self) -> dict[str, Value]:
        return self._settings.get({})

    @contextmanager
    def overridden(self, changes: Mapping[str, Value]) -> Iterator[None]:
        token = self._settings.set({**self.current(), **changes})
        try:
            yield
        finally:
            self._settings.reset(token)
