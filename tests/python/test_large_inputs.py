"""Kernels that only many rows, many planes or often repeated indices reach."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import doppio as dp
from support import assert_close, assert_same, floats

RATE = np.float32([-0.1])


def hot_indices(count, rows):
    """A few rows are named very often, most once or never."""
    return (np.random.default_rng(0).zipf(1.3, count) - 1) % rows


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize("decay", [0.0, 0.125])
def test_adagrad_takes_repeated_indices_in_order(width, by_row, decay, device):
    indices, table, gradient = hot_indices(1500, 50), floats(50, width), floats(1500, width)
    moments = np.ones(50 if by_row else (50, width), np.float32)
    operator = dp.ops.RowWiseSparseAdagrad if by_row else dp.ops.SparseAdagrad
    got = operator(table.copy(), moments.copy(), indices, gradient, RATE, weight_decay=decay, device=device)
    for row, given in zip(indices, gradient, strict=True):
        g = given + decay * table[row]
        moments[row] += np.mean(g * g) if by_row else g * g
        table[row] += RATE * g / (np.sqrt(moments[row]) + 1e-5)
    assert_close(got[0].numpy(), table)
    assert_close(got[1].numpy(), moments)


@pytest.mark.parametrize("rows", [1, 255, 256, 257])
def test_scatters_of_many_indices(rows, device):
    indices, table, slices = hot_indices(100_000, rows), floats(rows, 2), floats(100_000, 2)
    assigned, summed = table.copy(), table * np.float64(-1) ** np.bincount(indices, minlength=rows)[:, None]
    for row, values in zip(indices, slices, strict=True):
        assigned[row] = values
    np.add.at(summed, indices, slices * 0.5)
    assert_same(dp.ops.ScatterAssign(table.copy(), indices, slices, device=device).numpy(), assigned)
    weighted = dp.ops.ScatterWeightedSum(table.copy(), np.float32(-1), indices, slices, np.float32(0.5), device=device)
    assert_close(weighted.numpy(), summed, 1e-4)

    indices[777] = rows
    with pytest.raises(dp.Error, match=f"index {rows}"):
        dp.ops.ScatterAssign(table, indices, slices, device=device).numpy()


def test_unique_of_many_values(device):
    values = np.random.default_rng(0).integers(-40_000, 40_000, 400_000) * (1 << 44)
    for got, want in zip(
        dp.ops.Unique(values, outputs=2, device=device), np.unique(values, return_inverse=True), strict=True
    ):
        assert_same(np.int64(got.numpy()), want)


def test_many_segments_among_long_runs_of_empty_ones(device):
    lengths = np.random.default_rng(0).integers(0, 4, 900_000, np.int32)
    lengths[1000:200_000] = 0
    starts, ids = np.int32(lengths.cumsum() - lengths), np.int32(np.arange(len(lengths)).repeat(lengths))
    assert_same(dp.ops.LengthsToRanges(lengths, device=device).numpy(), np.stack([starts, lengths], 1))
    assert_same(dp.ops.LengthsToSegmentIds(lengths, device=device).numpy(), ids)
    assert_same(dp.ops.LengthsRangeFill(lengths, device=device).numpy(), np.int32(np.arange(len(ids)) - starts[ids]))
    slopes = floats(len(lengths), 1)
    spread = dp.ops.LengthsMeanGradient(slopes, lengths, device=device)
    assert_close(spread.numpy(), slopes[ids] / lengths[ids, None])


@pytest.mark.parametrize("width", [1, 3, 10, 16, 17, 64, 65, 200, 256, 257])
def test_many_short_rows(width, device):
    x = floats(20_000, width)
    wide = np.float64(x)
    assert_close(dp.ops.ReduceSum(x + 2, axes=[1], keepdims=0, device=device).numpy(), (wide + 2).sum(1))
    powers = np.exp(wide)
    assert_close(dp.ops.Softmax(x, device=device).numpy(), powers / powers.sum(1, keepdims=True))
    normal = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5)
    assert_close(dp.ops.LayerNorm(x, outputs=3, device=device)[0].numpy(), normal, 1e-4)
    blocks = wide.reshape(4000, 5, width)
    for axes in [1], [0, 2]:
        _, variance = dp.ops.Moments(np.float32(blocks), axes=axes, keepdims=0, device=device)
        assert_close(variance.numpy(), blocks.var(tuple(axes)))


@pytest.mark.parametrize("name", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize(("stride", "side"), [(1, 90), (2, 41)])
def test_pooling_many_planes(name, stride, side, device):
    x, attributes = floats(7, 11, side, side + 1), {"kernel": 3, "stride": stride, "pad": 1}
    around = [(0, 0), (0, 0), (1, 1), (1, 1)]
    padded = np.pad(np.float64(x), around, constant_values=np.nan)
    windows = sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::stride, ::stride]
    inside = np.sum(windows == windows, (4, 5))
    y = {
        "MaxPool": np.nanmax(windows, (4, 5)),
        "AveragePool": np.nanmean(windows, (4, 5)),
        "LpPool": np.sqrt(np.nansum(windows**2, (4, 5))),
    }[name]
    assert_close(getattr(dp.ops, name)(x, device=device, **attributes).numpy(), y)

    dy, dx = floats(*y.shape), np.zeros_like(padded)
    for down, across in np.ndindex(3, 3):
        tap = windows[..., down, across]
        slope = {"MaxPool": tap == y, "AveragePool": 1 / inside, "LpPool": tap / y}[name]
        dx[:, :, down::stride, across::stride][:, :, : y.shape[2], : y.shape[3]] += dy * slope
    got = getattr(dp.ops, f"{name}Gradient")(x, np.float32(y), dy, device=device, **attributes)
    assert_close(got.numpy(), dx[:, :, 1:-1, 1:-1])


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (3, 2)])
def test_col2im_is_the_transpose_of_im2col(order, stride, dilation, device):
    x = floats(9, 21, 22, 23)
    attributes = {"kernels": [3, 2], "stride": stride, "dilation": dilation, "pads": [2, 0, 1, 3], "order": order}
    places = dp.ops.Im2Col(np.float32(np.arange(1, x.size + 1)).reshape(x.shape), **attributes).numpy()
    patches = floats(*places.shape)
    sums = np.bincount(np.int64(places).ravel(), patches.ravel(), x.size + 1)[1:]
    assert_close(dp.ops.Col2Im(patches, x, device=device, **attributes).numpy(), sums.reshape(x.shape))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize(("shape", "axes"), [((4001, 7, 80), (1,)), ((301, 64, 80), (0, 2)), ((3, 2, 70_000, 2), (1,))])
def test_reductions_along_many_columns(dtype, shape, axes, device):
    x = np.round(floats(*shape) * 100).astype(dtype)
    for operator, want in (dp.ops.ReduceSum, x.sum(axes, dtype)), (dp.ops.ReduceMin, x.min(axes)):
        assert_same(operator(x, axes=axes, keepdims=0, device=device).numpy(), want)


@pytest.mark.parametrize("width", [10, 50, 256, 257, 1000, 1024])
def test_softmax_over_many_rows_that_fit_a_warps_registers(device, width):
    x = 30 * floats(2048, width)
    x[1, 5], x[2, 7] = -np.inf, np.nan
    weights = np.exp(x - x.max(1, keepdims=True))
    assert_close(dp.ops.Softmax(x, device=device), weights / weights.sum(1, keepdims=True))


@pytest.mark.parametrize("side", [3, 20, 50])
@pytest.mark.parametrize("source", ["instances", "instances with statistics", "groups of one", "groups of three"])
def test_gradients_of_image_norms(source, side, device):
    (x, dy), (scale, bias) = floats(2, 3, 6, side, side), floats(2, 6)
    groups = 2 if source == "groups of three" else 6
    rows = np.float64(x).reshape(3, groups, -1)
    mean, factor = rows.mean(2, keepdims=True), (rows.var(2, keepdims=True) + 1e-5) ** -0.5
    normal, g = (rows - mean) * factor, (dy * scale[:, None, None]).reshape(rows.shape)
    dx = factor * (g - g.mean(2, keepdims=True) - normal * (g * normal).mean(2, keepdims=True))
    wanted = dx.reshape(x.shape), (dy * normal.reshape(x.shape)).sum((0, 2, 3)), np.float64(dy).sum((0, 2, 3))

    statistics = [] if source == "instances" else np.float32([mean, factor])[..., 0]
    if source.startswith("groups"):
        got = dp.ops.GroupNormGradient(dy, x, scale, bias, *statistics, group=groups, device=device)
    else:
        got = dp.ops.InstanceNormGradient(x, scale, bias, dy, *statistics, device=device)
    for ours, exact in zip(got, wanted, strict=True):
        assert_close(ours.numpy(), exact, 1e-4)
