"""Gradients of whole nets. Each operator's own is checked in test_every_operator.py."""

import numpy as np
import pytest

import doppio as dp
import references as ref
from doppio.caffe2 import workspace
from support import Body, assert_close, device_option, floats, net, op, with_gradients

X, W = floats(4, 3), floats(4, 3)


def backward(operators, results, device, **blobs):
    both, gradients = with_gradients(net(*operators, option=device_option(device)), results)
    workspace.ResetWorkspace()
    for name, value in blobs.items():
        workspace.FeedBlob(name, value)
    workspace.RunNetOnce(both)
    return gradients


def test_a_blob_used_many_times_gets_the_sum(device):
    operators = [op("Mul", "x x", "square"), op("Sum", "square x x", "y"), op("Mul", "y w", "z")]
    assert backward(operators, ["z", "y"], device, x=X, w=W)["x"] == "x_grad"
    assert_close(workspace.FetchBlob("x_grad"), (2 * X + 2) * (W + 1))
    assert_close(workspace.FetchBlob("w_grad"), X * X + 2 * X)


def test_values_overwritten_in_place_are_kept(device):
    operators = [op("Mul", "x w", "x"), op("Tanh", "x", "x"), op("Mul", "x x", "x"), op("Negative", "w", "w")]
    backward(operators, "x", device, x=X, w=W)
    slope = 2 * np.tanh(X * W) * (1 - np.tanh(X * W) ** 2)
    assert_close(workspace.FetchBlob("x"), np.tanh(X * W) ** 2)
    assert_close(workspace.FetchBlob("x_grad"), slope * W)
    assert_close(workspace.FetchBlob("w_grad"), slope * X)


def test_stop_gradient_hides_what_has_none(device):
    operators = [op("Floor", "w", "p"), op("StopGradient", "p", "p"), op("Mul", "x p", "y")]
    assert "w" not in backward(operators, "y", device, x=X, w=W)
    assert_close(workspace.FetchBlob("x_grad"), np.floor(W))
    with pytest.raises(dp.Error, match=r'operator 0 \(Floor -> "p"\): it has no gradient'):
        with_gradients(net(operators[0], operators[2]), "y")


def test_names_that_the_net_has_are_left_alone(device):
    gradients = backward([op("Mul", "x x_grad", "y")], "y", device, x=X, x_grad=W)
    assert_close(workspace.FetchBlob(gradients["x"]), W)
    assert_close(workspace.FetchBlob("x_grad"), W)


LOOKUPS = [op("Gather", "x i", "a"), op("Gather", "x j", "b")]
INDICES = {"i": np.int32([0, 2, 0]), "j": np.int64([[3], [0]])}
COUNTS = np.float32([3, 0, 1, 1])[:, None] * np.ones(3, np.float32)


def test_sparse_gradients_stay_sparse_together(device):
    indices, values = workspace.FetchBlobs(backward(LOOKUPS, ["a", "b"], device, x=X, **INDICES)["x"])
    assert values.shape == (5, 3)
    assert_close(ref.sparse_to_dense(indices, values, 4), COUNTS)


def test_a_sparse_gradient_becomes_dense_beside_a_dense_one_or_when_asked(device):
    backward([*LOOKUPS, op("Negative", "x", "c")], ["a", "b", "c"], device, x=X, **INDICES)
    assert_close(workspace.FetchBlob("x_grad"), COUNTS - 1)
    backward([op("EnsureDense", "w", "x"), *LOOKUPS], ["a", "b"], device, w=W, **INDICES)
    assert_close(workspace.FetchBlob("w_grad"), COUNTS)


def test_a_path_through_a_body_is_refused_not_dropped():
    with pytest.raises(dp.Error, match="If.*no gradient"):
        with_gradients(net(op("If", "go", "", then_net=Body(op("Negative", "x", "y"))), op("Copy", "y", "z")), "z")
    with pytest.raises(dp.Error, match='"nothing" is not a blob'):
        with_gradients(net(op("Copy", "y", "z")), "nothing")
