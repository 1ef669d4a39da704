"""Nets that are long or wide enough to leave the paths that short ones take."""

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import core, workspace
from support import assert_close, assert_same, given, net, op, save_nets

COUNT = 1500


@pytest.fixture(autouse=True)
def _in_a_fresh_workspace():
    workspace.ResetWorkspace()


def gradient_at(builder, x, result):
    gradients = builder.AddGradientOperators([result])
    workspace.FeedBlob("x", np.float64([x]))
    workspace.RunNetOnce(builder)
    return workspace.FetchBlob(gradients["x"])[0]


def test_a_blob_with_many_readers():
    builder = core.Net("wide")
    total = builder.Sum([builder.Sqr("x") for _ in range(COUNT)])
    assert gradient_at(builder, 3, total) == 6 * COUNT


def test_a_blob_that_is_overwritten_many_times():
    builder = core.Net("in_place")
    for _ in range(COUNT):
        builder.Tanh("x", "x")
    last = builder.Proto().op[-1]
    value, slope = 1.0, 1.0
    for _ in range(COUNT):
        value = np.tanh(value)
        slope *= 1 - value**2
    assert_close(gradient_at(builder, 1, "x") / slope, 1)
    assert max(len(name) for each in builder.Proto().op for name in each.output) < 30
    last.name = "held"
    assert [each.name for each in builder.Proto().op].index("held") == 2 * COUNT - 2


def test_a_placeholder_behind_many_constants_is_an_input(tmp_path):
    terms = [f"w{i}" for i in range(COUNT)]
    fills = [given(name, np.float32([[1, 2]])) for name in [*terms, "w"]]
    fills += [given("b", np.float32([0])), op("ConstantFill", "", "x", shape=[1, 2])]
    predict = net(op("Sum", " ".join([*terms, "x"]), "sum"), op("FC", "sum w b", "y"))
    model = dp.load(*save_nets(tmp_path, predict, net(*fills)))
    assert model.inputs == ["x"]
    assert_same(model.run({"x": np.float32([[1, 0]])})["y"], np.float32([[5 * COUNT + 1]]))
