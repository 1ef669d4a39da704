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
