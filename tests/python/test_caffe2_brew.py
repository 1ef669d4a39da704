"""ModelHelper, and the layers of brew and cnn."""

import numpy as np
import pytest

import doppio as dp
from caffe2_models import feed, fresh_workspace, names, normal, on, start  # noqa: F401
from doppio.caffe2 import brew, caffe2_pb2, core, utils, workspace
from doppio.caffe2.cnn import CNNModelHelper
from doppio.caffe2.model_helper import ExtractPredictorNet, ModelHelper
from doppio.caffe2.modeling.parameter_sharing import ParameterSharing
from support import assert_close, assert_same

pytestmark = pytest.mark.usefixtures("fresh_workspace")


def relu_and_dropout_in_place(m):
    y = brew.fc(m, "x", "y", 64, 6)
    return brew.dropout(m, brew.relu(m, y, y), y, is_test=False)


def flat(m):
    return m.Flatten("x", "flat")


# Each reads x, whose shape [2, 4, 4, 4] serves both orders.
LAYERS = {
    "fc": lambda m: brew.fc(m, "x", "y", 64, 3),
    "relu_and_dropout_in_place": relu_and_dropout_in_place,
    "elementwise_linear": lambda m: brew.elementwise_linear(m, "x", "y", 64),
    "conv": lambda m: brew.conv(m, "x", "y", 4, 3, [1, 3], no_bias=True),
    "conv_nd": lambda m: brew.conv_nd(
        m, m.ExpandDims("x", "clip", dims=[2]), "y", 4, 2, [2, 1, 1] if m.arg_scope["order"] == "NHWC" else [1, 2, 3]
    ),
    "group_conv": lambda m: brew.group_conv(m, "x", "y", 4, 6, 3, group=2, pad=1),
    "conv_transpose": lambda m: brew.conv_transpose(m, "x", "y", 4, 2, 3, stride=2),
    "spatial_bn": lambda m: brew.spatial_bn(m, "x", "y", 4, is_test=False),
    "spatial_gn": lambda m: brew.spatial_gn(m, "x", "y", 4, group=2),
    "instance_norm": lambda m: brew.instance_norm(m, "x", "y", 4),
    "layer_norm": lambda m: brew.layer_norm(m, "x", "y", [4, 4, 4])[0],
    "moments": lambda m: brew.moments_with_running_stats(m, "x", "y", 4)[1],
    "lrn": lambda m: brew.lrn(m, "x", "y", size=3, alpha=0.5, beta=0.75),
    "prelu": lambda m: brew.prelu(m, "x", "y", num_channels=4),
    "tanh": lambda m: brew.tanh(m, "x", "y"),
    "softmax": lambda m: brew.softmax(m, "x"),
    "max_pool": lambda m: brew.max_pool(m, "x", "y", kernel=2, stride=2),
    "average_pool": lambda m: brew.average_pool(m, "x", "y", kernel=3),
    "transpose": lambda m: brew.transpose(m, "x", "y"),
    "concat": lambda m: brew.concat(m, ["x", "x"], "y", axis=0),
    "sum_and_sub": lambda m: brew.sub(m, [brew.sum(m, ["x", "x"], "twice"), "x"], "y"),
    "reduce_sum": lambda m: brew.reduce_sum(m, "x", "y", axes=[1]),
    "mat_mul": lambda m: brew.mat_mul(m, [flat(m), "flat"], "y", trans_b=1),
    "batch_mat_mul": lambda m: brew.batch_mat_mul(m, ["x", "x"], "y"),
}


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize("layer", LAYERS)
def test_the_gradients_of_a_layer_match_finite_differences(layer, order, device):
    with on(device):
        model = ModelHelper(arg_scope={"order": order})
        y = LAYERS[layer](model)
        for net in model.net, model.param_init_net:
            for op in net.Proto().op:
                op.device_option.random_seed = 3  # so that each fresh run drops the same elements
        workspace.RunNetOnce(model.param_init_net)
        # Distinct values, far from each other and from zero, so that no step crosses a kink.
        feed(x=(np.random.default_rng(0).permutation(128).astype(np.float32).reshape(2, 4, 4, 4) - 63.5) / 32)
        workspace.RunNetOnce(model.net)
        weights = normal(*workspace.FetchBlob(y).shape)
        feed(weights=weights)
        gradients = model.AddGradientOperators({y: core.BlobReference("weights")})

        def loss(blob, value):
            feed(**{str(blob): value}, weights=weights)
            workspace.RunNetOnce(model.net)
            return np.vdot(workspace.FetchBlob(y).astype(np.float64), weights)

        for blob in ["x", *model.params]:
            value = workspace.FetchBlob(blob)
            step = 1e-3 * normal(*value.shape, seed=1)
            slope = (loss(blob, value + step) - loss(blob, value - step)) / 2e-3
            loss(blob, value)
            assert_close(np.vdot(workspace.FetchBlob(gradients[blob]), step / 1e-3), slope, 1e-2)


def test_parameters_have_caffe2s_names_shapes_and_kinds():
    model = ModelHelper()
    with core.NameScope("net"):
        brew.spatial_bn(model, brew.conv(model, "x", "conv", 4, 6, 3, group=2), "bn", 6, is_test=False)
        brew.fc(model, "bn", "fc", 6, 2, freeze_bias=True)
    assert names(model.params) == ["net/conv_w", "net/conv_b", "net/bn_s", "net/bn_b", "net/fc_w"]
    assert names(model.weights) == ["net/conv_w", "net/bn_s", "net/fc_w"]
    assert names(model.GetComputedParams("net")) == ["net/bn_rm", "net/bn_riv", "net/fc_b"]
    assert model.GetAllParams("ne") == []
    assert model.get_param_info("net/conv_w").shape == [6, 2, 3, 3]


def test_a_model_without_init_params_fills_nothing():
    model = ModelHelper(init_params=False)
    for layer in "conv_transpose", "instance_norm", "prelu":
        with core.NameScope(layer):
            LAYERS[layer](model)
    assert (len(model.params), len(model.InitProto().op)) == (5, 0)


def test_the_call_overrides_arg_scope_which_overrides_the_model():
    @brew.Register
    def which_order(model, order=None):
        return order

    model = ModelHelper(arg_scope={"order": "model"})
    with brew.arg_scope(which_order, order="outer"):
        with pytest.raises(KeyError), brew.arg_scope([which_order], order="inner"):
            raise KeyError
        assert (brew.which_order(model), brew.which_order(model=model, order="call")) == ("outer", "call")
    assert brew.which_order(model) == "model"
    with pytest.raises(AttributeError, match="already"):
        brew.Register(which_order)


def test_the_layers_of_a_cnn_follow_its_attributes():
    model = CNNModelHelper(order="NHWC")
    model.Conv("x", "with", 2, 4, 3)
    model.use_cudnn = False
    model.Conv("x", "without", 2, 4, 3)
    assert [op.engine for op in model.Proto().op] == ["CUDNN", ""]
    assert model.get_param_info("with_w").shape == [4, 3, 3, 2]


def test_scopes_share_parameters():
    model = ModelHelper()
    with ParameterSharing({"b": "a", "c/same": "b"}):
        for name in "a", "b", "c/same", "c/own":
            with core.NameScope(name):
                brew.fc(model, "x", "y", 2, 3)
        with core.NameScope("b"), pytest.raises(dp.Error, match=r'"a/y_w" has the shape \[3, 2\]'):
            brew.fc(model, "x", "y", 2, 4)
        with pytest.raises(dp.Error, match="from itself"), ParameterSharing({"a": "b"}):
            pass
    assert names(model.weights) == ["a/y_w", "c/own/y_w"]


def test_top_k_accuracy_and_the_iteration(device):
    with on(device):
        model = ModelHelper()
        brew.accuracy(model, ["scores", "labels"], "top2", top_k=2)
        brew.iter(model, "iteration")
        start(model, scores=np.float32([[3, 2, 1], [3, 2, 1]]), labels=np.int32([1, 2]))
    workspace.RunNet(model.net, 3)
    assert (workspace.FetchBlob("top2"), workspace.FetchBlob("iteration").tolist()) == (0.5, [3])


def test_layers_without_gradients_on_records_of_a_database(device, tmp_path):
    rows, path = normal(3, 5), str(tmp_path / "rows")
    database = workspace.C.create_db("minidb", path, workspace.C.Mode.new)
    for index, row in enumerate(rows):
        record = caffe2_pb2.TensorProtos(protos=[utils.NumpyArrayToCaffe2Tensor(row)])
        database.new_transaction().put(str(index), record.SerializeToString())
    database.close()
    with on(device):
        model = ModelHelper()
        batch = brew.db_input(model, ["batch"], batch_size=3, db=path, db_type="minidb")
        rounded = brew.fused_8bit_rowwise_quantized_to_float(model, model.FloatToFused8BitRowwiseQuantized(batch), "y")
        brew.arg_min(model, rounded, "least", keepdims=False)
        start(model)
    workspace.RunNet(model.net)
    assert_same(workspace.FetchBlob("least"), rows.argmin(1))


def test_a_branch_in_a_loop_keeps_its_blobs_to_itself(device):
    """Counts the steps that take 6 to 1 in the Collatz sequence."""
    with on(device):
        halve, grow, body, unfinished, model = (ModelHelper() for _ in range(5))
        halve.Div(["n", "two"], "n")
        grow.Add([grow.Mul(["n", "three"], "tripled"), "one"], "n")
        even = body.EQ([body.Mul([body.Div(["n", "two"]), "two"]), "n"], "even")
        outer = ["n", "steps", "one", "two", "three"]
        brew.cond(body, even, outer, halve, grow)
        body.Add(["steps", "one"], "steps")
        unfinished.GT(["n", "one"], "more")
        brew.loop(model, "more", outer, body, unfinished)
        start(model, **dict(zip(outer, np.int32([[6], [0], [1], [2], [3]]), strict=True)))
    workspace.RunNet(model.net)
    assert workspace.FetchBlob("steps").tolist() == [8]
    assert not workspace.HasBlob("tripled")
    with pytest.raises(dp.Error, match=r"reads \['two'\]"):
        brew.cond(model, "more", ["n"], halve)


def classifier(is_test):
    model = ModelHelper("classifier")
    model.StopGradient(model.Scale("raw", "x", scale=2.0), "x")
    brew.softmax(model, brew.dropout(model, brew.fc(model, "x", "fc", 3, 2), "kept", is_test=is_test), "p")
    model.AveragedLoss(model.LabelCrossEntropy(["p", "label"]), "loss")
    return model


def test_extracting_a_predictor():
    model = classifier(is_test=True)
    start(model, raw=normal(4, 3), label=np.int32([0, 1, 1, 0]))
    workspace.RunNet(model.net)
    gpu = core.DeviceOption(caffe2_pb2.CUDA)
    net, parameters = ExtractPredictorNet(model.Proto(), ["x"], ["p"], gpu, renames={"x": "in", "p": "out"})
    assert ([op.type for op in net.Proto().op], parameters) == (["FC", "Dropout", "Softmax"], ["fc_w", "fc_b"])
    assert not model.Proto().op[2].HasField("device_option")
    workspace.FeedBlob("in", workspace.FetchBlob("x"))
    workspace.RunNetOnce(net)
    assert_close(workspace.FetchBlob("out"), workspace.FetchBlob("p"))

    with pytest.raises(dp.Error, match=r"not enough to compute \['loss'\]"):
        ExtractPredictorNet(model.Proto(), ["x"], ["loss"], disabled_inputs=["label"])
    with pytest.raises(dp.Error, match="is_test=0"):
        ExtractPredictorNet(classifier(is_test=False).Proto(), ["x"], ["p"])


def test_a_complete_net_parts_again():
    model, parted = classifier(is_test=True), ModelHelper()
    parted.ConstructInitTrainNetfromNet(model.GetCompleteNet())
    assert list(parted.Proto().op) == list(model.Proto().op)
    assert [op.output[0] for op in parted.InitProto().op] == ["fc_w", "fc_b"]


def test_weight_decay_by_hand_spares_biases():
    def gradients(decay):
        model = classifier(is_test=True)
        model.AddGradientOperators(["loss"])
        brew.add_weight_decay(model, decay)
        start(model, raw=normal(2, 3), label=np.int32([0, 1]), fc_w=normal(2, 3))
        workspace.RunNet(model.net)
        return workspace.FetchBlob("fc_w_grad"), workspace.FetchBlob("fc_b_grad")

    (plain_w, plain_b), (decayed_w, decayed_b) = gradients(0), gradients(0.5)
    assert_close(decayed_w, plain_w + 0.5 * normal(2, 3))
    assert_same(decayed_b, plain_b)


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda m: brew.image_input, AttributeError, "no ImageInput operator"),
        (lambda m: m.Nonsense, AttributeError, "Nonsense"),
        (lambda m: ModelHelper(allow_not_known_ops=False).FC, AttributeError, "added by brew"),
        (lambda m: brew.fc("x", "y", 1, 1), TypeError, "takes a ModelHelper first"),
        (lambda m: brew.conv(m, "x", "y", 3, 4, 1, group=2), dp.Error, "do not part into 2 groups"),
        (lambda m: brew.conv(m, "x", "y", 3, 4, [1, 1, 1]), dp.Error, "use conv_nd"),
        (lambda m: brew.dropout(m, "x", "y"), dp.Error, "needs is_test"),
        (lambda m: m.GetOptimizationParamInfo(), dp.Error, "call AddGradientOperators first"),
        (lambda m: CNNModelHelper(order="CHWN"), dp.Error, "CHWN"),
    ],
)
def test_mistakes(mistake, kind, message):
    with pytest.raises(kind, match=message):
        mistake(ModelHelper())
