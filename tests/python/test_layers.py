"""A model's convolution and pooling kernels, against NumPy."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import references as ref
from builder import Builder, assert_near
from support import floats, real_gpu_only, run_python

PRECISIONS = ["fp32", "tf32", "fp16", "bf16"]


@dataclass
class Layer:
    image: tuple
    filter: tuple
    window: dict = field(default_factory=dict)
    prologue: bool = False
    residual: bool = False
    relu: bool = True
    # Joined with another layer's result, so that it is written with gaps: "Concat" or "ChannelShuffle".
    joined: str = ""


PADDED = {"pads": [1] * 4}
STRIDED = {"pads": [1] * 4, "strides": [2, 2]}
LAYERS = {
    "pointwise": Layer((2, 64, 14, 14), (96, 64, 1, 1), residual=True),
    "pointwise, large": Layer((3, 256, 20, 19), (264, 256, 1, 1), residual=True),
    "pointwise, deep": Layer((1, 1100, 7, 7), (40, 1100, 1, 1), relu=False),
    "pointwise, odd": Layer((3, 37, 11, 13), (53, 37, 1, 1), residual=True),
    "pointwise, strided": Layer((2, 48, 15, 15), (72, 48, 1, 1), {"strides": [2, 2]}),
    "prologue": Layer((2, 160, 28, 27), (128, 160, 1, 1), prologue=True),
    "prologue, odd": Layer((2, 21, 19, 9), (35, 21, 1, 1), prologue=True, relu=False),
    "into a join": Layer((2, 64, 27, 27), (64, 64, 3, 3), PADDED, joined="Concat"),
    "pointwise into a join": Layer((2, 48, 27, 27), (72, 48, 1, 1), joined="Concat"),
    "into a shuffle": Layer((2, 58, 14, 14), (58, 58, 1, 1), joined="ChannelShuffle"),
    "3x3 into a shuffle": Layer((1, 32, 18, 18), (34, 32, 3, 3), PADDED, residual=True, joined="ChannelShuffle"),
    "one pixel": Layer((1, 600, 1, 1), (333, 600, 1, 1)),
    "stem": Layer((2, 3, 61, 64), (32, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
    "grey": Layer((2, 1, 30, 30), (5, 1, 5, 5)),
    "3x3": Layer((2, 96, 29, 30), (72, 96, 3, 3), PADDED, residual=True),
    "3x3, odd": Layer((3, 77, 13, 10), (45, 77, 3, 3), {"pads": [2, 0, 1, 1]}, residual=True, relu=False),
    "3x3, strided": Layer((4, 128, 21, 21), (136, 128, 3, 3), STRIDED),
    "dilated": Layer((1, 12, 20, 22), (20, 12, 3, 2), {"dilations": [2, 3], "pads": [2, 1, 0, 3]}),
    "wider than 12": Layer((1, 4, 20, 30), (8, 4, 3, 13)),
    "1-D": Layer((3, 24, 100), (40, 24, 5), {"pads": [2, 1]}),
    "3-D": Layer((1, 10, 6, 9, 8), (18, 10, 3, 3, 3), {"pads": [1] * 6, "strides": [2, 1, 2]}, residual=True),
    "frames": Layer((2, 64, 4, 15, 14), (80, 64, 1, 3, 3), {"pads": [0, 1, 1] * 2}),
    "time": Layer((2, 144, 5, 16, 16), (64, 144, 3, 1, 1), {"pads": [1, 0, 0] * 2}, residual=True),
    "two groups": Layer((2, 48, 16, 16), (40, 24, 3, 3), {**PADDED, "group": 2}, residual=True),
    "small groups": Layer((2, 16, 9, 9), (16, 4, 3, 3), {**PADDED, "group": 4}, residual=True),
    "depthwise": Layer((2, 72, 17, 23), (72, 1, 3, 3), {**PADDED, "group": 72}),
    "depthwise, strided": Layer((2, 100, 30, 29), (100, 1, 3, 3), {**STRIDED, "group": 100}, residual=True),
    "depthwise, unpadded": Layer((1, 19, 9, 16), (19, 1, 3, 3), {"group": 19}, joined="ChannelShuffle"),
    "depthwise, 5x5": Layer((2, 32, 15, 15), (32, 1, 5, 5), {"pads": [2] * 4, "group": 32}, joined="Concat"),
    "depthwise, 3-D": Layer((1, 3, 5, 6, 9), (3, 1, 3, 3, 3), {"pads": [1] * 6, "group": 3}),
}


def check_layer(name, device, precision):
    layer = LAYERS[name]
    builder = Builder()
    weights, bias = floats(*layer.filter) / np.float32(np.prod(layer.filter[1:]) ** 0.5), floats(layer.filter[0])
    scale, shift = floats(2, layer.image[1])
    x = builder.add("Relu", builder.add("AffineChannel", "x", scale, shift)) if layer.prologue else "x"
    y = builder.add("Conv", x, weights, bias, **layer.window)
    y = builder.add("Sum", "residual", y) if layer.residual else y
    y = builder.add("Relu", y) if layer.relu else y
    if layer.joined:
        y = builder.add("Concat", builder.add("Conv", "x", weights, bias, **layer.window), y)
        y = builder.add("ChannelShuffle", y, group=2) if layer.joined == "ChannelShuffle" else y
    model = builder.load(y, device=device, precision=precision)

    image = floats(*layer.image)
    seen = np.moveaxis(np.maximum(np.moveaxis(image, 1, -1) * scale + shift, 0), -1, 1) if layer.prologue else image
    sums = ref.conv(seen, weights, bias, **layer.window)
    inputs = {"x": image} | ({"residual": floats(*sums.shape)} if layer.residual else {})
    expected = sums + inputs.get("residual", 0)
    expected = np.maximum(expected, 0) if layer.relu else expected
    if layer.joined:
        expected = np.stack([sums, expected], 1 if layer.joined == "Concat" else 2).reshape(
            len(sums), -1, *sums.shape[2:]
        )
    for _ in range(2):
        assert_near(model.run(inputs)[y], expected, precision, name)
    image[0] = np.nan
    assert np.isnan(model.run(inputs)[y].numpy()[0]).all(), f"{name} hides NaN"


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, device):
    check_layer(name, device, "fp32")


@pytest.mark.parametrize("precision", PRECISIONS[1:])
@pytest.mark.parametrize("name", LAYERS)
def test_layer_in_lower_precision(name, precision):
    check_layer(name, "cuda", precision)


def check_layers_with(cache, precision):
    script = f"""
        import sys
        sys.path.append({str(Path(__file__).parent)!r})
        from test_layers import LAYERS, check_layer
        for name in LAYERS:
            check_layer(name, "cuda", {precision!r})
    """
    run_python(script, DOPPIO_CACHE_DIR=str(cache), OMP_NUM_THREADS="1")


@real_gpu_only
@pytest.mark.parametrize("precision", PRECISIONS)
def test_every_method_that_tuning_could_choose(tmp_path, precision):
    check_layers_with(tmp_path, precision)
    (cache,) = (tmp_path / "tuning").iterdir()
    rankings = [line.split() for line in cache.read_text().strip().splitlines()]

    def check_rank(rank):
        forced = tmp_path / str(rank) / "tuning" / cache.name
        forced.parent.mkdir(parents=True)
        lines = [f"{problem} {sorted(methods)[rank % len(methods)]}" for problem, *methods in rankings]
        forced.write_text("\n".join(lines))
        check_layers_with(forced.parents[1], precision)

    with ThreadPoolExecutor(14) as pool:
        list(pool.map(check_rank, range(max(map(len, rankings)) - 1)))


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("channels", "kernel"), [(3, 3), (19, 2), (64, 3), (16, 9), (16384, 9)])
def test_pooling_between_layers(device, kind, channels, kernel):
    builder = Builder()
    weights, image = floats(channels, 2, 1, 1), floats(2, 2, 9, 9)
    pad = kernel % 9 // 2
    pooled = builder.add(kind, builder.add("Conv", "x", weights), kernel=kernel, stride=2, pad=pad)
    y = builder.add("Concat", pooled, pooled)
    reduce = np.nanmax if kind == "MaxPool" else np.nanmean
    expected = ref.pool(reduce, ref.conv(image, weights), [kernel] * 2, [2, 2], [pad] * 4)
    for precision in ["fp32"] if device == "cpu" else ["fp32", "fp16"]:
        result = builder.load(y, device=device, precision=precision).run({"x": image})[y]
        assert_near(result, np.concatenate([expected] * 2, 1), precision)
