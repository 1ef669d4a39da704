"""How a model runs: its memory, its graphs, changing shapes and threads."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import doppio as dp
from builder import Builder, assert_near, assert_optimized_like_plain, plan_figures
from support import assert_same, floats, real_gpu_only, run_python


def branching_net():
    b = Builder()
    stem = b.add("Relu", b.conv("x", 3, 16, 3))
    joined = b.add("Concat", b.conv(stem, 16, 8), b.conv(stem, 16, 8, 3), b.add("MaxPool", stem, kernel=3, pad=1))
    pooled = b.add("AveragePool", b.conv(joined, 32, 32, 3, group=32), global_pooling=1)
    return b, b.add("Softmax", b.add("FC", pooled, floats(10, 32), floats(10)))


def used_bytes(device):
    dp.synchronize(device)
    return dp.memory_stats()[device]["used_bytes"]


def test_the_arena_holds_only_what_is_alive(device):
    b, y = Builder(), "x"
    for _ in range(20):
        y = b.add("Tanh", y)
    model = assert_optimized_like_plain(b, y, {"x": floats(1024)}, device)[1]
    assert plan_figures(model)["arena"] == 2 * 4096


def test_a_warm_call_allocates_only_its_outputs(device):
    b, y = branching_net()
    model = b.load(y, device=device)
    inputs = {"x": dp.to(floats(4, 3, 64, 64), device)}
    kept = [model.run(inputs) for _ in range(2)]
    dp.synchronize(device)
    dp.empty_cache()
    before = dp.memory_stats()[device]["system_allocations"]
    kept.append(model.run(inputs))
    # An output this small comes from malloc on the CPU.
    assert dp.memory_stats()[device]["system_allocations"] - before == (device != "cpu")


def test_a_gpu_replays_all_but_the_edges():
    b, y = branching_net()
    figures = plan_figures(assert_optimized_like_plain(b, y, {"x": floats(2, 3, 9, 9)}, "cuda:0")[1])
    assert figures["replayed"] == figures["tasks"] - 2


def test_later_calls_leave_outputs_alone(device):
    b = Builder()
    inner = b.add("Tanh", b.add("Tanh", "x"))
    outputs = [inner, b.add("Flatten", inner), b.add("Flatten", "x"), b.add("Sigmoid", b.add("Sigmoid", inner))]
    model, plain = b.load(outputs, device=device), b.load(outputs, optimize=False)
    images = floats(5, 2, 3, 4)
    results = [model.run({"x": image}) for image in images]
    for result, image in zip(results, images, strict=True):
        for name, expected in plain.run({"x": image}).items():
            assert_near(result[name], expected)
            result[name][...] = 7


def test_shape_arithmetic_is_done_when_the_plan_is_made(device):
    b = Builder()
    x = b.add("Tanh", b.add("Tanh", b.add("Tanh", "x")))
    batch = b.add("Gather", b.add("Shape", x), np.int64([0]))
    shape = b.add("Concat", batch, np.int64([-1]), axis=0)
    y = b.add("Sigmoid", b.add("Reshape", x, shape, outputs=2)[0])
    model = b.load([y, shape], device=device)
    for rows in [2, 3, 2, 3, 2]:
        result = model.run({"x": floats(rows, 4, 5)})
        assert result[y].shape == (rows, 20)
        assert_same(result[shape], np.int64([rows, -1]))
    assert plan_figures(model)["tasks"] == 4


def test_a_replayed_kernel_reports_bad_indices(device):
    b = Builder()
    rows = b.add("Gather", b.add("Tanh", b.add("Tanh", "x")), b.add("Negative", "indices"), wrap_indices=0)
    y = b.add("Tanh", rows)
    good = {"x": floats(4, 3), "indices": np.int32([-1, -3])}
    model = assert_optimized_like_plain(b, y, good, device)[1]
    expected = model.run(good)[y].numpy()
    for _ in range(2):
        with pytest.raises(dp.Error, match=r"operator 3 \(Gather.*index 4 is out of range"):
            model.run(good | {"indices": np.int32([0, -4])})
        assert_same(model.run(good)[y], expected)


def test_a_net_longer_than_one_plan(device):
    b, y = Builder(), "x"
    for _ in range(1100):
        y = b.add("Negative", y)
    assert_optimized_like_plain(b, y, {"x": floats(3)}, device)


def test_large_uploads_are_ordered_with_the_calls_around_them():
    b = Builder()
    y = b.add("Negative", b.add("Negative", b.add("Negative", b.add("Negative", "x"))))
    model, image = b.load(y, device="cuda"), np.empty(1 << 20, np.float32)
    results = []
    for value in range(6):
        image[...] = value
        results.append(model.run({"x": image})[y])
    assert [set(result.numpy()) for result in results] == [{value} for value in range(6)]


def test_eight_threads_and_a_thousand_shapes_in_flat_memory(device):
    b, y = branching_net()
    model, plain = b.load(y, device=device), b.load(y, optimize=False)
    shapes = [(batch, 3, height, width) for batch in range(1, 11) for height in range(1, 11) for width in range(1, 11)]
    np.random.default_rng(0).shuffle(shapes)
    largest = floats(10, 3, 10, 10)

    def check(shape):
        inputs = {"x": largest[tuple(map(slice, shape))].copy()}
        expected = plain.run(inputs)[y]
        for _ in range(1 + shape[0] % 3):
            assert_near(model.run(inputs)[y], expected)

    before = used_bytes(device)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, shapes))
    for _ in range(2):
        model.run({"x": largest})
    assert used_bytes(device) - before < 8 * 1.5 * plan_figures(model)["arena"] + (1 << 20)


ONE_LAYER = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
from test_layers import check_layer
check_layer("3x3", "cuda", "fp16")
"""


@real_gpu_only
def test_tuning_is_kept_and_a_damaged_cache_costs_only_time(tmp_path):
    run_python(ONE_LAYER, DOPPIO_CACHE_DIR=str(tmp_path))
    (cache,) = (tmp_path / "tuning").iterdir()
    written = cache.read_bytes()
    run_python(ONE_LAYER, DOPPIO_CACHE_DIR=str(tmp_path))
    assert cache.read_bytes() == written
    problem = written.split()[0]
    for damaged in [written[:40], os.urandom(5000), problem + b" gemm/7x7:99 cublas/-1 cudnn/ depthwise/4x4"]:
        cache.write_bytes(damaged)
        run_python(ONE_LAYER, DOPPIO_CACHE_DIR=str(tmp_path))
    run_python(ONE_LAYER, DOPPIO_CACHE_DIR=str(cache))  # where no folder can be made


@pytest.mark.parametrize("batch", [2, 7, 9, 22])
def test_a_large_batch_is_cut_up_on_the_cpu(batch):
    b, y = branching_net()
    model = assert_optimized_like_plain(b, y, {"x": floats(batch, 3, 150, 150)}, "cpu")[1]
    assert plan_figures(model)["arena"] < 3 * 150 * 150 * 4 * 100


def test_a_large_batch_crosses_the_bus_in_slices():
    b = Builder()
    y = b.add("Relu", "x")
    image = floats(5, 1 << 22)
    assert_same(b.load(y, device="cuda").run({"x": image})[y], np.maximum(image, 0))


@pytest.mark.parametrize(
    "mix",
    [
        lambda b, y: b.add("Softmax", y, axis=0),
        lambda b, y: b.add("Softmax", y, axis=-4),
        lambda b, y: b.add("Concat", y, y, axis=0),
        lambda b, y: b.add("Flatten", y, axis=2),
        lambda b, y: b.add("Add", y, floats(8, 1, 1, 1)),
        lambda b, y: b.add("Add", y, b.add("Flatten", b.add("MaxPool", y, global_pooling=1))),
    ],
)
def test_a_batch_whose_items_mix_stays_whole(mix):
    b = Builder()
    y = mix(b, b.conv("x", 1024, 8))
    assert_optimized_like_plain(b, y, {"x": floats(8, 1024, 8, 8)}, "cpu")
