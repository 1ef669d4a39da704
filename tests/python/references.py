"""Operators in plain NumPy, for the tests to compare with."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def _windows(x, kernel, strides, pads, dilations, fill):
    """(batch, channel, outputs..., kernel...)"""
    rank = len(kernel)
    strides, pads, dilations = strides or [1] * rank, pads or [0] * 2 * rank, dilations or [1] * rank
    padded = np.pad(
        x.astype(np.float64), [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)], constant_values=fill
    )
    reach = [(size - 1) * dilation + 1 for size, dilation in zip(kernel, dilations, strict=True)]
    steps = [slice(None, None, step) for step in [1, 1, *strides, *dilations]]
    return sliding_window_view(padded, reach, axis=tuple(range(2, 2 + rank)))[tuple(steps)]


def conv(x, w, b=None, strides=None, pads=None, dilations=None, group=1):
    rank = x.ndim - 2
    windows = _windows(x, w.shape[2:], strides, pads, dilations, 0)
    summed = ([1, *range(2 + rank, 2 + 2 * rank)], range(1, 2 + rank))
    parts = [
        np.tensordot(part, filters, summed)
        for part, filters in zip(np.split(windows, group, 1), np.split(w, group), strict=True)
    ]
    return np.moveaxis(np.concatenate(parts, -1) + (0 if b is None else b), -1, 1)


def pool(reduce, x, kernel, strides=None, pads=None, fill=np.nan):
    return reduce(_windows(x, kernel, strides, pads, None, fill), axis=tuple(range(-len(kernel), 0)))


def in_nhwc(function, images=1):
    def converted(*arrays):
        result = function(*[np.moveaxis(array, -1, 1) for array in arrays[:images]], *arrays[images:])
        return np.moveaxis(result, 1, -1)

    return converted


def softmax(x, axis):
    axes = tuple(range(axis, x.ndim))
    weights = np.exp(x - x.max(axes, keepdims=True))
    return weights / weights.sum(axes, keepdims=True)


def batch_norm(x, scale, bias, mean, var):
    return np.moveaxis((np.moveaxis(x, 1, -1) - mean) / np.sqrt(var + 1e-5) * scale + bias, -1, 1)


def batch_norm_training(x, scale, bias, running_mean, running_var):
    axes = (0, *range(2, x.ndim))
    mean, var = x.mean(axes), x.var(axes)
    running = 0.9 * running_mean + 0.1 * mean, 0.9 * running_var + 0.1 * x.var(axes, ddof=1)
    return batch_norm(x, scale, bias, mean, var), *running, mean, 1 / np.sqrt(var + 1e-5)


def lrn(x, size, alpha, beta, bias):
    squares = np.pad(x * x, [(0, 0), (size // 2, size // 2), (0, 0), (0, 0)])
    return x / (bias + alpha * sliding_window_view(squares, size, axis=1).mean(-1)) ** beta


def sparse_lengths_sum(data, indices, lengths):
    return np.stack([data[part].sum(0, dtype=np.float64) for part in np.split(indices, np.cumsum(lengths)[:-1])])


def segments(data, lengths):
    return np.split(data, np.cumsum(lengths)[:-1])


def add_padding(data, lengths, start, end, before, after):
    def rows(pad, count):
        return np.broadcast_to(np.asarray(pad, data.dtype), (count, *data.shape[1:]))

    parts = [part for segment in segments(data, lengths) for part in (rows(start, before), segment, rows(end, after))]
    return np.concatenate(parts)


def embedded(like, index, values):
    result = np.zeros_like(like)
    result[index] = values
    return result


def sparse_to_dense(indices, values, rows):
    result = np.zeros((rows, *values.shape[indices.ndim :]), values.dtype)
    np.add.at(result, indices, values)
    return result
