"""What the examples cannot show: refusals, special values and distributions."""

import numpy as np
import pytest

import doppio as dp
from support import assert_close, assert_same, counting, floats

IMAGE, FILTER = floats(1, 3, 5, 5), floats(4, 3, 3, 3)
TABLE = floats(4, 2)


@pytest.mark.parametrize(
    ("name", "inputs", "attributes", "message"),
    [
        ("Relu", [], {}, r"expected 1 input\(s\), got 0"),
        ("Relu", [counting(2)], {}, "input 0 .X. is int32, but must be one of float16"),
        ("Relu", [IMAGE], {"alpha": 1}, "no attribute alpha"),
        ("Relu", [IMAGE], {"outputs": 2}, r"expected 1 output\(s\), got 2"),
        ("Add", [floats(2), floats(2, dtype=np.float64)], {}, "one dtype, got float32 and float64"),
        ("Add", [floats(2, 3), floats(2)], {}, r"\[2, 3\] and \[2\] do not broadcast"),
        ("Add", [floats(2, 3), floats(3)], {"broadcast": 1, "axis": 0}, "does not match"),
        ("Div", [counting(3), counting(3)], {}, "division by zero"),
        ("Conv", [IMAGE, floats(4, 2, 3, 3)], {}, "has 3 channels, but the filter takes 2"),
        ("Conv", [IMAGE, FILTER], {"kernel": 2}, "kernel attribute"),
        ("Conv", [IMAGE, FILTER], {"stride": 0}, "strides must be from 1"),
        ("Conv", [IMAGE, FILTER], {"stride": 1.5}, '"stride": expected an integer, got a float'),
        ("Conv", [IMAGE, FILTER], {"pad_t": 1}, "pad_t"),
        ("Conv", [IMAGE, FILTER], {"dilation": 3}, "does not fit"),
        ("Conv", [IMAGE, FILTER], {"order": "CHWN"}, "one of NCHW, NHWC"),
        ("MaxPool", [IMAGE], {}, "give kernel"),
        ("MaxPool", [TABLE], {"kernel": 2}, "1 to 3 spatial axes"),
        ("FC", [TABLE, floats(3, 5), floats(3)], {}, "cannot multiply 2 columns by 5 rows"),
        ("Softmax", [TABLE], {"axis": 3}, r"axis 3 is out of range.*float32\[4, 2\]"),
        ("SpatialBN", [IMAGE, *[floats(2)] * 4], {"is_test": 1}, "has 3 channels"),
        ("Reshape", [TABLE], {"shape": [3, -1]}, "8 elements do not fill"),
        ("Reshape", [floats(1)], {"shape": [1] * 13}, "rank 13 is above the limit of 12"),
        ("Concat", [TABLE, floats(3, 3)], {"axis": 1}, "do not join"),
        ("Split", [TABLE], {"axis": 0, "split": [1, 2]}, "cover 3 of the 4"),
        ("Gather", [TABLE, np.int32([0, 4])], {}, "index 4 is out of range for size 4"),
        ("Gather", [TABLE, np.int64([-5])], {}, "index -5 is out of range"),
        ("BatchGather", [TABLE, np.int32([-1])], {}, "index -1 is out of range"),
        ("SparseLengthsSum", [TABLE, np.int64([0, 2**40]), np.int32([2])], {}, f"index {2**40}"),
        ("SparseLengthsSum", [TABLE, np.int32([0, 1]), np.int32([1])], {}, "add up to 1, but there are 2"),
        ("SparseLengthsSum", [TABLE, np.int32([0, 1]), np.int32([-1, 1, 2])], {}, "length -1"),
        ("Tile", [TABLE], {"tiles": -1, "axis": 0}, "at least 0, got -1"),
        ("Tile", [TABLE, np.int64([2**62])], {"axis": 0}, "does not fit in 64 bits"),
        ("Tile", [TABLE], {"tiles": 2**56, "axis": 0}, "too large"),
        ("TileGradient", [TABLE], {"tiles": 0, "axis": 0}, "at least 1"),
        ("Slice", [TABLE], {"starts": [3], "ends": [1]}, "no range of axis 0"),
        ("SliceGradient", [TABLE, TABLE], {"starts": [1], "ends": [3]}, r"shape of the slice, \[2, 2\]"),
        ("SampleAs", [TABLE, np.int32([1])], {}, "one label for each row"),
        (
            "SampleAsGradient",
            [TABLE, np.int32([1, 1, 1, 0]), floats(2, 2)],
            {},
            "3 labels are above zero, but dY has 2",
        ),
        ("SampleAsGradient", [TABLE, np.int32([1, 0, 0, 0]), floats(1, 3)], {}, "rows of dY"),
        ("TTPad", [TABLE], {"scale": 0}, "at least 1"),
        ("AddPadding", [TABLE, np.int32([1, 2])], {}, "add up to 3, but there are 4"),
        ("AddPadding", [TABLE, np.int64([2**62, 2**62, 2**62, 2**62, 4])], {}, "out of range"),
        ("AddPadding", [TABLE, np.int32([-2, 6])], {}, "out of range"),
        ("RemovePadding", [TABLE, np.int32([1, 3])], {}, "length 1 is shorter than its padding of 2"),
        ("RemovePadding", [floats(8, 301), np.int32([9, -5, 4])], {}, "out of range"),
        ("GatherPadding", [TABLE, np.int32([4, 99])], {}, "length 99"),
        ("SparseToDense", [np.int32([4]), floats(1, 2), TABLE], {}, "index 4"),
        ("Append", [TABLE, counting(1, 2)], {}, "rows differ"),
        ("LastNWindowCollector", [TABLE, np.int32(4), TABLE], {"num_to_collect": 4}, "4 is not the next place"),
        ("NanCheck", [np.float16([1, -np.inf, np.nan])], {}, "element 1 is -inf"),
        ("NanCheck", [np.where(counting(50000) % 20011 == 20010, np.nan, 0)], {}, "element 20010 is NaN"),
        ("UniformFill", [], {"min": -3e38, "max": 3e38}, "cannot draw"),
        ("ConstantFill", [], {"shape": [2**40, 2**40]}, "too large"),
        ("ConstantFill", [], {"shape": [-1]}, "at least 0"),
        ("GivenTensorFill", [], {"shape": [2**40], "values": [1.0]}, "1 values for shape"),
    ],
)
def test_bad_input_is_refused_and_the_device_goes_on(name, inputs, attributes, message, device):
    with pytest.raises(dp.Error, match=f"^{name}: .*{message}"):
        getattr(dp.ops, name)(*inputs, device=device, **attributes)
    assert dp.ops.Gather(TABLE, np.int32([1]), device=device).tolist() == [TABLE[1].tolist()]


def test_too_little_memory_is_a_memory_error(device):
    with pytest.raises(MemoryError, match="ConstantFill: out of"):
        dp.ops.ConstantFill(shape=[2**48], device=device)


def test_special_values(device):
    x = dp.to(np.float32([np.nan, -np.inf, np.inf, -200]), device)
    assert_same(dp.ops.Relu(x), np.float32([np.nan, 0, np.inf, 0]))
    assert_same(dp.ops.Sigmoid(x), np.float32([np.nan, 0, 1, 0]))
    assert_same(dp.ops.Softmax(x[None, 1::2]), np.float32([[0, 1]]))
    lowest = np.int32([-(2**31)])
    assert_same(dp.ops.Div(lowest, np.int32([-1]), device=device), lowest)


def test_runs_where_its_inputs_are():
    assert dp.ops.Add(floats(2), dp.to(floats(2), "cuda")).device == "cuda:0"
    assert dp.ops.Mul(np.float32([1, 2]), 1.5).tolist() == [1.5, 3]


def test_weights_changed_between_calls_are_seen(device):
    weights = dp.to(FILTER, device).clone()
    first = dp.ops.Conv(IMAGE, weights).numpy()
    dp.copy(weights, 2 * FILTER)
    assert_close(dp.ops.Conv(IMAGE, weights), 2 * first)

    host = dp.asarray(FILTER).clone()
    dp.ops.Conv(IMAGE, host, device=device)
    host.numpy()[...] *= 3
    assert_close(dp.ops.Conv(IMAGE, host, device=device), 3 * first)


@pytest.mark.parametrize(
    ("name", "attributes", "mean", "deviation"),
    [
        ("UniformFill", {"min": -1.0, "max": 3.0}, 1, 4 / 12**0.5),
        ("GaussianFill", {"mean": 2.0, "std": 3.0}, 2, 3),
        ("XavierFill", {}, 0, (1 / 400) ** 0.5),
        ("MSRAFill", {}, 0, (2 / 200) ** 0.5),
    ],
)
def test_random_fills_have_their_distribution(name, attributes, mean, deviation):
    def draw(seed):
        return getattr(dp.ops, name)(shape=[200, 400], random_seed=seed, **attributes).numpy()

    values = draw(7)
    assert values.mean() == pytest.approx(mean, abs=deviation / 50)
    assert values.std() == pytest.approx(deviation, rel=0.02)
    assert (draw(8) != values).mean() > 0.99


def test_dropout_drops_its_share_and_scales_the_rest(device):
    y, mask = dp.ops.Dropout(dp.full(20000, 3, device=device), ratio=0.25, is_test=0, random_seed=1, outputs=2)
    assert mask.numpy().mean() == pytest.approx(0.75, abs=0.01)
    assert_same(y, np.where(mask.numpy(), np.float32(4), np.float32(0)))


def test_a_view_of_a_moved_input_is_the_callers_own():
    host = dp.zeros(4)
    dp.ops.Reshape(host, shape=[2, 2], device="cuda")[...] = 7
    assert dp.ops.Negative(host, device="cuda").tolist() == [0] * 4


def test_a_list_of_window_sizes_wins_over_one_size():
    assert dp.ops.MaxPool(IMAGE, kernel=2, kernels=[3, 4]).shape == (1, 3, 3, 2)


def test_mean_keeps_full_precision(device):
    assert dp.ops.Mean(*[np.float64([3])] * 3, device=device).tolist() == [3]


def test_a_long_sum_stays_accurate(device):
    total = dp.ops.TileGradient(dp.full(3_000_000, 0.1, device=device), tiles=3_000_000, axis=0)
    assert total.item() == pytest.approx(300_000, rel=1e-5)


def test_copies_across_put_their_result_where_they_say():
    on_gpu = dp.ops.CopyCPUToGPU(TABLE)
    results = [on_gpu, dp.ops.CopyGPUToCPU(on_gpu), dp.ops.EnsureCPUOutput(on_gpu), dp.ops.CopyFromCPUInput(TABLE)]
    assert [result.device for result in results] == ["cuda:0", "cpu", "cpu", "cpu"]


def test_tile_and_slice_past_four_billion_elements(device):
    row = np.zeros(2**31 + 8, np.uint8)
    row[[0, -1]] = 1, 2
    tiled = dp.ops.Tile(row, tiles=2, axis=0, device=device)
    del row
    tail = dp.ops.Slice(tiled, starts=[7], ends=[-1])
    assert tail.shape == (2**32 + 9,)
    assert [tail[2**31 : 2**31 + 3].tolist(), tail[-2:].tolist()] == [[2, 1, 0], [0, 2]]
    del tiled, tail
    dp.empty_cache()


def test_print(capfd):
    dp.ops.Print(counting(2, 3), limit=4)
    assert capfd.readouterr().err == "int32[2, 3]: 0, 1, 2, 3, ...\n"
