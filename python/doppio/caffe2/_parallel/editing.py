"""Reading and rearranging the operators of a net."""

import copy
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from doppio.caffe2 import core


def argument(op: Any, name: str) -> Any:
    return next((arg for arg in op.arg if arg.name == name), None)


def set_operators(net: core.Net, ops: Iterable[Any]) -> None:
    ops = [copy.deepcopy(op) for op in ops]
    del net.Proto().op[:]
    net.Proto().op.extend(ops)


def last_uses(net: core.Net) -> dict[str, int]:
    """For each blob, the position of the last operator that reads or writes it."""
    return {blob: position for position, op in enumerate(net.Proto().op) for blob in (*op.input, *op.output)}


class Insertions:
    """Operators are added to a net as usual, and moved to their places in one go."""

    def __init__(self, net: core.Net) -> None:
        self._net = net
        self._places: dict[int, float] = {}

    @contextmanager
    def after(self, position: int) -> Iterator[None]:
        first = len(self._net.Proto().op)
        yield
        self._places |= dict.fromkeys(range(first, len(self._net.Proto().op)), position + 0.5)

    def apply(self) -> None:
        ops = self._net.Proto().op
        set_operators(self._net, (ops[i] for i in sorted(range(len(ops)), key=lambda i: self._places.get(i, i))))
