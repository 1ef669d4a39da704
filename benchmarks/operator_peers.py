"""The core operators as one would write them in NumPy, CuPy or PyTorch. Each has all the spellings worth timing."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch

from operator_cases import Case

Spelling = Callable[..., Any]


def _padded_rows(xp: Any, x: Any, lengths: Any) -> Any:
    """Where the rows of the segments lie once each has a row before and after it."""
    if xp is torch:
        segments = torch.repeat_interleave(lengths, output_size=len(x))
        return torch.arange(len(x), device=x.device) + 2 * segments + 1
    starts = xp.bincount(xp.cumsum(lengths), minlength=len(x) + 1)[: len(x)]
    return xp.arange(len(x)) + 2 * xp.cumsum(starts) + 1


def spellings(case: Case, xp: Any) -> list[Spelling]:
    """`xp` is numpy, cupy or torch."""
    is_torch = xp is torch
    tiles, axis = case.attributes.get("tiles", 1), case.attributes.get("axis", 1)
    columns = slice(case.attributes["starts"][1], case.attributes["ends"][1]) if "starts" in case.attributes else None

    def zeros(x: Any, rows: int) -> Any:
        return x.new_zeros((rows, x.shape[1])) if is_torch else xp.zeros((rows, x.shape[1]), x.dtype)

    def placed(x: Any, rows: int, index: Any, values: Any) -> Any:
        result = zeros(x, rows)
        result[index] = values
        return result

    def take(x: Any, index: Any) -> Any:
        return x.index_select(0, index) if is_torch else x.take(index, 0)

    def positive(labels: Any) -> Any:
        return (labels > 0).nonzero()[:, 0] if is_torch else xp.flatnonzero(labels > 0)

    def total(*terms: Any) -> Any:
        return reduce(lambda a, b: a.__iadd__(b), terms[2:], terms[0] + terms[1])

    common: dict[str, list[Spelling]] = {
        "Tile": [lambda x: xp.tile(x, (1, tiles) if axis else (tiles, 1)), lambda x: xp.concatenate([x] * tiles, axis)],
        "TileGradient": [lambda dy: dy.reshape(len(dy), tiles, -1).sum(1)],
        "Slice": [lambda x: x[:, columns].contiguous() if is_torch else x[:, columns].copy()],
        "SliceGradient": [lambda x, dy: placed(x, len(x), (slice(None), columns), dy)],
        "SampleAs": [lambda x, labels: take(x, positive(labels)), lambda x, labels: x[labels > 0]],
        "SampleAsGradient": [lambda x, labels, dy: placed(x, len(x), positive(labels), dy)],
        "AddPadding": [lambda x, n: placed(x, len(x) + 2 * len(n), _padded_rows(xp, x, n), x)],
        "RemovePadding": [lambda x, n: take(x, _padded_rows(xp, x[: len(x) - 2 * len(n)], n - 2))],
        "Sum": [total],
        "Mean": [lambda *terms: total(*terms).__itruediv__(len(terms))],
        "MeanGradient": [lambda dy: dy / case.outputs],
        "NanCheck": [lambda x: bool(xp.isfinite(x).all()), lambda x: bool(xp.isfinite(x.min()) & xp.isfinite(x.max()))],
    }
    only_torch: dict[str, list[Spelling]] = {
        "SliceGradient": [
            lambda x, dy: torch.nn.functional.pad(
                dy, (case.attributes["starts"][1], x.shape[1] - case.attributes["ends"][1])
            )
        ],
        "NanCheck": [lambda x: bool(torch.stack(torch.aminmax(x)).isfinite().all())],
    }
    return common[case.operator] + (only_torch.get(case.operator, []) if is_torch else [])
