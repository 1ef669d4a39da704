"""The detection operators in plain NumPy, written for clarity."""

import itertools
import math

import numpy as np


def _bilinear(image, y, x):
    height, width = image.shape[1:]
    if not (-1 <= y <= height and -1 <= x <= width):
        return np.zeros(len(image))
    rows = np.maximum(0, 1 - np.abs(np.arange(height) - np.clip(y, 0, height - 1)))
    columns = np.maximum(0, 1 - np.abs(np.arange(width) - np.clip(x, 0, width - 1)))
    return image @ columns @ rows


def roi_align(maps, regions, pooled_h=1, pooled_w=1, spatial_scale=1.0, sampling_ratio=0, aligned=0):
    """Rows of six numbers are rotated boxes."""
    result = np.zeros((len(regions), maps.shape[1], pooled_h, pooled_w))
    for out, (image, *box) in zip(result, regions.astype(np.float64), strict=True):
        first, second = np.reshape(box[:4], (2, 2)) * spatial_scale
        size = second if len(box) == 5 else second - first
        size = size if aligned else np.maximum(size, 1)
        centre = (first if len(box) == 5 else first + size / 2) - 0.5 * aligned
        angle = math.radians(box[4]) if len(box) == 5 else 0
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        bins = np.array([pooled_w, pooled_h])
        samples = np.full(2, sampling_ratio) if sampling_ratio > 0 else np.ceil(size / bins).astype(int)
        for at in itertools.product(*map(range, bins * samples)):
            x, y = centre + turn @ (((np.add(at, 0.5)) / (bins * samples) - 0.5) * size)
            out[:, at[1] // samples[1], at[0] // samples[0]] += _bilinear(maps[int(image)], y, x) / samples.prod()
    return result


def _bins(maps, regions, rows, columns, edges):
    for index, (image, *box) in enumerate(regions):
        for i, j in itertools.product(range(rows), range(columns)):
            (top, bottom), (left, right) = np.maximum(
                [edges(box[1], box[3], i, rows), edges(box[0], box[2], j, columns)], 0
            )
            yield index, i, j, maps[int(image), :, top:bottom, left:right].reshape(maps.shape[1], -1)


def roi_pool(maps, regions, pooled_h, pooled_w, spatial_scale):
    def edges(low, high, index, count):
        first = round(low * spatial_scale)
        size = max(round(high * spatial_scale) - first + 1, 1)
        return first + index * size // count, first - (-(index + 1) * size // count)

    result = np.zeros((len(regions), maps.shape[1], pooled_h, pooled_w))
    for index, i, j, pixels in _bins(maps, regions, pooled_h, pooled_w, edges):
        result[index, :, i, j] = pixels.max(1) if pixels.size else 0
    return result


def ps_roi_pool(maps, regions, group_size, output_dim, spatial_scale):
    def edges(low, high, index, count):
        first = round(low) * spatial_scale
        size = max((round(high) + 1) * spatial_scale - first, 0.1) / count
        return math.floor(first + index * size), math.ceil(first + (index + 1) * size)

    result = np.zeros((len(regions), output_dim, group_size, group_size))
    for index, i, j, pixels in _bins(maps, regions, group_size, group_size, edges):
        result[index, :, i, j] = pixels.mean(1).reshape(result.shape[1:])[:, i, j] if pixels.size else 0
    return result


def overlaps(box, boxes, one):
    shared = np.maximum(np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2]) + one, 0).prod(1)
    return shared / ((box[2:] - box[:2] + one).prod() + (boxes[:, 2:] - boxes[:, :2] + one).prod(1) - shared)


def suppress(boxes, scores, threshold, one, weigh=None, least=0.001):
    """The kept indices with their scores. With `weigh` it is soft."""
    scores, kept = scores.copy(), []
    pending = np.arange(len(scores))
    while len(pending):
        best = pending[scores[pending].argmax()]
        kept.append((best, scores[best]))
        pending = pending[pending != best]
        shared = overlaps(boxes[best], boxes[pending], one)
        if weigh:
            scores[pending] *= weigh(shared)
        pending = pending[scores[pending] >= least if weigh else shared <= np.float32(threshold)]
    return kept


def detect(scores, boxes, score_thresh=0.05, nms=0.3, detections_per_im=100, legacy_plus_one=1, weigh=None):
    """For one image: scores, boxes, classes and rows."""
    found = []
    for label in range(1, scores.shape[1]):
        rows = np.flatnonzero(scores[:, label] > np.float32(score_thresh))
        own = boxes[rows, 4 * label : 4 * label + 4]
        kept = suppress(own, scores[rows, label], nms, legacy_plus_one, weigh)
        found += [(score, own[i], label, rows[i]) for i, score in kept]
    best = sorted(sorted(range(len(found)), key=lambda i: -found[i][0])[: detections_per_im or None])
    return tuple(np.array([found[i][column] for i in best]) for column in range(4))


def decode(boxes, deltas, height, width, one=1):
    size = boxes[:, 2:] - boxes[:, :2] + one
    centre = boxes[:, :2] + size / 2 + deltas[:, :2] * size
    size = size * np.exp(np.minimum(deltas[:, 2:], np.float32(np.log(62.5))))
    return np.clip(np.hstack([centre - size / 2, centre + size / 2 - one]), 0, np.float32([width, height] * 2) - one)


def propose(scores, deltas, im_info, anchors, pre_nms_topN=6000, post_nms_topN=300, nms_thresh=0.7, min_size=16):
    regions, kept_scores = [], []
    for image, (height, width, scale) in enumerate(im_info):
        order = np.argsort(-scores[image].ravel(), kind="stable")[: pre_nms_topN if pre_nms_topN > 0 else None]
        anchor, y, x = np.unravel_index(order, scores.shape[1:])
        moved = anchors[anchor] + np.float32(np.stack([x, y, x, y], 1) * 16)
        boxes = decode(moved, deltas[image].reshape(len(anchors), 4, *scores.shape[2:])[anchor, :, y, x], height, width)
        large = (boxes[:, 2:] - boxes[:, :2] + 1 >= min_size * scale).all(1)
        kept = suppress(boxes[large], scores[image].ravel()[order][large], nms_thresh, 1)
        for index, score in kept[: post_nms_topN if post_nms_topN > 0 else None]:
            regions.append([image, *boxes[large][index]])
            kept_scores.append(score)
    return np.reshape(regions, (-1, 5)), np.array(kept_scores)


def distribute(regions, lowest=2, highest=5):
    size = np.sqrt((regions[:, 3:] - regions[:, 1:3] + 1).prod(1))
    levels = np.clip(np.floor(4 + np.log2(size / 224 + 1e-6)), lowest, highest)
    places = np.argsort(np.argsort(levels, kind="stable"))
    return (*(regions[levels == level] for level in range(lowest, highest + 1)), places)


def conv_transpose(x, w, b=0, stride=1, pad=0, adj=0, group=1):
    (count, channels, height, width), (_, each, *kernel) = x.shape, w.shape
    size = (np.array([height, width]) - 1) * stride + kernel + adj
    whole = np.zeros((count, group, each, *size))
    parts = np.einsum(
        "ngchw,gcoij->ijngohw",
        x.reshape(count, group, channels // group, height, width),
        w.reshape(group, -1, each, *kernel),
    )
    for i, j in itertools.product(*map(range, kernel)):
        whole[..., i : i + height * stride : stride, j : j + width * stride : stride][..., :height, :width] += parts[
            i, j
        ]
    return whole.reshape(count, group * each, *size)[..., pad : size[0] - pad, pad : size[1] - pad] + np.reshape(
        b, (-1, 1, 1)
    )


def upsample_bilinear(x, height, width):
    def weights(count, size):
        return np.maximum(0, 1 - np.abs(np.linspace(0, size - 1, count)[:, None] - np.arange(size)))

    return weights(height, x.shape[2]) @ x @ weights(width, x.shape[3]).T
