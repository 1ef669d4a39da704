"""The operator benchmark's inputs. Caffe2's interpreter reads this too, so it needs only NumPy and Python 3.9."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Case:
    operator: str
    label: str
    inputs: list[Any]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1


def cases(elements: int, seed: int) -> Iterator[Case]:
    """Each operator over wide, narrow and odd shapes, with about `elements` float32 in its largest tensor."""
    rng = np.random.default_rng(seed)
    pool = rng.random(elements + 4096, dtype=np.float32)

    def matrix(width: int, share: float = 1) -> Any:
        rows = int(elements * share) // width
        return pool[: rows * width].reshape(rows, width)

    for width in (4096, 1001, 4, 3, 1):
        label, tiles = f"rows of {width}", {"tiles": 4, "axis": 1}
        yield Case("Tile", label, [matrix(width, 1 / 4)], tiles)
        yield Case("TileGradient", label, [matrix(4 * width)], tiles)

        whole = matrix(2 * width)
        bounds = {"starts": [0, width // 2], "ends": [-1, width // 2 + width]}
        yield Case("Slice", label, [whole], bounds)
        yield Case("SliceGradient", label, [whole, matrix(width)[: len(whole)]], bounds)

        rows = matrix(width)
        labels = rng.integers(0, 2, len(rows), dtype=np.int32)
        yield Case("SampleAs", label, [rows, labels])
        yield Case("SampleAsGradient", label, [rows, labels, rows[: labels.sum()]])

        lengths = np.diff(np.sort(rng.choice(len(rows) // 2, len(rows) // 50 + 2, replace=False)) * 2).astype(np.int32)
        yield Case("AddPadding", label, [rows[: lengths.sum()], lengths])
        yield Case("RemovePadding", label, [rows[: lengths.sum()], lengths])

    yield Case("Tile", "axis 0", [matrix(1001, 1 / 4)], {"tiles": 4, "axis": 0})
    yield Case("TileGradient", "of 1000 repeats", [matrix(3000)], {"tiles": 1000, "axis": 1})
    for operator, count in (("Sum", 2), ("Sum", 6), ("Mean", 3)):
        yield Case(operator, f"of {count}", [matrix(1001) + i for i in range(count)])
    yield Case("MeanGradient", "of 3", [matrix(1001)], outputs=3)
    yield Case("NanCheck", "", [matrix(1001)])
