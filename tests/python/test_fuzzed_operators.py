"""A short run of the operator fuzzer, and the right answers to calls that it has caught."""

import os

import numpy as np
import pytest

import doppio as dp
import fuzzing
from builder import Builder
from support import assert_same, floats

MANY = 1 << 40


def test_random_calls_give_a_result_or_a_clear_error():
    assert fuzzing.share_with_results("fuzz_operators.py", os.environ.get("DOPPIO_FUZZ_CALLS", "10000")) > 1 / 3


def test_the_sizes_beside_a_zero_cost_nothing(device):
    assert dp.ops.Normalize(floats(MANY, 0, 4), axis=1, device=device).shape == (MANY, 0, 4)
    assert dp.ops.LengthsPad(floats(3, 0), [1, 2], target_length=MANY, device=device).shape == (2 * MANY, 0)
    assert dp.ops.PackSegments([1, 2], floats(3, 0), max_length=MANY, device=device).shape == (2, MANY, 0)


def test_an_empty_result_is_still_checked(device):
    with pytest.raises(dp.Error, match="there are 4 items, but no lengths"):
        dp.ops.LengthsSum(floats(4, 3), np.int32([]), device=device)


def test_an_empty_table_is_not_an_absent_one(device):
    gradient = dp.ops.SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient
    with pytest.raises(dp.Error, match="index 2 is out of range for size 0"):
        gradient(floats(1), floats(1, 3), [1], floats(0, 3), [2], device=device)


def test_shapes_are_checked_before_lengths_claim_memory(device):
    with pytest.raises(dp.Error, match="the first input"):
        dp.ops.SparseLengthsWeightedSumGradient(floats(7), floats(1, 1), [MANY], device=device)


def test_weights_on_a_gpu_may_decide_a_shape(device):
    """The step runs on the host while the plan is made, so it moves them once to infer and once to run."""
    b = Builder()
    dx = b.add("BatchGatherGradient", "x", np.int32([2, 0]), np.float32([[5, 7]]))
    assert_same(b.load([dx], device=device).run({"x": floats(1, 3)})[dx].numpy(), np.float32([[7, 0, 5]]))


def test_reductions_and_updates_of_nothing_cost_nothing(device):
    nothing = floats(MANY, 4, 0)
    for result in dp.ops.Moments(nothing, axes=[0, 2], keepdims=0, device=device):
        assert result.tolist() == [0] * 4
    assert dp.ops.ScatterAssign(nothing, [MANY - 1], nothing[:1], device=device).shape == nothing.shape


def test_an_infinity_stays_out_of_terms_that_have_no_weight(device):
    infinite, one = np.full((1, 1, 3, 3), np.inf, np.float32), np.float32([1])
    slopes = dp.ops.UpsampleBilinearGradient(infinite, infinite[..., :2, :2], np.float32([1.5, 1.5]), device=device)
    assert slopes.tolist() == infinite[..., :2, :2].tolist()
    table, moments = dp.ops.RowWiseSparseAdagrad(one * np.inf, one, np.int64([0]), one, one, device=device)
    assert (table.tolist(), moments.tolist()) == ([np.inf], [2])
