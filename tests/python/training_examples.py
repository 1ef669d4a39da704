"""Examples of the losses and the optimisers."""

import numpy as np

from elementwise_examples import sigmoid, softplus
from references import softmax
from support import counting, ex, floats

LABELS = np.int32([2, 0, 4, 1])
SIGNS = np.int32([1, -1, -1, 1])
ROWS = np.arange(4)


def of_rows(reference):
    return [ex(list(floats(2, 4, 3, 2)), lambda a, b: reference(a.reshape(4, 6), b.reshape(4, 6)), (0, 1))]


def shares(*shape):
    return softmax(floats(*shape), 1)


def with_loss(x, targets, weights):
    return softmax(x, 1), -(np.log(softmax(x, 1)) * targets * weights[:, None]).sum() / weights.sum()


def by_pixel(x, labels, weights):
    p = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    weights = weights * (labels >= 0)
    return p, -(np.log(np.take_along_axis(p, labels[:, None], 1)[:, 0]) * weights).sum() / weights.sum()


def smooth_l1(difference, beta):
    return np.where(abs(difference) < beta, difference**2 / 2 / beta, abs(difference) - beta / 2)


ANCHOR_LABELS = counting(2, 2, 2, 3) % 4 - 1


def focal(p, foreground):
    return -np.where(foreground, 0.25, 0.75) * (1 - p) ** 2 * np.log(p)


def sigmoid_focal(x, labels, count):
    own = labels[:, :, None] == np.arange(1, 4)[:, None, None]
    return (focal(sigmoid(x.reshape(own.shape) * np.where(own, 1, -1)), own) * (labels[:, :, None] >= 0)).sum() / count[
        0
    ]


def softmax_focal(x, labels, count):
    p = np.exp(x.reshape(2, 2, 3, 2, 3))
    p /= p.sum(2, keepdims=True)
    return (focal(np.take_along_axis(p, labels[:, :, None], 2)[:, :, 0], labels > 0) * (labels >= 0)).sum() / count[
        0
    ], p.reshape(x.shape)


RATE = np.float32([-0.25])
INDICES = np.int64([3, 0, 3, 4])


def adagrad(w, h, g, decay=1):
    g = g + w / 8
    h = decay * h + g * g
    return w - 0.25 * g / (np.sqrt(h) + 1e-5), h


def row_adagrad(w, h, g):
    h = h + (g * g).mean()
    return w - 0.25 * g / (np.sqrt(h) + 1e-5), h


def adadelta(w, h, d, g):
    h = 0.95 * h + 0.05 * g * g
    step = np.sqrt((d + 1e-5) / (h + 1e-5)) * g
    return w - 0.25 * step, h, 0.95 * d + 0.05 * step * step


def adam(w, m, v, g):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return w - 0.25 * (1 - 0.999**4) ** 0.5 / (1 - 0.9**4) * m / (np.sqrt(v) + 1e-5), m, v


def momentum(g, m, w):
    moved = m / 2 - 0.25 * g
    step = 1.5 * moved - m / 2
    return step, moved, w - step


def states(count, *shape):
    return [floats(*shape), *(floats(*shape) + 2 for _ in range(count - 1))]


def dense(rule, count, *more, **attributes):
    return [
        ex(
            [*states(count, *shape), floats(*shape), RATE, *more],
            lambda *all_: rule(*all_[: count + 1]),
            range(count + 1),
            **attributes,
        )
        for shape in [(5, 3), (20_001,)]
    ]


def row_by_row(rule, count):
    def reference(*arrays):
        tables = [table.copy() for table in arrays[:count]]
        for index, row in zip(*arrays[count : count + 2], strict=True):
            for table, value in zip(tables, rule(*(table[index] for table in tables), row), strict=True):
                table[index] = value
        return tuple(tables)

    return reference


def sparse(rule, count, *more, **attributes):
    return [
        ex(
            [*states(count, 5, width), indices, floats(len(indices), width), RATE, *more],
            row_by_row(rule, count),
            (count, count + 1),
            **attributes,
        )
        for indices, width in [(INDICES, 3), (counting(20) * 3 % 5, 2100)]
    ]


def rate(iteration, factor, **attributes):
    return ex([np.int64([iteration])], lambda _: -2 * factor, (), base_lr=-2.0, **attributes)


WARM = {"start_warmup_multiplier": 0.5, "constant_warmup_num_iter": 2, "linear_warmup_num_iter": 4}

EXAMPLES = {
    "SquaredL2Distance": of_rows(lambda a, b: ((a - b) ** 2).sum(1) / 2),
    "L1Distance": of_rows(lambda a, b: abs(a - b).sum(1)),
    "DotProduct": of_rows(lambda a, b: (a * b).sum(1)),
    "CosineSimilarity": of_rows(lambda a, b: (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)),
    "CrossEntropy": [ex([shares(4, 5), shares(4, 5)], lambda p, t: -(t * np.log(p)).sum(1), (0, 1))],
    "LabelCrossEntropy": [ex([shares(4, 5), LABELS], lambda p, at: -np.log(p[ROWS, at]), (0, 1))],
    "SigmoidCrossEntropyWithLogits": [
        ex([floats(2, 3, 4) * 5, shares(2, 3, 4)], lambda x, t: (softplus(x) - x * t).mean(2), (0, 1)),
        ex([floats(3, 4), shares(3, 4)], lambda x, t: ((2 * t - 1) * softplus(-x)).mean(1), (0, 1), log_D_trick=1),
        ex(
            [floats(3, 4), shares(3, 4)],
            lambda x, t: ((1 - t) * softplus(x) - x * t).mean(1),
            (0, 1),
            unjoined_lr_loss=1,
        ),
    ],
    "WeightedSigmoidCrossEntropyWithLogits": [
        ex([floats(3, 4), shares(3, 4), floats(3, 4)], lambda x, t, w: ((softplus(x) - x * t) * w).mean(1), (0, 1, 2))
    ],
    "MarginRankingCriterion": [
        ex([floats(4), floats(4), SIGNS], lambda a, b, y: np.maximum(0.25 - y * (a - b), 0), (0, 1, 2), margin=0.25)
    ],
    "CosineEmbeddingCriterion": [
        ex([np.float32([0.5, 0.5, -0.5, -0.5]), SIGNS], lambda *_: [0.5, 0.25, 0, 1.5], (0, 1), margin=0.25)
    ],
    "MakeTwoClass": [ex([floats(3, 2)], lambda x: np.stack([1 - x, x], 2))],
    "Accuracy": [
        ex(
            [np.float32([[1, 1, 0], [1, 1, 1], [0, 1, 2], [3, 2, 1]]), np.int32([1, 2, 0, 0])],
            lambda *_: 0.5,
            (0, 1),
            top_k=2,
        )
    ],
    "SoftmaxWithLoss": [
        ex([floats(4, 5), LABELS], lambda x, at: with_loss(x, 3 * np.eye(5)[at], np.ones(4)), (0, 1), scale=3.0),
        ex([floats(4, 5), shares(4, 5), floats(4) + 2], with_loss, (0, 1, 2), label_prob=1),
    ],
    "SpatialSoftmaxWithLoss": [ex([floats(2, 3, 2, 3), ANCHOR_LABELS[0], floats(2, 2, 3) + 2], by_pixel, (0, 1, 2))],
    "SmoothL1Loss": [
        ex(
            list(floats(4, 3, 8) * 2),
            lambda x, t, a, b: (b * smooth_l1(a * (x - t), 0.5)).sum() * 2 / 3,
            range(4),
            beta=0.5,
            scale=2.0,
        )
    ],
    "SelectSmoothL1Loss": [
        ex(
            [
                floats(2, 8, 2, 3),
                floats(3, 4) * 2,
                np.float32([[1, 4, 0, 2], [0, 0, 1, 1], [1, 4, 0, 2]]),
                np.float32([3]),
            ],
            lambda x, t, *_: smooth_l1(np.stack([x[1, 4:, 0, 2], x[0, :4, 1, 1], x[1, 4:, 0, 2]]) - t, 1).sum() / 3,
            (1, 2),
        )
    ],
    "SigmoidCrossEntropyLoss": [
        ex(
            [floats(4, 6), counting(4, 6) % 3 - 1],
            lambda x, t, mean=mean: (softplus(x) - x * t)[t >= 0].sum() / (16 if mean else 1),
            (0, 1),
            normalize=mean,
        )
        for mean in (0, 1)
    ],
    "SigmoidFocalLoss": [
        ex([floats(2, 6, 2, 3) * 3, ANCHOR_LABELS, np.float32([5])], sigmoid_focal, (0, 1), gamma=2.0, num_classes=3)
    ],
    "SoftmaxFocalLoss": [
        ex([floats(2, 6, 2, 3) * 3, ANCHOR_LABELS, np.float32([5])], softmax_focal, (0, 1), gamma=2.0, num_classes=3)
    ],
    "Adagrad": dense(lambda *arrays: adagrad(*arrays, decay=0.5), 2, weight_decay=0.125, decay=0.5),
    "SparseAdagrad": sparse(adagrad, 2, weight_decay=0.125),
    "RowWiseSparseAdagrad": [
        ex([floats(5, width), floats(5) + 2, INDICES, floats(4, width), RATE], row_by_row(row_adagrad, 2), (2, 3))
        for width in (3, 9000)
    ],
    "Adadelta": dense(adadelta, 3),
    "SparseAdadelta": sparse(adadelta, 3),
    "Adam": dense(adam, 3, np.int64([3])),
    "SparseAdam": sparse(adam, 3, np.int64([3])),
    "MomentumSGD": [
        ex([floats(5, 3), floats(5, 3), RATE], lambda g, m, _: (m / 2 - 0.25 * g,) * 2, (0, 1), momentum=0.5)
    ],
    "MomentumSGDUpdate": [
        ex(
            [floats(5, 3), floats(5, 3), RATE, floats(5, 3)],
            lambda g, m, _, w: momentum(g, m, w),
            (0, 1, 3),
            momentum=0.5,
            nesterov=1,
        )
    ],
    "SparseMomentumSGDUpdate": [
        ex(
            [floats(2, 3), floats(2, 3), RATE, floats(2, 3), np.int32([1, 0])],
            lambda g, m, _, w, __: (momentum(g, m[::-1], w)[0], *momentum(g[::-1], m, w)[1:]),
            (0, 4),
            momentum=0.5,
            nesterov=1,
        )
    ],
    "RmsProp": [
        ex(
            [floats(4), floats(4) + 2, floats(4), RATE],
            lambda g, v, m, _: (
                step := m / 2 - 0.25 * g / np.sqrt(0.9 * v + 0.1 * g * g + 1e-5),
                0.9 * v + 0.1 * g * g,
                step,
            ),
            (0, 1, 2),
            momentum=0.5,
        )
    ],
    "Lars": [ex([np.float32([3, 4]), np.float32([6, 8]), *np.float32([[1.5], [2], [9]])], lambda *_: [0.5], (0, 1))],
    "LearningRate": [
        rate(7, 1, policy="fixed"),
        rate(7, 0.25, policy="step", stepsize=3, gamma=0.5),
        rate(3, 0.125, policy="exp", gamma=0.5),
        rate(6, 0.5, policy="inv", gamma=0.5, power=0.5),
        rate(6, 1 / 16, policy="poly", max_iter=8, power=2.0),
        rate(2, 0.75, policy="linearWarmup", num_iter=4, start_multiplier=0.5),
        rate(2, 0.5, policy="constantWarmup", num_iter=4),
        rate(4, 3, policy="gate", num_iter=4, multiplier_1=2.0, multiplier_2=3.0),
        rate(4, 2, policy="pieceWarmup", m1=1.0, m2=2.0, m3=3.0, n1=4, n2=5),
        *(rate(6, first, policy="alter", active_period=2, inactive_period=3, active_first=first) for first in (0, 1)),
        rate(10, 0.5, policy="hill", num_iter=4, start_multiplier=0.1, gamma=0.5, power=0.5, end_multiplier=0.1),
        rate(3, 0.75, policy="slope", num_iter_1=2, num_iter_2=4, multiplier_1=1.0, multiplier_2=0.5),
        rate(10, 1.5, policy="cyclical", max_lr=6.0, stepsize=4, decay=0.5),
        rate(8, 1, policy="cosine", min_lr=1.0, max_lr=3.0, period=4, t_mult=2.0, lr_shrink=0.5),
        rate(25, 0.3, policy="cosine"),
        rate(4, 0.75, policy="constantThenLinearWarmup", **WARM),
        rate(8, 2, policy="compositeCyclical", cyclical_max_lr=6.0, cyclical_step_size=4, **WARM),
        rate(8, 2, policy="compositeCosine", cosine_min_lr=1.0, cosine_max_lr=3.0, cosine_period=4, **WARM),
        *(
            rate(
                iteration,
                factor,
                policy="composite",
                sub_policy_num_iters=[2, 9],
                sub_policy_0_policy="fixed",
                sub_policy_1_policy="exp",
                sub_policy_1_gamma=0.5,
                sub_policy_1_lr_scale=2.0,
            )
            for iteration, factor in [(2, 1), (3, 0.25)]
        ),
    ],
}
