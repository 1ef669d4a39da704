"""Examples of every operator, each with its result in NumPy."""

import numpy as np

import detection_examples
import elementwise_examples
import layer_examples
import references as ref
import segment_examples
import training_examples
from support import counting, ex, floats


def unary(reference):
    return [
        ex([floats(3, 5, 7) * 4], reference),
        ex([floats(300, 130, dtype=np.float64)], reference),
        ex([floats(2, 8, dtype=np.float16)], reference),
    ]


def binary(reference, integer_reference=None):
    return [
        ex([floats(4, 6, 5), floats(4, 6, 5) + 2], reference, (0, 1)),
        ex([floats(4, 1, 8), floats(3, 1) + 2], reference),
        ex([floats(2, 3, 4, 8), floats(3) + 2], lambda a, b: reference(a, b[:, None, None]), broadcast=1, axis=1),
        ex([floats(2, 3, 4, 5), floats(1, 4, 1) + 2], reference, broadcast=1),
        ex([floats(2, 4, 4, 3), floats(3) + 2], reference, broadcast=1, axis_str="C", order="NHWC"),
        ex([counting(5, 4, dtype=np.int64) - 9, np.int64([3, -1, 2, -4])], integer_reference or reference),
    ]


def conv(x, w, bias=True, **attributes):
    inputs = [floats(*x), floats(*w), *([floats(w[0])] if bias else [])]
    last = [np.moveaxis(array, 1, -1).copy() for array in inputs[:2]] + inputs[2:]

    def reference(*arrays):
        return ref.conv(*arrays, **attributes)

    return [ex(inputs, reference, **attributes), ex(last, ref.in_nhwc(reference, 2), order="NHWC", **attributes)]


def pools(reduce, rank):
    window = {"kernels": [3, 2, 2][:rank], "strides": [2, 1, 2][:rank], "pads": [1, 0, 1][:rank] + [2, 1, 0][:rank]}
    image = floats(2, 5 if rank < 3 else 1, *[7, 6, 5][:rank])

    def reference(x):
        return ref.pool(reduce, x, *window.values())

    def whole(x):
        return ref.pool(reduce, x, x.shape[2:])

    return [
        ex([image], reference, **window),
        ex(
            [image],
            ref.in_nhwc(reference),
            order="NHWC",
            kernels=window["kernels"],
            strides=window["strides"],
            pads=window["pads"],
        ),
        ex([image], whole, global_pooling=1),
        ex([image.astype(np.float64)], ref.in_nhwc(whole), global_pooling=1, order="NHWC"),
    ]


def legacy_pools(reduce):
    image = floats(2, 3, 8, 8)
    return [
        ex([image], lambda x: ref.pool(reduce, x, [3, 3], [2, 2], [0, 0, 1, 1]), kernel=3, stride=2, legacy_pad=3),
        ex([image], lambda x: ref.pool(reduce, x, [4, 4], [1, 1], [1, 1, 2, 2]), kernel=4, legacy_pad=2),
        ex([image], lambda x: ref.pool(reduce, x[..., 1:, 1:], [1, 1], [4, 4]), kernel=1, stride=4, legacy_pad=2),
    ]


def given(dtype, values):
    return [ex([], lambda: np.array(values, dtype).reshape(2, 2), shape=[2, 2], values=values)]


def random_fill(**attributes):
    """Their distributions are tested apart."""
    return [ex([], None, shape=[40, 30], random_seed=1, **attributes)]


def identity():
    return [
        ex([floats(3, 4)], lambda x: x),
        ex([counting(2, 3, dtype=np.uint8)], lambda x: x),
        ex([WORDS], lambda x: x),
    ]


def tiles(shape, count, axis, dtype=np.float32):
    return ex([counting(*shape, dtype=dtype) % 7], lambda x: np.concatenate([x] * count, axis), tiles=count, axis=axis)


def tile_gradient(shape, count, axis, dtype=np.float32):
    return ex([counting(*shape, dtype=dtype) % 3], lambda dy: sum(np.split(dy, count, axis)), tiles=count, axis=axis)


def labels(count):
    return (floats(count) * 3).astype(np.int32)


def sample_gradient(*shape):
    chosen = labels(shape[0])
    inputs = [floats(*shape), chosen, floats((chosen > 0).sum(), *shape[1:])]
    return ex(inputs, lambda x, chosen, dy: ref.embedded(x, chosen > 0, dy), (0, 1, 2))


def slice_gradient(shape, starts, ends, index):
    return ex(
        [floats(*shape), floats(*np.empty(shape)[index].shape)],
        lambda x, dy: ref.embedded(x, index, dy),
        (),
        starts=starts,
        ends=ends,
    )


LENGTHS = np.int32([3, 0, 5, 1])
PADDED = np.int32([4, 3, 7])
CHANNELS = [floats(6), floats(6), floats(6), floats(6) + 2]
WORDS = np.array([[b"a", b"bc"], [b"", b"\xff\x00z"]], dtype=object)

EXAMPLES = {
    "Relu": unary(lambda x: np.maximum(x, 0)),
    "Sigmoid": unary(lambda x: 1 / (1 + np.exp(-x))),
    "Tanh": unary(np.tanh),
    "Negative": [*unary(np.negative), ex([counting(4, 4)], np.negative)],
    "Add": binary(np.add),
    "Sub": binary(np.subtract),
    "Mul": binary(np.multiply),
    "Div": binary(np.divide, lambda a, b: np.trunc(a / b)),
    "Sum": [
        ex([floats(3, 40) for _ in range(count)], lambda *terms: sum(terms), tuple(range(count)))
        for count in (1, 2, 3, 4, 5, 9)
    ],
    "Conv": [
        *conv((2, 3, 9, 8), (4, 3, 3, 3), pads=[1, 1, 1, 1]),
        *conv((2, 8, 9, 9), (8, 1, 3, 3), group=8, strides=[2, 2], pads=[0, 0, 1, 1]),
        *conv((1, 4, 8, 8), (6, 2, 2, 3), bias=False, group=2, dilations=[2, 1], pads=[2, 0, 1, 3]),
        *conv((3, 5, 1, 1), (7, 5, 1, 1)),
        *conv((2, 1, 4, 4), (1, 1, 1, 1), pads=[2, 2, 2, 2]),
        ex(
            [floats(2, 3, 8, 8), floats(4, 3, 3, 3)],
            lambda x, w: ref.conv(x, w, None, [2, 2], [0, 0, 1, 1]),
            kernel=3,
            stride=2,
            legacy_pad=2,
        ),
        ex(
            [floats(2, 3, 8, 8), floats(4, 3, 1, 1)],
            lambda x, w: ref.conv(x[..., 1:, 1:], w, None, [4, 4]),
            stride=4,
            legacy_pad=2,
        ),
        ex(
            [floats(2, 8, 6, 6, dtype=np.float16), floats(8, 8, 3, 3, dtype=np.float16)],
            ref.conv,
            kernel_h=3,
            kernel_w=3,
        ),
    ],
    "Conv1D": conv((2, 4, 11), (6, 2, 3), group=2, strides=[2], pads=[2, 1], dilations=[2]),
    "Conv2D": conv((2, 16, 7, 7), (32, 16, 1, 1), strides=[2, 1]) + conv((2, 2, 4, 5), (3, 2, 2, 2)),
    "Conv3D": conv((2, 3, 4, 3, 6), (4, 3, 3, 1, 2), pads=[1, 0, 1, 1, 0, 0]),
    "MaxPool": pools(np.nanmax, 2) + legacy_pools(np.nanmax),
    "AffineChannel": [
        ex([floats(2, 3, 4, 5), floats(3), floats(3)], lambda x, a, b: x * a[:, None, None] + b[:, None, None]),
        ex([floats(2, 4, 8), floats(8), floats(8)], lambda x, a, b: x * a + b, order="NHWC"),
    ],
    "AveragePool": [
        *pools(np.nanmean, 2),
        *legacy_pools(np.nanmean),
        ex(
            [floats(2, 3, 5, 5)],
            lambda x: ref.pool(np.mean, x, [3, 3], None, [1] * 4, 0),
            kernel=3,
            pad=1,
            count_include_pad=1,
        ),
    ],
    **{f"MaxPool{rank}D": pools(np.nanmax, rank) for rank in (1, 2, 3)},
    **{f"AveragePool{rank}D": pools(np.nanmean, rank) for rank in (1, 2, 3)},
    "Softmax": [
        ex([floats(3, 2, 5)], lambda x: ref.softmax(x, 1)),
        ex([floats(5, 1000) * 50], lambda x: ref.softmax(x, 1)),
        ex([floats(70, 3, 5)], lambda x: ref.softmax(x, 2), axis=-1),
        ex([floats(2, 3, 4, dtype=np.float16)], lambda x: ref.softmax(x, 1)),
    ],
    "SpatialBN": [
        ex([floats(2, 6, 4, 5), *CHANNELS], ref.batch_norm, is_test=1),
        ex([floats(2, 3, 4, 5, 6), *CHANNELS], ref.in_nhwc(ref.batch_norm), is_test=1, order="NHWC"),
        ex([floats(3, 6, 20, 20), *CHANNELS], ref.batch_norm_training, is_test=0),
        ex([floats(3, 6, 2, 4), *CHANNELS], None, is_test=0, outputs=5),
    ],
    "LRN": [
        ex([floats(2, 7, 3, 4)], lambda x: ref.lrn(x, 5, 0.5, 0.75, 2), size=5, alpha=0.5, beta=0.75, bias=2.0),
        ex(
            [floats(2, 3, 4, 2)],
            ref.in_nhwc(lambda x: ref.lrn(x, 7, 1, 0.5, 1)),
            size=7,
            alpha=1.0,
            beta=0.5,
            order="NHWC",
        ),
    ],
    "Dropout": [
        ex([floats(4, 5)], lambda x: (x, np.ones(x.shape, bool)), is_test=1, outputs=2),
        ex([floats(40, 5)], None, is_test=0, random_seed=3, outputs=2),
    ],
    "FC": [
        ex([floats(5, 3, 4), floats(7, 12), floats(7)], lambda x, w, b: x.reshape(-1, 12) @ w.T + b),
        ex([floats(2, 3, 1), floats(1, 1, 4, 1), floats(4)], lambda x, w, b: x @ w[0, 0].T + b, axis=2, axis_w=3),
        ex([floats(2, 0), floats(3, 0), floats(3)], lambda x, w, b: x @ w.T + b),
        ex(
            [floats(8, 16, dtype=np.float16), floats(8, 16, dtype=np.float16), floats(8, dtype=np.float16)],
            lambda x, w, b: x @ w.T + b,
        ),
    ],
    "FCTransposed": [ex([floats(5, 4), floats(4, 7), floats(7)], lambda x, w, b: x @ w + b)],
    "MatMul": [
        ex([floats(3, 4), floats(4, 5)], np.matmul),
        ex([floats(4, 3), floats(5, 4)], lambda a, b: a.T @ b.T, (), trans_a=1, trans_b=1),
    ],
    "BatchMatMul": [
        ex([floats(6, 3, 5), floats(6, 7, 5)], lambda a, b: a @ b.swapaxes(1, 2), (0, 1), trans_b=1),
        ex([floats(2, 1, 3, 4), floats(5, 4, 2)], np.matmul, broadcast=1),
        ex([floats(4, 3, 5), floats(5, 2)], np.matmul, broadcast=1),
        ex([floats(2, 3, 4), floats(4)], np.matmul),
        ex([floats(4), floats(4)], lambda a, b: [a @ b], ()),
    ],
    "Reshape": [
        ex([floats(2, 3, 4)], lambda x: (x.reshape(2, 12), np.int64(x.shape)), shape=[0, -1], outputs=2),
        ex([counting(2, 6), np.int32([-1, 3])], lambda x, _: x.reshape(-1, 3)),
    ],
    "Flatten": [ex([floats(2, 3, 4)], lambda x: x.reshape(6, 4), axis=2), ex([WORDS], lambda x: x)],
    "ExpandDims": [ex([floats(2, 3)], lambda x: x[None, :, None], dims=[2, 0, 2])],
    "Squeeze": [ex([floats(2, 1, 3, 1)], np.squeeze, dims=[1, 3])],
    "Shape": [
        ex([floats(2, 3, 4)], lambda x: np.int64(x.shape)),
        ex([floats(2, 3)], lambda _: np.int64([3, 2]), axes=[1, 0]),
    ],
    "Concat": [
        ex(
            [floats(2, 3, 4, 4), floats(2, 1, 4, 4)],
            lambda *parts: (np.concatenate(parts, 1), np.int32([3, 1])),
            (0, 1),
            outputs=2,
        ),
        ex([counting(2, 3), counting(2, 3)], lambda *parts: np.stack(parts, -1), (0, 1), axis=-1, add_axis=1),
        ex([WORDS, WORDS], lambda *parts: np.concatenate(parts), axis=0),
    ],
    "Split": [
        ex([floats(2, 5, 3)], lambda x: tuple(np.split(x, [2], 1)), split=[2, 3]),
        ex([floats(2, 3, 3, 4)], lambda x: tuple(np.split(x, 2, 3)), order="NHWC", outputs=2),
        ex([floats(2, 3), np.int32([0, 3])], lambda x, _: (x[:, :0], x), axis=1, outputs=2),
        ex([floats(3, 2)], lambda x: tuple(x.T), axis=1, add_axis=1, outputs=2),
    ],
    **{name: identity() for name in ("Copy", "StopGradient", "EnsureDense", "CopyCPUToGPU", "CopyGPUToCPU")},
    **{name: identity() for name in ("CopyFromCPUInput", "EnsureCPUOutput")},
    "ResizeLike": [ex([floats(2, 6), counting(4, 3)], lambda x, like: x.reshape(like.shape), (0, 1))],
    "Cast": [
        ex([floats(3, 4) * 100], lambda x: x.astype(np.int16), to=9),
        ex([floats(3, 4)], np.float64, to="double"),
        ex([np.int32([1, 0]), np.float16([0])], lambda x, _: np.float16(x)),
        ex([np.float32([1.5, -1e10])], lambda _: np.array([b"1.500000", b"-10000000000.000000"], object), to="string"),
    ],
    "LT": [ex([floats(4, 5), floats(5)], np.less), ex([counting(6), np.int32([2])], np.less, broadcast=1)],
    "GT": [ex([floats(4, 5, dtype=np.float16), floats(4, 1, dtype=np.float16)], np.greater, (0, 1))],
    "Not": [ex([floats(5, 7) > 0], np.logical_not)],
    "ReluGradient": [ex([floats(3, 4), floats(3, 4)], lambda y, dy: dy * (y > 0), (0, 1))],
    "SigmoidGradient": [ex([floats(3, 4), floats(3, 4)], lambda y, dy: dy * y * (1 - y), (0, 1))],
    "TanhGradient": [ex([floats(3, 4), floats(3, 4)], lambda y, dy: dy * (1 - y * y), (0, 1))],
    "SumReduceLike": [
        ex([floats(2, 3, 4, 5), floats(3, 4)], lambda a, _: a.sum((0, 3)), axis=1),
        ex([floats(2, 3, 4, 5), floats(3, 1, 5)], lambda a, _: a.sum((0, 2))[:, None], broadcast=0),
        ex([floats(2, 3), floats(2, 3)], lambda a, _: a, (0, 1)),
    ],
    "Mean": [
        ex([floats(3, 40) for _ in range(n)], lambda *terms: np.mean(terms, 0), tuple(range(n))) for n in (1, 3, 17)
    ],
    "MeanGradient": [ex([floats(3, 4)], lambda dy: (dy / 3,) * 3, outputs=3)],
    "NanCheck": [ex([floats(100, 90)], lambda x: x), ex([floats(4, dtype=np.float16), counting(2)], lambda x, _: x)],
    "Tile": [
        tiles((3, 4), 3, 1),
        tiles((9000, 1), 5, -1, np.uint8),
        tiles((3000, 3), 4, 1, np.int16),
        tiles((1, 2_100_000), 2, 0),
        tiles((600, 1001), 2, 1),
        ex([floats(2, 3), np.int64([0]), np.int32([1])], lambda x, *_: x[:, :0]),
        ex([WORDS], lambda x: np.tile(x, (1, 2)), tiles=2, axis=1),
    ],
    "TileGradient": [
        tile_gradient((3, 12), 3, 1),
        tile_gradient((5, 70), 70, 1, np.int64),
        tile_gradient((2, 3 * 5001), 5001, 1),
        tile_gradient((2, 200, 1030), 100, 1, np.float64),
        tile_gradient((2, 8 * 50), 50, 1, np.float16),
    ],
    "Slice": [
        ex([floats(4, 5, 6)], lambda x: x[1:, 2:-1], starts=[1, 2], ends=[-1, -2]),
        ex([counting(4, 5), np.int32([0, 1]), np.int64([9, 3])], lambda x, *_: x[:, 1:3]),
        ex([WORDS], lambda x: x[1:], starts=[1], ends=[2]),
    ],
    "SliceGradient": [
        slice_gradient((5, 4), [0, 1], [-1, 2], np.s_[:, 1:2]),
        slice_gradient((5, 12, 4), [0, 2], [-1, 9], np.s_[:, 2:9]),
        slice_gradient((4, 5, 6), [1, 0, 2], [3, -1, 5], np.s_[1:3, :, 2:5]),
        slice_gradient((30000,), [7], [-8], np.s_[7:-7]),
    ],
    "SampleAs": [
        *(
            ex([floats(*shape), labels(shape[0])], lambda x, chosen: x[chosen > 0], (0, 1))
            for shape in [(9,), (700, 3), (130, 5, 8), (9, 301)]
        ),
        ex([floats(70, 2), np.zeros(70, np.int64)], lambda x, _: x[:0], (0, 1)),
        ex([WORDS, np.int32([-1, 2])], lambda x, _: x[1:], (0, 1)),
    ],
    "SampleAsGradient": [
        sample_gradient(9),
        sample_gradient(700, 3),
        sample_gradient(130, 5, 8),
        sample_gradient(9, 2000),
    ],
    "TTPad": [
        ex([floats(n, 3)], lambda x: (np.pad(x, [(0, -len(x) % 4), (0, 0)]), np.int64([len(x)])), scale=4)
        for n in (5, 8)
    ],
    "TTPadGradient": [ex([floats(8, 3), np.int64([n])], lambda dy, rows: dy[: rows[0]]) for n in (5, 9)],
    "AddPadding": [
        ex([floats(9, 2), LENGTHS], lambda x, n: (ref.add_padding(x, n, 0, 0, 1, 1), n + 2), (0, 1), outputs=2),
        ex(
            [floats(9, 3), LENGTHS, floats(3), floats(1, 3)],
            lambda *given: ref.add_padding(*given, 2, 1),
            (0, 1),
            padding_width=2,
            end_padding_width=1,
        ),
        ex([counting(9), LENGTHS, np.int32(7)], lambda x, n, pad: ref.add_padding(x, n, pad, pad, 1, 1), (0, 1)),
        ex(
            [counting(30001, 1)],
            lambda x: (np.pad(x, [(0, 2), (0, 0)]), np.int32([30003])),
            padding_width=0,
            end_padding_width=2,
            outputs=2,
        ),
        ex([floats(4, 2)], lambda x: x, padding_width=0),
        *(
            ex([counting(n), np.ones(n, np.int32)], lambda x, _: np.pad(x[:, None], [(0, 0), (1, 1)]).ravel(), (0, 1))
            for n in (8192, 20000)
        ),
        ex(
            [floats(9, 301), LENGTHS, floats(301), floats(301)],
            lambda *given: ref.add_padding(*given, 1, 2),
            (0, 1),
            end_padding_width=2,
        ),
        ex([floats(9, 512), LENGTHS], lambda x, n: ref.add_padding(x, n, 0, 0, 0, 0), (0, 1), padding_width=0),
    ],
    "RemovePadding": [
        ex(
            [floats(14, 2), PADDED],
            lambda x, n: (np.concatenate([s[1:-2] for s in ref.segments(x, n)]), n - 3),
            (0, 1),
            end_padding_width=2,
            outputs=2,
        ),
        ex([floats(6, 5)], lambda x: x[1:-1], ()),
        ex([floats(14, 301), PADDED], lambda x, _: x[[1, 8, 9, 10, 11]], (0, 1), end_padding_width=2),
    ],
    "GatherPadding": [
        ex(
            [floats(14, 2), PADDED],
            lambda x, _: (x[[0, 4, 7]].sum(0), x[[2, 3, 5, 6, 12, 13]].sum(0)),
            (0, 1),
            end_padding_width=2,
            outputs=2,
        ),
        ex([counting(14), PADDED], lambda x, _: x[[0, 3, 4, 6, 7, 13]].sum(), (0, 1)),
    ],
    "Append": [
        ex([floats(2, 3), floats(4, 3)], lambda *parts: np.concatenate(parts)),
        ex([floats(0), counting(2, 2)], lambda _, b: b, (1,)),
        ex([WORDS, WORDS], lambda *parts: np.concatenate(parts)),
    ],
    "LastNWindowCollector": [
        ex(
            [floats(3, 2), np.int32(3), floats(3, 2)],
            lambda old, _, x: (np.concatenate([x[1:], old[2:], x[:1]]), np.int32(2)),
            (2,),
            num_to_collect=4,
        ),
        ex(
            [floats(0), np.int32(9), counting(5, 2)], lambda *given: (given[2][2:], np.int32(0)), (2,), num_to_collect=3
        ),
        ex(
            [np.zeros((2, 2), np.float32), np.int32(2), floats(1, 2)],
            lambda old, _, x: (np.concatenate([old, x]), np.int32(3)),
            (2,),
            num_to_collect=4,
        ),
    ],
    "SparseToDense": [
        ex(
            [np.int32([[2, 0], [2, -1]]), floats(2, 2, 3), floats(5)],
            lambda i, values, _: ref.sparse_to_dense(i, values, 5),
            (0, 1),
        ),
        ex([np.int64([3, 1]), counting(2)], lambda i, values: ref.sparse_to_dense(i, values, 4), (0, 1)),
        ex(
            [np.int64([1, 1]), floats(2, 4, dtype=np.float16)],
            lambda i, values: ref.sparse_to_dense(i, values, 2),
            (0, 1),
            output_first_dim=2,
        ),
    ],
    "FlattenSparse": [
        ex([counting(2, 2), floats(2, 2, 3)], lambda i, values: (i.ravel(), values.reshape(4, 3)), (0, 1))
    ],
    "Transpose": [
        ex([floats(20, 30, 40)], np.transpose),
        ex([counting(2, 3, 4)], lambda x: x.transpose(0, 2, 1), axes=[0, 2, 1]),
    ],
    "NCHW2NHWC": [ex([floats(2, 3, 4, 5)], lambda x: np.moveaxis(x, 1, -1))],
    "NHWC2NCHW": [ex([floats(2, 3, 4, 5)], lambda x: np.moveaxis(x, -1, 1))],
    "ChannelShuffle": [
        ex([floats(2, 6, 3, 3)], lambda x: x[:, [0, 3, 1, 4, 2, 5]], group=2),
        ex([floats(2, 3, 3, 6)], lambda x: x[..., [0, 2, 4, 1, 3, 5]], group=3, order="NHWC"),
    ],
    "Gather": [
        ex([floats(6, 8), np.int32([[5, -1], [0, 2]])], lambda x, i: x[i], (1,)),
        ex([counting(2, 5, 3, dtype=np.uint8), np.int64([4, 0])], lambda x, i: x[:, i], axis=1),
        ex(
            [floats(2, 5), np.int64([[4, 0], [1, 1]])],
            lambda x, i: np.take_along_axis(x, i, 1),
            (0, 1),
            axis=1,
            match_outer=1,
        ),
        ex([WORDS, np.int32([1, 1, 0])], lambda x, i: x[i], (1,)),
    ],
    "BatchGather": [ex([floats(3, 9), np.int32([8, 0, 3])], lambda x, i: x[:, i])],
    "SparseLengthsSum": [
        ex([floats(9, 40), np.int64([1, 8, 8, 0, 3]), np.int32([2, 0, 3])], ref.sparse_lengths_sum, (1, 2)),
        ex([floats(4, 2, 3, dtype=np.float16), np.int32([3, 0]), np.int32([1, 1])], ref.sparse_lengths_sum, (1, 2)),
    ],
    "ConstantFill": [
        ex([], lambda: np.full((2, 3), 1.5, np.float32), shape=[2, 3], value=1.5),
        ex([floats(2, 3)], lambda _: np.full((2, 3, 2), 2**40 + 1), extra_shape=[2], value=2**40 + 1),
        ex([np.int64([3, 2])], lambda _: np.zeros((3, 2), np.uint8), (), input_as_shape=1, dtype="uint8"),
        ex([floats(2, 3), np.float32([7])], lambda x, _: np.full_like(x, 7)),
        ex([], lambda: np.array([b"hi"] * 2, object), shape=[2], value="hi", dtype="string"),
    ],
    "GivenTensorFill": given(np.float32, [1.5, 2.0, -3.0, 0.25]),
    "GivenTensorDoubleFill": given(np.float64, [0.1, 2.0, -3.0, 1e300]),
    "GivenTensorBoolFill": given(bool, [1, 0, 0, 1]),
    "GivenTensorInt16Fill": given(np.int16, [1, -2, 3, 4]),
    "GivenTensorIntFill": given(np.int32, [1, -2, 3, 2**31 - 1]),
    "GivenTensorInt64Fill": given(np.int64, [1, -2, 3, 2**62 + 1]),
    "GivenTensorStringFill": given(object, [b"a", b"", b"\x00", b"d"]),
    "UniformFill": [
        *random_fill(min=-2.0, max=3.0),
        ex([floats(3), np.float32(2), np.float32([2])], lambda *_: np.full(3, 2), random_seed=1),
    ],
    "GaussianFill": random_fill(mean=1.0, std=2.0),
    "XavierFill": random_fill(),
    "MSRAFill": random_fill(),
    **detection_examples.EXAMPLES,
    **elementwise_examples.EXAMPLES,
    **layer_examples.EXAMPLES,
    **segment_examples.EXAMPLES,
    **training_examples.EXAMPLES,
}

# These take or make objects, work on blobs by name, or have no output. Their own tests run them in nets.
TESTED_IN_NETS = [
    *["Allgather", "AllgatherRows", "Allreduce", "Barrier", "Broadcast", "NCCLAllreduce", "NCCLBroadcast"],
    *["NCCLReduce", "CloneCommonWorld", "CreateCommonWorld", "DestroyCommonWorld"],
    *["FinishCollective", "StartAllreduce", "StartBroadcast"],
    *["Checkpoint", "CreateDB", "DBExists", "Load", "Save", "TensorProtosDBInput", "VideoInput"],
    *["CloseBlobsQueue", "CreateBlobsQueue", "DequeueBlobs", "EnqueueBlobs", "SafeDequeueBlobs", "SafeEnqueueBlobs"],
    *[
        "AtomicIter",
        "CheckCounterDone",
        "CountDown",
        "CountUp",
        "CreateCounter",
        "Iter",
        "ResetCounter",
        "RetrieveCount",
    ],
    *["Assert", "EnforceFinite", "Free", "RecurrentNetwork", "ZeroGradient"],
    "AtomicAppend",
    "CreateMap",
    "CreateMutex",
    "CreateScope",
    "Do",
    "If",
    "ONNXWhile",
    "Print",
    "ReservoirSampling",
    "While",
]
