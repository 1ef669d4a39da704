"""Examples of the elementwise operators and the reductions."""

import math

import numpy as np

from support import counting, ex, floats

erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softplus(x):
    return np.logaddexp(0, x)


def mapped(reference, low=-3, high=3, **attributes):
    def drawn(*shape, dtype):
        return (floats(*shape, dtype=dtype) + 1) / 2 * (high - low) + low

    return [
        ex([drawn(3, 5, 7, dtype=np.float32)], reference, **attributes),
        ex([drawn(41, 20, dtype=np.float64)], reference, **attributes),
    ]


def compared(reference):
    return [ex([floats(4, 6).round(), floats(6).round()], reference), ex([counting(3, 4) % 3, counting(4)], reference)]


def logical(reference):
    return [ex([floats(4, 6) > 0, floats(6) > 0], reference)]


def bitwise(reference):
    return [
        ex([counting(3, 4, dtype=np.int64) * -(3**25), np.int64([5, -1, 1 << 40, 0])], reference),
        *logical(reference),
    ]


def reduced(reference, integers=True):
    cases = [
        ((3, 4, 5), (1,)),
        ((2, 3, 4, 5), (0, 2)),
        ((5, 2, 3), (0, -1)),
        ((2, 40_000), (1,)),
        ((3000, 37), (0,)),
        ((2, 70, 1100), (1,)),
    ]
    return [
        *(
            ex([floats(*shape)], lambda x, a=axes: reference(np.float64(x), axis=a, keepdims=True), axes=list(axes))
            for shape, axes in cases
        ),
        ex([floats(3, 4, dtype=np.float64)], lambda x: reference(x, axis=None, keepdims=False), keepdims=0),
        *(
            [ex([counting(3, 4) * 6 - 30], lambda x: reference(x, axis=0, keepdims=False), (), axes=[0], keepdims=0)]
            * integers
        ),
    ]


def at_an_end(reference, front):
    def limited(x, lengths):
        rows = x.reshape(len(x), -1).T if front else x.reshape(-1, x.shape[-1])
        return np.reshape(
            [reference(row[:n]) for row, n in zip(rows, lengths, strict=True)], x.shape[1:] if front else x.shape[:-1]
        )

    return [
        ex([floats(3, 4, 5)], lambda x: reference(x, (0, 1) if front else (1, 2)), num_reduce_dim=2),
        ex([floats(3, 2, 3), np.int32([1, 3, 2, 2, 1, 3])], limited, ()),
    ]


def top(x, k, axis):
    order = np.argsort(-x, axis, kind="stable").take(range(k), axis)
    return np.take_along_axis(x, order, axis), order, np.take_along_axis(counting(*x.shape), order, axis).ravel()


def weight(value):
    return np.float32([value])


EXAMPLES = {
    **{
        name: mapped(getattr(np, name.lower()))
        for name in ["Abs", "Sign", "Ceil", "Floor", "Exp", "Sin", "Cos", "Sinh", "Cosh"]
    },
    **{name: mapped(getattr(np, name.lower()), 0.2) for name in ["Sqrt", "Cbrt", "Log", "Log1p", "Reciprocal"]},
    **{f"A{name}": mapped(getattr(np, f"arc{name}"), -0.9, 0.9) for name in ["sin", "cos", "tan"]},
    "Tan": mapped(np.tan, -1, 1),
    "Sqr": mapped(np.square),
    "Cube": [*mapped(lambda x: x**3), ex([counting(9) - 4], lambda x: x**3)],
    "Rsqrt": mapped(lambda x: x**-0.5, 0.2),
    "Erf": mapped(erf),
    "Logit": mapped(lambda x: -np.log(1 / x.clip(0.125, 0.875) - 1), 0, 1, eps=0.125),
    "Softplus": [*mapped(softplus), ex([np.float32([-200, 200])], softplus)],
    "Softsign": mapped(lambda x: x / (1 + abs(x))),
    "Elu": mapped(lambda x: np.where(x > 0, x, np.expm1(x) / 2), alpha=0.5),
    "Selu": mapped(lambda x: 1.050701 * np.where(x > 0, x, 1.6732632 * np.expm1(x))),
    "Swish": mapped(lambda x: x * sigmoid(x)),
    "Mish": mapped(lambda x: x * np.tanh(softplus(x))),
    "Gelu": [
        *mapped(lambda x: x * (1 + erf(x / 2**0.5)) / 2),
        *mapped(lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2, fast_gelu=1),
    ],
    "LeakyRelu": mapped(lambda x: np.maximum(x, x / 4), alpha=0.25),
    "ReluN": mapped(lambda x: x.clip(0, 2), n=2.0),
    "ThresholdedRelu": mapped(lambda x: x * (x > 1)),
    "HardSigmoid": mapped(lambda x: (x / 5 + 0.5).clip(0, 1)),
    "Clip": [
        *mapped(lambda x: x.clip(-1, 2), min=-1.0, max=2.0),
        ex([np.float16([np.nan, np.inf, -3])], lambda x: x.clip(0), min=0.0),
    ],
    "ReplaceNaN": [ex([np.float32([np.nan, 2, np.inf])], lambda x: np.where(x == x, x, 5), value=5.0)],
    "IsNaN": [ex([np.float32([np.nan, 2, np.inf])], lambda x: np.uint8(np.isnan(x)))],
    "Scale": mapped(lambda x: x * -1.5, scale=-1.5),
    "ScaleBlobs": [ex([floats(3, 2), floats(4)], lambda a, b: (a * 2, b * 2), scale=2.0)],
    "RowMul": [ex([floats(3, 2, 4), floats(3)], lambda x, w: x * w[:, None, None], (0, 1))],
    "Mod": [
        ex([counting(9) - 4], lambda x: np.fmod(x, -3), divisor=-3),
        ex([counting(9, dtype=np.int64) - 4], lambda x: x % -3, divisor=-3, sign_follow_divisor=1),
    ],
    "Pow": [
        *mapped(np.square, exponent=2.0),
        *mapped(lambda x: x**1.5, 0.2, exponent=1.5),
        ex([floats(2, 3, 4) + 2, floats(3)], lambda a, b: a ** b[:, None], broadcast=1, axis=1),
        ex([floats(3, 1) + 2, floats(4)], np.power),
    ],
    **{
        name: compared(f)
        for name, f in {"LE": np.less_equal, "GE": np.greater_equal, "EQ": np.equal, "NE": np.not_equal}.items()
    },
    **{name: logical(getattr(np, f"logical_{name.lower()}")) for name in ["And", "Or", "Xor"]},
    **{f"Bitwise{name}": bitwise(getattr(np, f"bitwise_{name.lower()}")) for name in ["And", "Or", "Xor"]},
    "Max": [ex(list(floats(3, 4, 5)), lambda *xs: np.max(xs, 0), (0, 1, 2)), ex([counting(4)], lambda x: x)],
    "Min": [ex(list(floats(2, 4, 5)), np.minimum, (0, 1))],
    "SumRelu": [ex(list(floats(2, 4, 5)), lambda a, b: np.maximum(a + b, 0), (0, 1))],
    "WeightedSum": [
        ex([floats(3, 4), weight(2)], np.multiply, grad_on_w=1),
        ex(
            [floats(5), weight(2), floats(5), weight(-1), floats(5), weight(3)],
            lambda a, _, b, __, c, ___: 2 * a - b + 3 * c,
            (0, 2, 4),
            grad_on_w=1,
        ),
    ],
    "Where": [
        ex([floats(3, 4) > 0, floats(3, 4), floats(3, 4)], np.where, (0, 1, 2)),
        ex(
            [np.array([True, False]), np.array([b"a", b"b"], object), np.array([b"c", b"d"], object)],
            np.where,
            (0, 1, 2),
        ),
    ],
    "Conditional": [
        ex([floats(5) > 0, floats(5, 2), floats(5, 2)], lambda c, a, b: np.where(c[:, None], a, b), (0, 1, 2))
    ],
    "Glu": [ex([floats(2, 6, 3)], lambda x: x[:, :3] * sigmoid(x[:, 3:]), dim=1)],
    "ClipTensorByScaling": [
        ex([floats(4), weight(8)], lambda x, _: x / 4, threshold=2.0),
        ex([floats(4), weight(8), weight(5)], lambda x, *_: x, threshold=2.0),
    ],
    "FloatToHalf": [ex([np.float32([0.5, 1e6, -1e6])], lambda x: x.clip(-65504, 65504), clip=1)],
    "HalfToFloat": [ex([floats(5, dtype=np.float16)], np.float32)],
    **{f"Reduce{name}": reduced(getattr(np, name.lower())) for name in ["Sum", "Mean", "Max", "Min"]},
    "ReduceL1": reduced(lambda x, **axes: abs(x).sum(**axes), integers=False),
    "ReduceL2": reduced(lambda x, **axes: np.sqrt((x * x).sum(**axes)), integers=False),
    **{
        f"Reduce{end}{name}": at_an_end(getattr(np, name.lower()), end == "Front")
        for end in ["Front", "Back"]
        for name in ["Sum", "Mean", "Max"]
    },
    "Moments": [ex([floats(3, 4, 5) + 3], lambda x: (x.mean((0, 2)), x.var((0, 2))), axes=[0, 2], keepdims=0)],
    "SumElements": [ex([floats(3, 4)], np.sum), ex([floats(300, 400) + 1], np.mean, average=1)],
    "SumElementsInt": [ex([counting(7)], np.sum)],
    "AveragedLoss": [ex([floats(3, 4)], np.mean)],
    "SumSqrElements": [
        ex([floats(3, 4)], lambda x: (x * x).mean(), average=1),
        ex([floats(9, dtype=np.float16)], lambda x: (x * x).sum()),
    ],
    "LpNorm": [
        ex([floats(3, 4)], lambda x: [abs(x).sum()], p=1),
        ex([floats(3, 4)], lambda x: [(x * x).mean()], average=1),
    ],
    "ReduceTailSum": [ex([floats(3, 4, 2)], lambda x: x.sum((1, 2)))],
    "RowwiseMax": [ex([floats(2, 3, 4)], lambda x: x.max(2))],
    "ColwiseMax": [ex([floats(2, 3, 4)], lambda x: x.max(1))],
    "ArgMax": [
        ex([floats(3, 50, 4).round()], lambda x: x.argmax(1), axis=1, keepdims=0),
        ex([np.float32([[1, np.nan, 3]])], lambda x: [[1]]),
    ],
    "ArgMin": [ex([counting(3, 70_000) % 999], lambda x: x.argmin(1, keepdims=True))],
    "TopK": [
        ex([floats(3, 7, 2)], lambda x: top(x, 4, 1), k=4, axis=1, outputs=3),
        ex([floats(4, 5000).round(2)], lambda x: top(x, 30, 1), k=30, outputs=3),
        ex([np.float32([[1, 2]])], lambda x: ([[2, 1, 0]], [[1, 0, -1]]), k=3),
    ],
    "Unique": [
        ex([(floats(3000) * 40).astype(np.int64) * 3**33], lambda x: np.unique(x, return_inverse=True), outputs=2),
        ex([np.int32([3, -1, 3])], np.unique),
    ],
}
