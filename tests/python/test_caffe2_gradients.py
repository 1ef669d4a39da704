"""AddGradientOperators: its values, Caffe2's names, and rules written in Python."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import doppio as dp
from doppio.caffe2 import caffe2_pb2, core, optimizer, workspace
from doppio.caffe2.model_helper import ModelHelper
from support import assert_close, floats


def lines(operators):
    return [f"{op.type} {' '.join(op.input)} > {' '.join(op.output)}" for op in operators]


def run(net, blobs):
    workspace.ResetWorkspace()
    for name, value in blobs.items():
        workspace.FeedBlob(name, value)
    workspace.RunNetOnce(net)


def assert_matches_differences(net, loss, blobs, size=1e-6, tolerance=1e-5):
    gradients = net.AddGradientOperators([loss])
    run(net, blobs)
    slopes = {name: workspace.FetchBlob(gradients[name]) if name in gradients else 0 for name in blobs}
    rng = np.random.default_rng(0)
    for name, value in blobs.items():
        step = rng.uniform(-size, size, value.shape).astype(value.dtype)
        sums = []
        for way in (step, -step):
            run(net, blobs | {name: value + way})
            sums.append(workspace.FetchBlob(loss).sum())
        assert (sums[0] - sums[1]) / 2 == pytest.approx(
            (slopes[name] * step).sum(), rel=tolerance, abs=size * tolerance
        )


def test_fc_then_relu_and_dropout_in_place(device):
    net = core.Net("in_place")
    y = net.FC(["x", "w", "b"], "y").Relu([], "y")
    net.Dropout(y, [y, "mask"], ratio=0.4, is_test=0, random_seed=1)
    loss = y.Sqr([], "squares").SumElements([], "loss")
    if device != "cpu":
        net.RunAllOnGPU()
    rng = np.random.default_rng(3)
    shapes = {"x": (4, 3), "w": (5, 3), "b": (5,)}
    blobs = {name: rng.uniform(-1, 1, shape).astype(np.float32) for name, shape in shapes.items()}
    assert_matches_differences(net, loss, blobs, 1e-2, 1e-2)
    assert 0 < workspace.FetchBlob("mask").mean() < 1


NAMES = st.sampled_from("abc")


@given(st.lists(st.tuples(st.sampled_from(["Tanh", "Copy", "Mul", "Sum", "Add"]), NAMES, NAMES, NAMES), min_size=1))
def test_any_reuse_of_names_gives_true_gradients(steps):
    net = core.Net("reuse")
    for kind, first, second, result in steps[:8]:
        loss = getattr(net, kind)([first] if kind in ("Tanh", "Copy") else [first, second], result)
    rng = np.random.default_rng(0)
    assert_matches_differences(net, loss, {str(name): rng.uniform(0.5, 1, 3) for name in net.external_inputs})


def test_a_residual_block_gets_caffe2s_backward_pass():
    net = core.Net("block")
    net.Relu("in", "x")
    net.Conv(["x", "w"], "y", kernel=1, engine="CUDNN").Sum("x", "y").Relu([], "y").AveragedLoss([], "loss")
    gradients = net.AddGradientOperators(["loss"])
    assert lines(net.Proto().op[5:]) == [
        "ConstantFill loss > loss_autogen_grad",
        "AveragedLossGradient y loss_autogen_grad > y_grad",
        "ReluGradient y y_grad > y_grad",
        "ConvGradient x w y_grad > w_grad x_grad",
        "Sum x_grad y_grad > x_grad",
        "ReluGradient x x_grad > in_grad",
    ]
    assert gradients == {"loss": "loss_autogen_grad"} | {name: f"{name}_grad" for name in ["y", "x", "w", "in"]}
    assert (net.Proto().op[8].engine, net.Proto().op[8].is_gradient_op) == ("CUDNN", True)


def test_the_pass_ends_at_readers_and_at_what_integers_give():
    net = core.Net("sources")
    data, label = net.TensorProtosDBInput("reader", ["data", "label"])
    gradients = net.AddGradientOperators([data.Mul(label.OneHot("classes", "hot"), "y")])
    assert set(gradients) == {"y", "data", "hot"}


def test_parameters_never_share_a_gradient_blob():
    net = core.Net("shared")
    gradients = net.AddGradientOperators([net.Sum(["a", "b"], "c")])
    assert (gradients["a"], gradients["b"]) == ("a_grad", "b_grad")


def test_gradients_run_where_their_operators_do_and_skip_the_first():
    net = core.Net("placed")
    option = core.DeviceOption(caffe2_pb2.CUDA, 1, node_name="node")
    with core.NameScope("gpu_1"), core.DeviceScope(option):
        x = net.Floor("raw", "x")
        y = x.Mul(x.Tanh([], "t"), "y")
    assert net.AddGradientOperators([y], skip=1)[x] == "gpu_1/x_grad"
    assert lines(net.Proto().op)[-1] == "Sum gpu_1/x_grad _gpu_1/x_grad_autosplit_0 > gpu_1/x_grad"
    assert all(op.device_option == option for op in net.Proto().op)


def test_sparse_gradients_are_slices():
    net = core.Net("sparse")
    gradient = net.AddGradientOperators([net.SparseLengthsSum(["table", "ids", "lengths"], "sums")])["table"]
    assert gradient == core.GradientSlice("ids", "table_grad_values")
    merged = net.DeduplicateGradientSlices(gradient)
    run(net, {"table": floats(4, 2), "ids": np.int32([3, 1, 3]), "lengths": np.int32([2, 1])})
    indices, values = workspace.FetchBlobs(merged)
    assert dict(zip(indices, values[:, 0], strict=True)) == {1: 1, 3: 2}


def test_a_rule_in_python_covers_an_operator_without_one(monkeypatch):
    monkeypatch.setattr(core.GradientRegistry, "gradient_registry_", {})

    @core.GradientRegistry.RegisterGradient("Floor")
    def times_input(op, slopes):
        name = op.input[0] + "_grad"
        return core.CreateOperator("Mul", [op.input[0], slopes[0]], name), [name]

    net = core.Net("custom")
    net.Floor("x", "y").Add(net.Floor("x", "z"), "x")
    with pytest.raises(dp.Error, match='needs the version of "x" that operator 2 .Add. overwrites'):
        core.GradientRegistry.GetBackwardPass(net.Proto().op, ["x"])
    net.AddGradientOperators(["x"])
    run(net, {"x": (x := floats(3))})
    assert_close(workspace.FetchBlob("x_grad"), 2 * x)

    core.GradientRegistry.RegisterGradient("Floor")(lambda op, slopes: ([], ["stranger"]))
    with pytest.raises(dp.Error, match='Floor.*reads "stranger"'):
        core.GradientRegistry.GetGradientForOp(net.Proto().op[0], ["y_grad"])


def test_a_stop_that_stops_nothing_is_refused():
    net = core.Net("orphan")
    net.StopGradient("x", "unread")
    with pytest.raises(ValueError, match="stops nothing"):
        net.AddGradientOperators([net.Relu("x", "y")])


def test_tables_whose_rows_are_summed_each_get_a_whole_step():
    """The update overwrites a gradient's values, which both tables have from the sum."""
    model = ModelHelper("embeddings")
    model.params += [model.param_init_net.ConstantFill([], name, shape=[2, 1], value=0.0) for name in "ab"]
    rows = model.Sum([model.Gather([table, "ids"]) for table in model.params])
    model.AddGradientOperators([model.SumElements(rows)])
    optimizer.build_sgd(model, 0.5, momentum=0.9, nesterov=False)
    run(model.GetCompleteNet(), {"ids": np.int32([1])})
    assert_close(workspace.FetchBlobs(["a", "b"]), [[[0], [-0.5]]] * 2)
