"""Each pass: a net's steps before and after it, and that the results stay."""

import numpy as np
import pytest

import doppio as dp
from builder import Builder, assert_near, assert_optimized_like_plain, plan_figures, steps
from support import Body, floats, op

IMAGE = {"x": floats(2, 4, 6, 6)}


def before_and_after(builder, outputs, device, inputs=IMAGE, precision="fp32"):
    """The steps of both models, leaving out the conversions at the edges."""
    plain, model = assert_optimized_like_plain(builder, outputs, inputs, device, precision)
    return " ".join(steps(plain)), " ".join(step for step in steps(model) if step != "Convert")


def test_dead_code(device):
    b = Builder()
    b.add("Tanh", "x")
    y, _ = b.add("Concat", "x", "x", outputs=2)
    plain, model = assert_optimized_like_plain(b, y, IMAGE, device)
    assert "Concat(x, x) -> b1_0, b1_1\n" in plain.explain()
    assert "Concat(x, x) -> b1_0\n" in model.explain()
    assert steps(model) == ["Concat"]


def test_constants(device):
    b = Builder()
    y = b.add("Div", "x", b.add("Sigmoid", b.add("ConstantFill", shape=[6], value=2.0)))
    assert before_and_after(b, y, device) == ("ConstantFill Sigmoid Div", "Div")


def test_random_numbers_are_not_constants(device):
    b = Builder()
    y = b.add("Add", "x", b.add("GaussianFill", shape=[6]))
    model = b.load(y, device=device)
    assert len({model.run(IMAGE)[y].numpy().tobytes() for _ in range(4)}) == 4


def test_a_constant_that_fails_does_so_when_it_runs(device):
    b = Builder()
    model = b.load(b.add("Add", "x", b.add("Div", np.int32([1]), np.int32([0]))), device=device)
    with pytest.raises(dp.Error, match=r"operator 0 \(Div.*division by zero"):
        model.run(IMAGE)


def test_identities(device):
    b = Builder()
    y = b.add("Tanh", b.add("StopGradient", b.add("Dropout", "x", outputs=2, is_test=1)[0]))
    assert before_and_after(b, y, device) == ("Dropout StopGradient Tanh", "Tanh")


def test_an_identity_that_a_body_reads_keeps_its_name(device):
    b = Builder()
    copy = b.add("Copy", "x")
    b.operators.append(op("If", "go", "y", then_net=Body(op("Tanh", copy, "y"))))
    assert before_and_after(b, "y", device, IMAGE | {"go": np.array(True)}) == ("Copy If", "Copy If")


def test_layers(device):
    b = Builder()
    y = b.add("FC", b.conv("x", 4, 2), floats(5, 72), floats(5))
    y = b.add("MatMul", b.add("FCTransposed", y, floats(5, 3), floats(3)), floats(7, 3), trans_b=1)
    assert before_and_after(b, y, device) == ("Conv FC FCTransposed MatMul", "FusedConv FusedFC FusedFC FusedFC")


def test_arguments_that_conv_ignores_stay_ignored(device):
    b = Builder()
    assert before_and_after(b, b.conv("x", 4, 3, relu=1, prologue=1), device) == ("Conv", "FusedConv")


def test_affine_steps_fold_into_weights(device):
    b = Builder()
    y = b.add("AffineChannel", b.batch_norm(b.conv("x", 4, 5, 3), 5), floats(5), floats(5))
    y = b.add("Add", floats(1, 5, 1, 1), b.add("Mul", y, floats(5), broadcast=1, axis=1))
    y = b.add("Mul", b.add("FC", y, floats(3, 180), floats(3)), floats(3))
    assert before_and_after(b, y, device) == ("Conv SpatialBN AffineChannel Mul Add FC Mul", "FusedConv FusedFC")


def test_affine_steps_with_no_layer_become_one(device):
    b = Builder()
    y = b.add("Relu", b.add("Add", b.batch_norm("x", 4), floats(4), broadcast=1, axis=1))
    assert before_and_after(b, y, device) == ("SpatialBN Add Relu", "AffineRelu")


@pytest.mark.parametrize("shape", [(6,), (6, 1), (2, 6, 1, 1), (1, 1, 6, 1, 1)])
def test_a_factor_that_is_not_by_channel_stays(device, shape):
    b = Builder()
    assert before_and_after(b, b.add("Mul", b.conv("x", 4, 6), floats(*shape)), device) == ("Conv Mul", "FusedConv Mul")


def test_nothing_folds_into_a_result_that_is_asked_for(device):
    b = Builder()
    conv = b.conv("x", 4, 5)
    outputs = [conv, b.add("Relu", b.batch_norm(conv, 5))]
    assert before_and_after(b, outputs, device) == ("Conv SpatialBN Relu", "FusedConv AffineRelu")


@pytest.mark.parametrize(("kind", "shape"), [("Sum", (2, 5, 6, 6)), ("Add", (5, 1, 6)), ("Add", (3, 2, 1, 6, 6))])
def test_epilogues(device, kind, shape):
    b = Builder()
    y = b.add("Relu", b.add(kind, "other", b.conv("x", 4, 5)))
    assert before_and_after(b, y, device, IMAGE | {"other": floats(*shape)}) == (f"Conv {kind} Relu", "FusedConv")


def test_prologues(device):
    b = Builder()
    pointwise = b.conv(b.add("Relu", b.batch_norm("x", 4)), 4, 4)
    padded = b.conv(b.add("Relu", b.batch_norm("x", 4)), 4, 4, 3)
    assert before_and_after(b, [pointwise, padded], device)[1] == "FusedConv AffineRelu FusedConv"


@pytest.mark.parametrize("filters", [(3, 3), (2, 4)])
def test_shuffles(device, filters):
    b = Builder()
    y = b.add("ChannelShuffle", b.add("Concat", *(b.conv("x", 4, count) for count in filters)), group=2)
    assert before_and_after(b, y, device) == ("Conv Conv Concat ChannelShuffle", "FusedConv FusedConv Interleave")


def lookups(builder, count):
    inputs, sums = {}, []
    for i in range(count):
        inputs |= {f"lengths{i}": np.int32([2, 0, i % 3]), f"indices{i}": np.arange(2 + i % 3) * 2}
        sums.append(builder.add("SparseLengthsSum", floats(9, 4 + i // 35), f"indices{i}", f"lengths{i}"))
    return builder.add("Tanh", builder.add("Concat", *sums)), inputs


def test_lookups(device):
    b = Builder()
    y, inputs = lookups(b, 37)
    assert before_and_after(b, y, device, inputs) == (
        "SparseLengthsSum " * 37 + "Concat Tanh",
        "BatchedLookups Concat Tanh",
    )


def test_a_bad_index_in_a_batch_names_its_own_lookup(device):
    b = Builder()
    y, inputs = lookups(b, 5)
    with pytest.raises(dp.Error, match=r'operator 3 \(SparseLengthsSum.*index 9 .*"indices3"'):
        b.load(y, device=device).run(inputs | {"indices3": np.int64([0, 9])})


def test_channels_are_padded_on_a_gpu():
    b = Builder()
    y = b.conv(b.conv(b.conv("x", 4, 50), 50, 50, 3, group=50), 50, 4)

    def weight_bytes(**options):
        model = assert_optimized_like_plain(b, y, IMAGE, "cuda:0", **options)[1]
        return int(model.explain().split(" bytes of weights")[0].split()[-1])

    assert weight_bytes() == 4 * (52 * (5 + 10 + 4) + 4)
    assert weight_bytes(precision="fp16") == 2 * (56 * (5 + 10 + 4) + 4)


@pytest.mark.parametrize(("precision", "dtype"), [("fp16", "float16"), ("bf16", "bfloat16")])
def test_narrowing_leaves_softmax_in_float32(precision, dtype):
    b = Builder()
    y = b.add("Softmax", b.add("FC", b.add("MaxPool", b.conv("x", 4, 8), kernel=6), floats(3, 8), floats(3)))
    plain, model = assert_optimized_like_plain(b, y, IMAGE, "cuda:0", precision)
    assert steps(plain) == ["Conv", "MaxPool", "FC", "Softmax"]
    assert steps(model) == ["Convert", "FusedConv", "MaxPool", "FusedFC", "Convert", "Softmax"]
    assert f"MaxPool(b0_0:{dtype}) -> b1_0:{dtype}" in model.explain()
    with pytest.raises(dp.Error, match=f"{precision} needs a GPU"):
        b.load(y, precision=precision)


def test_weights_too_large_for_float16_stay_float32():
    b = Builder()
    y = b.add("FC", "x", floats(3, 144) * 1e6, floats(3))
    assert steps(assert_optimized_like_plain(b, y, IMAGE, "cuda:0", "fp16")[1]) == ["FusedFC"]


def test_layouts_change_only_at_the_edges(device):
    b = Builder()
    y = b.conv(b.add("MaxPool", b.add("Concat", b.conv("x", 4, 4), b.conv("x", 4, 4, 3)), kernel=2), 8, 3)
    plain, model = assert_optimized_like_plain(b, y, IMAGE, device)
    assert steps(plain) == ["Conv", "Conv", "Concat", "MaxPool", "Conv"]
    assert steps(model) == ["Convert", "FusedConv", "FusedConv", "Concat", "MaxPool", "FusedConv", "Convert"]
    assert plan_figures(model)["copies"] == 0


def test_shared_weights_are_packed_once(device):
    b = Builder()
    weights, y = b.weight(floats(64, 64) / 8), "x"
    for _ in range(5):
        y = b.add("MatMul", y, weights)
    model = assert_optimized_like_plain(b, y, {"x": floats(3, 64)}, device)[1]
    assert f" {4 * 64 * (64 + 5)} bytes of weights" in model.explain()


def test_a_folded_weight_can_still_be_replaced(device):
    b = Builder()
    y = b.batch_norm(b.conv("x", 4, 5), 5)
    plain, model = assert_optimized_like_plain(b, y, IMAGE, device)
    for inputs in [IMAGE | {"w0": floats(5, 4, 1, 1)}, IMAGE | {"w2": floats(5)}, IMAGE] * 2:
        assert_near(model.run(inputs)[y], plain.run(inputs)[y])


def test_joins_and_cuts_are_written_in_place(device):
    b = Builder()
    grown = b.conv("x", 4, 4)
    for channels in (4, 8):
        grown = b.add("Concat", grown, b.conv(grown, channels, 4, 3))
    left, right = b.add("Split", grown, outputs=2)
    y = b.add("Sum", b.conv(left, 6, 2), b.conv(right, 6, 2))
    model = assert_optimized_like_plain(b, y, IMAGE, device)[1]
    figures = plan_figures(model)
    assert (len(steps(model)), figures["tasks"], figures["idle"], figures["copies"]) == (10, 7, 3, 0)
