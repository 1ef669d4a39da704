"""Examples of the operators on segments, masks and indices."""

import numpy as np

from support import counting, ex, floats

LENGTHS = np.int32([2, 0, 4, 1])
IDS = {
    "Lengths": np.repeat(range(4), LENGTHS),
    "SortedSegment": np.int32([0, 0, 1, 2, 2, 2, 3]),
    "UnsortedSegment": np.int64([4, 0, 0, 2, 4, 1, 0]),
}
INDICES = np.int64([3, 0, 3, 4, 1, 1, 2])


def reduction(sparse, cut, reducer, quantized=False, **attributes):
    def reference(data, *rest):
        rows = restored(data) if quantized else data
        rows = rows[INDICES] if sparse else rows
        rows = rows * rest[0][:, None] if reducer == "WeightedSum" else rows
        reduce = {"Mean": np.mean, "Max": np.max}.get(reducer, np.sum)
        return np.array(
            [reduce(rows[IDS[cut] == i], 0) if i in IDS[cut] else 0 * rows[0] for i in range(IDS[cut].max() + 1)]
        )

    def example(width):
        data = floats(5 if sparse else 7, width)
        inputs = [
            quantize(data) if quantized else data,
            *[floats(7)] * (reducer == "WeightedSum"),
            *[INDICES] * sparse,
            LENGTHS if cut == "Lengths" else IDS[cut],
        ]
        return ex(inputs, reference, range(sparse, len(inputs)), **attributes)

    return [example(3), example(1100)]


def quantize(x):
    low, extent = x.min(1, keepdims=True), np.ptp(x, 1, keepdims=True)
    return np.hstack([np.uint8(np.rint((x - low) * (255 / extent))), (extent / 255).view(np.uint8), low.view(np.uint8)])


def restored(rows):
    scale, low = rows[:, -8:].copy().view(np.float32).T
    return rows[:, :-8] * scale[:, None] + low[:, None]


def packed(data, room, fill=0):
    result = np.full((4, room, *data.shape[1:]), fill, data.dtype)
    for i in range(4):
        result[i, : LENGTHS[i]] = data[IDS["Lengths"] == i][:room]
    return result


def unpacked(lengths, rows):
    return np.concatenate([row[:n] for row, n in zip(rows, lengths, strict=True)])


def reversed_within(data, lengths):
    return np.stack([np.concatenate([data[:n, i][::-1], data[n:, i]]) for i, n in enumerate(lengths)], 1)


def assigned(data, indices, slices):
    result = data.copy()
    for index, row in zip(indices, slices, strict=True):
        result[index] = row
    return result


def accumulated(data, own, indices, slices, weight):
    result = data * own ** np.bincount(indices, minlength=len(data))[:, None]
    np.add.at(result, indices, slices * weight)
    return result


MASK = np.array([True, False, False, True, True])
WORDS = np.array([b"a", b"bb", b"", b"d", b"e", b"f", b"g"], object)
COLUMNS = np.arange(5)

EXAMPLES = {
    "SortedSegmentRangeLogSumExp": [
        ex(
            [floats(7, 3) * 2 + shift, IDS["SortedSegment"]],
            lambda x, ids: np.logaddexp.reduceat(x, np.unique(ids, return_index=True)[1]),
            (0, 1),
        )
        for shift in (0, 100)
    ],
    **{
        f"{'Sparse' * sparse}{cut}{reducer}": reduction(
            sparse, cut, reducer, **({"grad_on_weights": 1} if (cut, reducer) == ("Lengths", "WeightedSum") else {})
        )
        for sparse in (0, 1)
        for cut in IDS
        for reducer in ["Sum", "Mean", "WeightedSum"]
        if (sparse, cut, reducer) != (1, "Lengths", "Sum")
    },
    **{
        f"SparseLengths{reducer}Fused8BitRowwise": reduction(1, "Lengths", reducer, quantized=True)[:1]
        for reducer in ["Sum", "Mean", "WeightedSum"]
    },
    "LengthsMax": reduction(0, "Lengths", "Max"),
    **{
        f"{sparse}Lengths{'IndicesInGradient' * items}{reducer}Gradient": [
            ex(
                [
                    *[np.ones(7, np.float32)] * (reducer == "WeightedSum"),
                    np.float32([[2], [3], [4], [5]]),
                    LENGTHS,
                    *[INDICES] * items,
                ],
                lambda *_, mean=reducer == "Mean": np.repeat(
                    [[1], [0], [1], [5]] if mean else [[2], [3], [4], [5]], LENGTHS, 0
                ),
                (),
            )
        ]
        for sparse in ["", "Sparse"]
        for items in (0, 1)
        for reducer in ["Sum", "Mean", "WeightedSum"]
    },
    "FloatToFused8BitRowwiseQuantized": [ex([floats(4, 9)], quantize)],
    "Fused8BitRowwiseQuantizedToFloat": [ex([quantize(floats(4, 9))], restored)],
    "GatherFused8BitRowwise": [ex([quantize(floats(5, 9)), INDICES], lambda rows, at: restored(rows)[at], (1,))],
    "LengthsRangeFill": [ex([LENGTHS], lambda _: [0, 1, 0, 1, 2, 3, 0])],
    "LengthsToSegmentIds": [ex([LENGTHS], lambda _: IDS["Lengths"])],
    "LengthsToOffsets": [ex([LENGTHS], lambda _: [0, 2, 2, 6, 7], include_last_offset=1)],
    "LengthsToRanges": [ex([LENGTHS], lambda _: [[0, 2], [2, 0], [2, 4], [6, 1]])],
    "SegmentIdsToLengths": [
        ex([IDS["Lengths"]], lambda _: LENGTHS),
        ex([IDS["Lengths"], floats(5)], lambda *_: [*LENGTHS, 0]),
    ],
    "PackSegments": [
        ex([LENGTHS, floats(7, 2)], lambda _, x: packed(x, 4), (0, 1)),
        ex(
            [LENGTHS, WORDS],
            lambda _, x: (packed(x, 3, b""), LENGTHS[:, None] > np.arange(3)),
            (0, 1),
            max_length=3,
            return_presence_mask=1,
        ),
        ex([LENGTHS, floats(7, dtype=np.float16)], lambda _, x: packed(x, 4, -np.inf), (0, 1), pad_minf=1),
    ],
    "UnpackSegments": [
        ex([LENGTHS, floats(4, 4, 2)], unpacked, (0, 1)),
        ex([LENGTHS, counting(4, 3)], unpacked, (0, 1), max_length=3),
    ],
    "LengthsPad": [
        ex(
            [floats(7, 2), LENGTHS],
            lambda x, _: packed(x, 5, 9).reshape(20, 2),
            (0, 1),
            target_length=5,
            padding_value=9.0,
        )
    ],
    "LengthsTile": [ex([floats(4, 2), LENGTHS], lambda x, n: x.repeat(n, 0), (0, 1))],
    "LengthsGather": [ex([WORDS, LENGTHS, np.int32([3, 1, 0, 3])], lambda x, *_: x[[6, 0, 1, 6]], (2,))],
    "ReversePackedSegs": [ex([floats(5, 4, 2), LENGTHS], reversed_within, ())],
    "SplitByLengths": [
        ex([floats(7, 2), LENGTHS], lambda x, _: (x[:2], x[2:]), (), axis=0, outputs=2),
        ex([floats(2, 14), LENGTHS], lambda x, _: (x[:, :4], x[:, 4:]), use_scaling_lengths=1, outputs=2),
    ],
    "BooleanMask": [
        ex([floats(5, 2), MASK], lambda x, m: (x[m], np.flatnonzero(m)), (0, 1), outputs=2),
        ex([WORDS[:5], MASK], lambda x, m: x[m], (0, 1)),
    ],
    "BooleanUnmask": [
        ex([MASK, np.int8([1, 2, 3]), MASK | True, np.int8([8, 9])], lambda *_: [1, 8, 9, 2, 3], range(4))
    ],
    "SequenceMask": [
        ex([floats(4, 5), LENGTHS], lambda x, n: np.where(n[:, None] > COLUMNS, x, 7), mode="sequence", fill_val=7.0),
        ex(
            [floats(2, 4, 5, 3), LENGTHS],
            lambda x, n: x * (abs(COLUMNS - n[:, None]) <= 1)[..., None],
            mode="window",
            radius=1,
            batch=0,
            axis=2,
            repeat_from_axis=3,
            fill_val=0.0,
        ),
        *(
            ex([floats(4, 5)], lambda x, f=keep, k=shift: f(x, k), mode=mode, fill_val=0.0)
            for mode, keep, shift in [
                ("upper", np.tril, 0),
                ("lower", np.triu, 0),
                ("upperdiag", np.tril, -1),
                ("lowerdiag", np.triu, 1),
            ]
        ),
    ],
    "ScatterAssign": [
        ex([floats(5, 3), INDICES, floats(7, 3)], assigned, (1, 2)),
        ex([counting(9, 3, dtype=np.int8), counting(5000) * 7 % 8, counting(5000, 3, dtype=np.int8)], assigned, (1, 2)),
    ],
    "ScatterWeightedSum": [
        ex([floats(5, 3), np.float32(0.5), INDICES, floats(7, 3), np.float32(-2)], accumulated, (2, 3)),
        ex(
            [floats(50, 300), np.float32(1), counting(200) * 7 % 45, floats(200, 300), np.float32(-2)],
            accumulated,
            (2, 3),
        ),
    ],
    "Scatter": [
        ex(
            [np.zeros((2, 3), np.float32), np.int64([[2, 0], [1, 1]]), np.float32([[1, 2], [3, 4]])],
            lambda *_: [[2, 0, 1], [0, 4, 0]],
            (1, 2),
        )
    ],
    "Bucketize": [
        ex([np.float32([[-5, 0, 0.5], [1, 2, 9]])], lambda x: np.searchsorted([0, 1, 3], x), boundaries=[0.0, 1.0, 3.0])
    ],
    "IsMemberOf": [
        ex([counting(3, 3)], lambda x: np.isin(x, [8, 2, 20]), value=[8, 2, 20]),
        ex([WORDS], lambda x: np.isin(x, [b"d", b"a"]), value=[b"d", b"a"]),
    ],
    "OneHot": [ex([INDICES, np.int64(6)], lambda at, _: np.eye(6)[at])],
    "SinusoidPositionEncoding": [
        ex(
            [counting(4, 1)],
            lambda at: 2 * np.sin(at[..., None] / 100 ** (COLUMNS / 5) + COLUMNS % 2 * np.pi / 2),
            embedding_size=5,
            alpha=100.0,
            amplitude=2.0,
        )
    ],
    "CTCGreedyDecoder": [
        ex(
            [np.eye(3, dtype=np.float32)[[[1, 2], [1, 2], [0, 1], [1, 1]]], np.int32([4, 3])],
            lambda *_: ([2, 2], [1, 1, 2, 1]),
            (),
        ),
        ex([np.eye(3, dtype=np.float32)[[[1], [1], [0]]]], lambda _: ([2], [1, 1]), (), merge_repeated=0),
    ],
}
