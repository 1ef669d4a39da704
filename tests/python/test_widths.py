"""Rows that are narrower and wider than a vector, or than a block of a kernel's registers, with a remainder."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import detection_references
import doppio as dp
from detection_examples import near_the_map, turned
from layer_examples import LENGTHS_AND_STEP, gru, lstm
from segment_examples import quantize, restored
from support import assert_close, assert_same, floats

every_width = pytest.mark.parametrize("width", [1, 2, 7, 15, 16, 33, 100, 243])


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 15, 16, 33, 100, 243, 256, 257, 273, 530])
@pytest.mark.parametrize("quantized", [False, True])
def test_lookups_in_a_table_that_is_fetched_ahead(width, quantized, device):
    table = floats(300_000 // width, width + quantized)
    table = quantize(table) if quantized else table
    lengths = np.int32([0, 1, 40, 0, 3])
    indices, weights = np.arange(44) * 1009 % len(table), floats(44)
    terms = (restored(table) if quantized else table)[indices] * weights[:, None]
    operator = dp.ops.SparseLengthsWeightedSumFused8BitRowwise if quantized else dp.ops.SparseLengthsWeightedSum
    sums = operator(table, weights, indices, lengths, device=device)
    assert_close(sums.numpy(), [rows.sum(0) for rows in np.split(terms, lengths.cumsum()[:-1])])


@every_width
def test_extremes_and_their_places(width, device):
    rows = np.float32(np.eye(width))
    for x in (rows, np.where(rows, np.nan, rows), np.maximum(rows, rows[::-1])):
        assert_same(dp.ops.ReduceMax(x, axes=[1], keepdims=0, device=device).numpy(), x.max(1))
        assert_same(dp.ops.ArgMax(x, keepdims=0, device=device).numpy(), x.argmax(1))


@every_width
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_reductions_of_several_blocks_of_rows(width, dtype, device):
    x = np.rint(floats(601, width) * 9).astype(dtype)
    if x.dtype.kind == "f":
        x[::97, width // 2] = np.nan
    for name, reference in ("Sum", np.sum), ("Max", np.max), ("Min", np.min):
        reduced = getattr(dp.ops, f"Reduce{name}")(x, axes=[1], keepdims=0, device=device)
        np.testing.assert_array_equal(reduced.numpy(), reference(x, 1))
    assert_same(dp.ops.ArgMax(x, keepdims=0, device=device).numpy(), x.argmax(1))
    assert_same(dp.ops.ArgMin(x, keepdims=0, device=device).numpy(), x.argmin(1))


@every_width
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_offsets(width, dtype, device):
    lengths = np.arange(width, dtype=dtype) % 7
    assert dp.ops.LengthsToOffsets(lengths, device=device).tolist() == (lengths.cumsum() - lengths).tolist()


@every_width
def test_places_in_segments(width, device):
    lengths = np.arange(3000, dtype=np.int32) * 5 % (width + 1)
    places = dp.ops.LengthsRangeFill(lengths, device=device)
    assert_same(places.numpy(), np.concatenate([np.arange(length, dtype=np.int32) for length in lengths]))
    ids = dp.ops.LengthsToSegmentIds(lengths, device=device)
    assert_same(ids.numpy(), np.arange(3000, dtype=np.int32).repeat(lengths))


@every_width
def test_softmax_and_its_loss(width, device):
    x, labels = floats(150, width) * 60, np.arange(150) % width
    logarithms = np.float64(x) - np.logaddexp.reduce(np.float64(x), 1, keepdims=True)
    assert_close(dp.ops.Softmax(x, device=device).numpy(), np.exp(logarithms))
    p, loss = dp.ops.SoftmaxWithLoss(x, labels, device=device)
    assert_close(p.numpy(), np.exp(logarithms))
    assert_close(loss.numpy(), -logarithms[np.arange(150), labels].mean())


@every_width
@pytest.mark.parametrize(
    ("name", "reference", "gates", "attributes"),
    [("LSTMUnit", lstm, 4, {"forget_bias": 1.0}), ("GRUUnit", gru, 3, {"drop_states": 1})],
)
def test_cells_and_their_gradients(width, name, reference, gates, attributes, device):
    count = gates - 2
    states, summed, slopes = floats(count, 1, 3, width), floats(1, 3, gates * width), floats(count, 1, 3, width)
    inputs = [*states, summed, *LENGTHS_AND_STEP]
    results = getattr(dp.ops, name)(*inputs, device=device, **attributes)
    results = [result.numpy() for result in (results if count > 1 else [results])]
    assert_close(results, np.reshape(reference(*inputs), slopes.shape))

    gradients = getattr(dp.ops, f"{name}Gradient")(*inputs, *results, *slopes, device=device, **attributes)
    for i, gradient in enumerate(gradients):
        step = floats(*inputs[i].shape, dtype=np.float64) * 1e-6
        wide = [np.float64(array) for array in inputs]
        up, down = (np.array(reference(*wide[:i], wide[i] + by, *wide[i + 1 :])) for by in (step, -step))
        assert_close(np.sum(gradient.numpy() * step) * 1e6, np.sum(slopes * (up - down)) * 5e5, 1e-4)

    def many(arrays):
        """Each sequence fifty times."""
        return [x if x.shape == (1,) else x.repeat(50, min(x.ndim - 1, 1)) for x in arrays]

    for suffix, given, wanted in ("", inputs, results), ("Gradient", [*inputs, *results, *slopes], gradients):
        got = getattr(dp.ops, name + suffix)(*many(given), device=device, **attributes)
        for ours, once in zip(got if isinstance(got, tuple) else [got], wanted, strict=True):
            assert_close(ours.numpy(), dp.asarray(once).numpy().repeat(50, 1))


@pytest.mark.parametrize("channels", [1, 2, 3, 5, 7, 33, 1030])
@pytest.mark.parametrize("side", [12, 40], ids=["transposed first", "read from its planes"])
@pytest.mark.parametrize("name", ["RoIAlign", "RoIAlignRotated"])
def test_aligned_regions(name, channels, side, device):
    maps, regions = floats(2, channels, side, side), near_the_map(4)
    regions = turned(regions) if name == "RoIAlignRotated" else regions
    attributes = {"pooled_h": 3, "pooled_w": 2, "spatial_scale": 0.25}
    pooled = getattr(dp.ops, name)(maps, regions, device=device, **attributes)
    assert_close(pooled.numpy(), detection_references.roi_align(maps, regions, **attributes))


@pytest.mark.parametrize("period", [1, 2, 3, 7])
def test_noise_repeats_with_any_period(period, device):
    noise, black = floats(period), np.zeros((2, 3, 5, 4), np.uint8)
    image = dp.ops.PackedInt8BGRANHWCToNCHWCStylizerPreprocess(black, np.zeros(3, np.float32), noise, device=device)
    assert_same(image.numpy(), np.stack([np.moveaxis(np.resize(noise, (3, 5, 3)), 2, 0)] * 2))


@pytest.mark.parametrize("channels", [1, 3, 10, 41, 64])
@pytest.mark.parametrize("layout", [(0, 1, 2, 3), (0, 2, 3, 1), (0, 3, 2, 1)])
def test_maps_of_any_depth(channels, layout, device):
    maps = floats(2, channels, 13, 12)
    x = dp.asarray(maps.transpose(layout).copy(), device=device).permute(np.argsort(layout))
    for down, across in (2.0, 2.0), (2.5, 2.0), (3.0, 0.75):
        rows, columns = (np.int64(np.arange(int(n * by)) / by) for n, by in ((13, down), (12, across)))
        scales = {"height_scale": down, "width_scale": across}
        assert_same(dp.ops.ResizeNearest(x, **scales).numpy(), maps[:, :, rows][..., columns])
        smooth = detection_references.upsample_bilinear(maps, len(rows), len(columns))
        assert_close(dp.ops.UpsampleBilinear(x, **scales).numpy(), smooth)

    regions, attributes = near_the_map(4), {"pooled_h": 3, "pooled_w": 2, "spatial_scale": 0.25}
    pooled = dp.ops.RoIPool(x, regions, is_test=1, **attributes)
    assert_close(pooled.numpy(), detection_references.roi_pool(maps, regions, **attributes))
    filters = floats(channels, channels, 3, 3)
    spread = dp.ops.ConvTranspose(x, filters, kernel=3, stride=2)
    assert_close(spread.numpy(), detection_references.conv_transpose(maps, filters, stride=2), 1e-4)
    for mode in "constant", "reflect", "edge":
        padded = dp.ops.PadImage(x, pads=[2, 1, 0, 3], mode=mode)
        assert_same(padded.numpy(), np.pad(maps, [(0, 0), (0, 0), (2, 0), (1, 3)], mode))
    cropped = dp.ops.PadImage(x, pads=[-2, -1, 1, -3])
    assert_same(cropped.numpy(), np.pad(maps[..., 2:, 1:-3], [(0, 0), (0, 0), (0, 1), (0, 0)]))
    means = floats(2, channels, 1, 1)
    returned = dp.ops.AveragePoolGradient(x, means, means, global_pooling=1)
    assert_close(returned.numpy(), np.broadcast_to(means / maps[0, 0].size, maps.shape))


@pytest.mark.parametrize(("down", "across"), [(2.0, 2.0), (0.25, 1.75), (5.5, 0.125)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_interpolation_of_planes_larger_than_a_tile(down, across, dtype, device):
    maps = floats(2, 2, 37, 600).astype(dtype)
    want = detection_references.upsample_bilinear(np.float32(maps), int(37 * down), int(600 * across))
    got = dp.ops.UpsampleBilinear(maps, height_scale=down, width_scale=across, device=device)
    assert_close(np.float32(got.numpy()), want, 2e-3)


@pytest.mark.parametrize("channels", [2, 4, 7, 19])
@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 2)])
def test_depthwise_windows_of_five(channels, stride, dilation, device):
    maps, filters = floats(1, channels, 9, 23), floats(channels, 1, 5, 5)
    padded = np.pad(maps, [(0, 0), (0, 0), (2, 2), (2, 2)])
    windows = sliding_window_view(padded, [4 * dilation + 1] * 2, (2, 3))[
        :, :, ::stride, ::stride, ::dilation, ::dilation
    ]
    got = dp.ops.Conv(maps, filters, kernel=5, pad=2, stride=stride, dilation=dilation, group=channels, device=device)
    assert_close(got.numpy(), np.einsum("nchwij,cij->nchw", windows, filters[:, 0]))


@pytest.mark.parametrize("channels", [1, 3, 9])
@pytest.mark.parametrize("name", ["ResizeNearest", "UpsampleBilinear"])
@pytest.mark.parametrize(("down", "across"), [(2.0, 3.0), (2.5, 0.3), (0.15, 1.1), (7.3, 1.0)])
@pytest.mark.parametrize("layout", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_a_resize_and_its_gradient_are_transposes(channels, name, down, across, layout, device):
    scales = {"height_scale": down, "width_scale": across}
    each_pixel = getattr(dp.ops, name)(np.float32(np.eye(70)).reshape(70, 1, 7, 10), **scales).numpy()[:, 0]
    slopes = floats(2, channels, *each_pixel.shape[1:])
    dy = dp.asarray(slopes.transpose(layout).copy(), device=device).permute(np.argsort(layout))
    dx = getattr(dp.ops, f"{name}Gradient")(dy, floats(2, channels, 7, 10), **scales)
    assert_close(dx.numpy(), np.einsum("nchw,phw->ncp", slopes, each_pixel).reshape(dx.shape))


@pytest.mark.parametrize("name", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize(
    "values", [np.float32([-np.inf, -1, -0.0, 0, 1, np.inf, np.nan]), np.int32([-(2**31), -1, 0, 1, 2**31 - 1])]
)
def test_places_of_extreme_values_in_columns(name, values, device):
    x = np.stack(np.meshgrid(values, values, values)).reshape(3, -1)
    assert_same(getattr(dp.ops, name)(x, axis=0, keepdims=0, device=device).numpy(), getattr(np, name.lower())(x, 0))
