"""Reverse-mode gradients of a net."""

from collections.abc import Iterable, Mapping

from doppio import _core
from doppio.caffe2._messages import serialized


def with_gradients(
    net: object, results: str | Iterable[str] | Mapping[str, str | None]
) -> tuple[bytes, dict[str, str | tuple[str, str]]]:
    """The serialized net with its backward steps appended, and where each blob's gradient will be.

    The results start with a gradient of ones, or with the blob that a mapping gives for each. A sparse gradient is a
    pair of blobs: indices and values.
    """
    seeds = (
        results if isinstance(results, Mapping) else dict.fromkeys([results] if isinstance(results, str) else results)
    )
    return _core.with_gradients(serialized(net), dict(seeds))
