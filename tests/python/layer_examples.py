"""Examples of the norms, the recurrent cells, and the operators that rearrange images."""

import numpy as np

import references as ref
from elementwise_examples import sigmoid
from support import counting, ex, floats


def by_channel(vector):
    return vector[:, None, None]


def group_norm(x, scale, bias, groups):
    rows = x.reshape(len(x), groups, -1)
    mean, inverse = rows.mean(2), (rows.var(2) + 1e-5) ** -0.5
    return (
        ((rows - mean[..., None]) * inverse[..., None]).reshape(x.shape) * by_channel(scale) + by_channel(bias),
        mean,
        inverse,
    )


def image_norm(groups, **attributes):
    def nhwc(x, *vectors):
        y, *statistics = group_norm(np.moveaxis(x, 3, 1), *vectors, groups)
        return np.moveaxis(y, 1, 3), *statistics

    return [
        *(
            ex(
                [floats(2, 6, *size) + 1, floats(6), floats(6)],
                lambda *arrays: group_norm(*arrays, groups),
                outputs=3,
                **attributes,
            )
            for size in [(3, 2), (30, 40)]
        ),
        ex([floats(2, 3, 2, 6), floats(6), floats(6)], nhwc, order="NHWC", outputs=3, **attributes),
    ]


def layer_norm(x, scale=1, bias=0):
    mean, deviation = x.mean(-1, keepdims=True), np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return (x - mean) / deviation * scale + bias, mean, deviation


def rms_norm(x, scale, bias):
    inverse = (x * x).mean(1) ** -0.5
    return x * inverse[:, None] * scale + bias, inverse


def windows(x):
    """(image, channel, tap, y, x) of a 2 x 3 kernel, with padding and a stride."""
    return np.moveaxis(ref.pool(lambda w, axis: w.reshape(*w.shape[:4], 6), x, [2, 3], [2, 2], [1] * 4, 0), 4, 2)


WINDOW = {"kernels": [2, 3], "stride": 2, "pad": 1}


def in_blocks(x):
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return np.concatenate([padded[..., i::2, j::2] for i in range(2) for j in range(2)])


GOING = np.float32([[1], [0], [1]])
LENGTHS_AND_STEP = [np.int32([3, 2, 9]), np.int32([2])]


def lstm(hidden, cell, gates, *_):
    i, f, o, g = np.split(gates, 4, 2)
    new = sigmoid(f + 1) * cell + sigmoid(i) * np.tanh(g)
    return np.where(GOING, sigmoid(o) * np.tanh(new), hidden), np.where(GOING, new, cell)


def gru(hidden, gates, *_):
    _, update, candidate = np.split(gates, 3, 2)
    return GOING * (hidden * sigmoid(update) + np.tanh(candidate) * sigmoid(-update))


def padded(mode):
    def reference(x):
        return np.pad(x, [(0, 0), (0, 0), (1, 2), (3, 0)], mode)[..., :-1]

    pads = {"pad_t": 1, "pad_b": 2, "pad_l": 3, "pad_r": -1, "mode": mode}
    return [
        ex([floats(2, 3, 4, 5)], reference, **pads),
        ex([floats(2, 4, 5, 3)], ref.in_nhwc(reference), order="NHWC", **pads),
    ]


PIXELS = counting(2, 3, 2, 4, dtype=np.uint8) * 5
MEANS = np.float32([100, 110, 120])

EXAMPLES = {
    "GroupNorm": image_norm(3, group=3),
    "InstanceNorm": image_norm(6),
    "LayerNorm": [
        ex([floats(2, 3, 5)], layer_norm, axis=2, outputs=3),
        *(
            ex([floats(4, width), floats(width), floats(width)], layer_norm, elementwise_affine=1, outputs=3)
            for width in (6, 3000)
        ),
    ],
    "RMSNorm": [ex([floats(4, 6), floats(6), floats(6)], rms_norm, outputs=2)],
    "Normalize": [ex([floats(2, 3, 4)], lambda x: x / np.linalg.norm(x, axis=1, keepdims=True), axis=1)],
    "NormalizeL1": [ex([np.float32([[1, -3], [0, 0]])], lambda x: x / 4)],
    "PRelu": [
        ex([floats(2, 3, 4, 2), floats(3)], lambda x, w: np.where(x > 0, x, x * by_channel(w))),
        *(
            ex([floats(2, 4, 2, 3), floats(count)], lambda x, w: np.where(x > 0, x, x * w), order="NHWC")
            for count in (1, 3)
        ),
    ],
    "ElementwiseLinear": [ex([floats(4, 3), floats(3), floats(3)], lambda x, w, b: x * w + b)],
    "ChannelStats": [ex([floats(2, 3, 4, 5)], lambda x: (x.sum((0, 2, 3)), (x * x).sum((0, 2, 3))))],
    "BatchMoments": [ex([floats(2, 3, 4, 5)], lambda x: (x.mean((0, 1, 2)), (x * x).mean((0, 1, 2))), order="NHWC")],
    "ChannelBackpropStats": [
        ex(
            [floats(2, 3, 4, 5), floats(3), floats(3), floats(2, 3, 4, 5)],
            lambda x, m, r, dy: ((dy * (x - by_channel(m))).sum((0, 2, 3)) * r, dy.sum((0, 2, 3))),
            (0, 3),
        )
    ],
    "LpPool": [
        ex(
            [floats(2, 3, 5, 5)],
            lambda x: ref.pool(np.sum, abs(x) ** 3, [2, 3], [2, 2], [1] * 4, 0) ** (1 / 3),
            p=3.0,
            **WINDOW,
        )
    ],
    "ConvRelu": [
        ex(
            [floats(2, 3, 5, 5), floats(4, 3, 2, 2), floats(4)],
            lambda *arrays: np.maximum(ref.conv(*arrays), 0),
            kernel=2,
        )
    ],
    "Im2Col": [
        ex([floats(2, 3, 5, 5)], lambda x: windows(x).reshape(2, 18, 3, 3), **WINDOW),
        ex(
            [floats(2, 5, 5, 3)],
            lambda x: windows(np.moveaxis(x, 3, 1)).transpose(0, 3, 4, 2, 1).reshape(2, 3, 3, 18),
            order="NHWC",
            **WINDOW,
        ),
    ],
    "Col2Im": [
        ex(
            [np.ones((1, 4, 2, 2), np.float32), floats(1, 1, 3, 3)],
            lambda *_: [[np.outer([1, 2, 1], [1, 2, 1])]],
            (0, 1),
            kernel=2,
        )
    ],
    "PadImage": [example for mode in ["constant", "reflect", "edge"] for example in padded(mode)],
    "SpaceToBatch": [ex([floats(2, 3, 4, 2)], in_blocks, pad=1)],
    "BatchToSpace": [ex([in_blocks(counting(2, 3, 4, 2, dtype=np.float32))], lambda _: counting(2, 3, 4, 2), pad=1)],
    "SpatialNarrowAs": [
        ex([floats(2, 3, 4, 5), like], lambda a, _: a[..., :3, :2], (0, 1))
        for like in (counting(2, 3, 3, 2), counting(2, 3, 2))
    ],
    "PackedInt8BGRANHWCToNCHWCStylizerPreprocess": [
        ex([PIXELS, MEANS], lambda x, m: np.moveaxis(x[..., :3] - m, 3, 1), noise_std=0.0),
        ex([PIXELS, MEANS], None),
        ex(
            [PIXELS, MEANS, np.float32([1, 2, 4, 8])],
            lambda x, m, noise: np.moveaxis(x[..., :3] - m + np.resize(noise, (*x.shape[1:3], 3)), 3, 1),
        ),
    ],
    "BRGNCHWCToPackedInt8BGRAStylizerDeprocess": [
        ex(
            [floats(2, 3, 2, 4) * 200, MEANS],
            lambda x, m: np.pad(
                np.uint8((np.moveaxis(x, 1, 3) + m).clip(0, 255)), [(0, 0)] * 3 + [(0, 1)], constant_values=255
            ),
        )
    ],
    "LSTMUnit": [ex([floats(1, 3, 2), floats(1, 3, 2), floats(1, 3, 8), *LENGTHS_AND_STEP], lstm, (), forget_bias=1.0)],
    "GRUUnit": [ex([floats(1, 3, 2), floats(1, 3, 6), *LENGTHS_AND_STEP], gru, (), drop_states=1)],
    "Alias": [ex([floats(3, 2)], lambda x: x)],
    "CopyOnDeviceLike": [ex([floats(3, 2), counting(1)], lambda x, _: x)],
    "FlattenToVec": [ex([floats(3, 2)], np.ravel)],
    "MergeDim": [ex([floats(3, 2, 4)], lambda x: x.reshape(6, 4))],
    "PrependDim": [ex([floats(6, 4)], lambda x: x.reshape(3, 2, 4), dim_size=3)],
    "Size": [ex([floats(3, 2)], np.size)],
    "HasElements": [ex([floats(0), floats(2)], lambda *_: True), ex([floats(2, 0)], lambda _: False)],
    "Expand": [ex([floats(3, 1, 2), np.int64([2, -1, 4, 1])], lambda x, _: np.broadcast_to(x, (2, 3, 4, 2)))],
    "NumpyTile": [ex([floats(2, 1, 3), np.int64([2, 3, 1])], np.tile)],
    "DepthConcat": [ex([floats(2, 1, 2, 2), floats(2, 3, 2, 2)], lambda *xs: np.hstack(xs), (0, 1))],
    "DepthSplit": [ex([floats(2, 3, 2, 2)], lambda x: (x[:, :1], x[:, 1:]), split=[1, 2])],
    "Summarize": [ex([floats(30)], lambda x: [x.min(), x.max(), x.mean(), x.std(ddof=1)], (), outputs=1)],
    "Range": [
        ex([np.int32(4)], np.arange, ()),
        ex(list(np.float32([2, -1, -0.75])), np.arange, ()),
        ex(list(np.int64([5, 2])), np.arange, ()),
    ],
    "RangeFill": [ex([], lambda: counting(2, 3), shape=[2, 3])],
    "DiagonalFill": [ex([], lambda: 2 * np.eye(3, 4), shape=[3, 4], value=2.0)],
    "Float16ConstantFill": [ex([], lambda: [0.5, 0.5], shape=[2], value=0.5)],
    "Float16UniformFill": [ex([], None, shape=[20], random_seed=1)],
    "UniformIntFill": [
        ex([], None, shape=[20], min=-3, max=3, random_seed=1),
        ex([floats(2), np.int32(7), np.int32(7)], lambda *_: [7, 7], random_seed=1),
    ],
    "UniqueUniformFill": [ex([floats(1), np.int32([1, 3, 9])], lambda *_: [2], min=1, max=3, random_seed=1)],
    "GivenTensorByteStringToUInt8Fill": [ex([], lambda: [[0, 255]], shape=[1, 2], values=[b"\0\xff"])],
}
