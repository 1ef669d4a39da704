"""Examples of the detection operators, for the test of every operator."""

from functools import partial

import numpy as np

import detection_references as ref
from references import in_nhwc, softmax
from support import ex, floats

ANCHORS = np.float32([[-20, -10, 36, 26], [-8, -24, 24, 40], [-50, -50, 66, 66]])
IMAGES = np.float32([[100, 140, 1], [90, 120, 1.5]])


def boxes(count, extent=100, largest=40):
    corners = (floats(count, 2) + 1) / 2 * extent
    return np.hstack([corners, corners + (floats(count, 2) + 1) / 2 * largest])


def regions(count, images=2, **sizes):
    return np.hstack([np.float32(np.arange(count) * images // max(count, 1))[:, None], boxes(count, **sizes)])


def near_the_map(count):
    """Some reach past each edge of a map of 9 x 12 at a scale of a quarter."""
    return regions(count, extent=50, largest=30) - np.float32([0, 9, 9, 9, 9])


def turned(rows):
    return np.hstack([rows[:, :3], np.abs(rows[:, 3:] - rows[:, 1:3]), floats(len(rows), 1) * 180])


def aligned(rows):
    def example(channels, **attributes):
        attributes |= {"pooled_h": 3, "pooled_w": 2, "spatial_scale": 0.25}
        return ex([floats(2, channels, 9, 12), rows], partial(ref.roi_align, **attributes), (1,), **attributes)

    last = ex([floats(2, 9, 12, 4), rows / 4], in_nhwc(ref.roi_align), (1,), order="NHWC")
    return [
        example(3),
        example(32, aligned=1),
        example(64, sampling_ratio=2),
        example(8, aligned=1, sampling_ratio=3),
        last,
    ]


def proposals(**attributes):
    inputs = [floats(2, 3, 6, 8), floats(2, 12, 6, 8) / 2, IMAGES, ANCHORS]
    return ex(inputs, partial(ref.propose, **attributes), (0, 1, 2), **attributes)


def detections(rows, classes, **attributes):
    inputs = [floats(rows, classes), boxes(rows * classes).reshape(rows, -1)]
    return ex(inputs, lambda *given: ref.detect(*given, **attributes)[:3], (0, 1), **attributes)


def transformed(rows, deltas, images):
    scale = images[rows[:, 0].astype(int), 2:]
    each = [
        ref.decode(
            np.tile(row[1:] / size[2], (2, 1)),
            delta.reshape(2, 4) / np.float32([10, 10, 5, 5]),
            *np.round(size[:2] / size[2]),
        )
        for row, delta, size in zip(rows, deltas, images[rows[:, 0].astype(int)], strict=True)
    ]
    return np.reshape(each, (-1, 8)) * scale, np.bincount(rows[:, 0].astype(int))


def collected(first, second, first_scores, second_scores):
    return np.vstack([first, second])[np.argsort(-np.hstack([first_scores, second_scores]), kind="stable")[:30]]


def collected_and_distributed(*inputs):
    return collected(*inputs), *ref.distribute(collected(*inputs))


def transposed(x, w, **attributes):
    inputs = [floats(*x), floats(*w), floats(w[1] * attributes.get("group", 1))]
    last = [np.moveaxis(array, 1, -1).copy() for array in inputs[:2]] + inputs[2:]
    reference = partial(ref.conv_transpose, **attributes)
    return [ex(inputs, reference, **attributes), ex(last, in_nhwc(reference, 2), order="NHWC", **attributes)]


def parabola(x, y):
    return -((np.arange(8, dtype=np.float32) - x) ** 2) - 2 * (np.arange(8, dtype=np.float32)[:, None] - y) ** 2 + 5


def pooling(reference, channels, **attributes):
    attributes["spatial_scale"] = 0.25
    return ex([floats(2, channels, 9, 12), near_the_map(7)], partial(reference, **attributes), (1,), **attributes)


def spreading(rows, *indices, shape=(3, 2, 2), channels=3, **attributes):
    """The adjoint test checks the values."""
    inputs = [
        floats(2, channels, 9, 12),
        rows,
        *(np.full((len(rows), *shape), index, np.int32) for index in indices),
        floats(len(rows), *shape),
    ]
    return [ex(inputs, None, range(1, len(inputs)), spatial_scale=0.25, **attributes)]


LEVELS = [regions(20, largest=900), regions(25, largest=300), floats(20), floats(25)]
TWO_LEVELS = {"rpn_min_level": 3, "rpn_max_level": 4, "rpn_post_nms_topN": 30}
TWO_BY_TWO = {"pooled_h": 2, "pooled_w": 2}
PROPOSALS = [proposals(), proposals(pre_nms_topN=50, post_nms_topN=9, nms_thresh=0.4, min_size=30)]

EXAMPLES = {
    "AliasWithName": [ex([floats(2, 3)], lambda x: x, name="boxes")],
    "BBoxTransform": [
        ex([regions(9), floats(9, 8) * 4, IMAGES], transformed, (0, 1), weights=[10.0, 10.0, 5.0, 5.0], outputs=2)
    ],
    "BatchPermutation": [ex([floats(4, 2, 3), np.int32([2, 0, 3, 1])], lambda x, order: x[order], (0, 1))],
    "BoxWithNMSLimit": [detections(40, 4), detections(60, 5, detections_per_im=17, nms=0.1, legacy_plus_one=0)],
    "CollectAndDistributeFpnRpnProposals": [ex(LEVELS, collected_and_distributed, range(4), **TWO_LEVELS)],
    "CollectRpnProposals": [ex(LEVELS, collected, range(4), **TWO_LEVELS)],
    "ConvTranspose": transposed((2, 5, 4, 3), (5, 32, 2, 2), stride=2)
    + transposed((1, 6, 4, 5), (6, 2, 4, 3), stride=3, pad=1, adj=2, group=3)
    + transposed((2, 2, 3, 3), (2, 3, 1, 3), stride=2),
    "DistributeFpnProposals": [ex([regions(50, largest=900)], ref.distribute)],
    "GenerateProposals": PROPOSALS,
    "GenerateProposalsCPP": PROPOSALS[:1],
    "GroupSpatialSoftmax": [
        ex(
            [floats(2, 6, 4, 5)],
            lambda x: np.moveaxis(softmax(np.moveaxis(x.reshape(2, 2, 3, 4, 5), 2, -1), 4), -1, 2).reshape(x.shape),
            num_classes=3,
        )
    ],
    "HeatmapMaxKeypoint": [
        ex(
            [np.stack([parabola(2.25, 4.5), parabola(5, 1.75)])[None], np.float32([[10, 20, 26, 52]])],
            lambda *_: np.float32([[[15.5, 21], [40, 29], [5, 5], [0, 0]]]),
            (0, 1),
        )
    ],
    "IsEmpty": [ex([floats(2, 3)], lambda _: False), ex([floats(2, 0)], lambda _: True)],
    "MPSCNNGenerateProposalsCPP": PROPOSALS[:1],
    "PSRoIPool": [pooling(ref.ps_roi_pool, 18, group_size=3, output_dim=2)],
    "PSRoIPoolGradient": spreading(near_the_map(5), 0, channels=12, group_size=2, output_dim=3),
    "RMACRegions": [
        ex([floats(2, 1, 4, 6)], lambda _: np.float32([[n, x, 0, x + 3, 3] for n in (0, 1) for x in (0, 2)]), scales=1)
    ],
    "ResizeNearest": [
        ex([floats(2, 32, 3, 4)], lambda x: x.repeat(2, 2).repeat(3, 3), height_scale=2.0, width_scale=3.0),
        ex([floats(1, 4, 6, 3), np.float32([1.5, 0.5])], lambda x, _: x[:, [0, 0, 1, 2, 2, 3], ::2], order="NHWC"),
    ],
    "RoIAlign": aligned(near_the_map(6)),
    "RoIAlignGradient": spreading(near_the_map(5), **TWO_BY_TWO),
    "RoIAlignRotated": aligned(turned(near_the_map(6))),
    "RoIAlignRotatedGradient": spreading(turned(near_the_map(5)), **TWO_BY_TWO),
    "RoIPool": [pooling(ref.roi_pool, channels, pooled_h=4, pooled_w=2) for channels in (3, 32)],
    "RoIPoolGradient": spreading(near_the_map(5), 17, **TWO_BY_TWO),
    "UpsampleBilinear": [
        ex(
            [floats(2, channels, 3, 4)],
            partial(ref.upsample_bilinear, height=7, width=6),
            height_scale=2.5,
            width_scale=1.5,
        )
        for channels in (3, 32)
    ],
    "UpsampleNearest": [ex([floats(2, 3, 4, 5)], lambda x: x.repeat(3, 2).repeat(3, 3), scale=3)],
}
