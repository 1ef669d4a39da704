"""One test of every registered operator, through its examples."""

import re

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import workspace
from operator_examples import EXAMPLES, TESTED_IN_NETS
from support import assert_close, assert_same, device_option, field, net, op, with_gradients

BUILT_IN = dir(dp.ops)  # read before any test registers its own
ROWS_DEPEND_ON_DATA = {
    name for name in BUILT_IN if re.search("SampleAs|GenerateProposals|BoxWithNMSLimit|Distribute|^Unique$", name)
}
CASES = [
    pytest.param(name, example, id=f"{name}-{i}")
    for name, examples in EXAMPLES.items()
    for i, example in enumerate(examples)
]
every_example = pytest.mark.parametrize(("name", "example"), CASES)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def place(array, device):
    return dp.asarray(array, device="cpu" if array.dtype == object else device)


def run(name, example, inputs, device):
    """Also checks that `infer` predicts what `run` gives."""
    operator = getattr(dp.ops, name)
    results = as_tuple(operator(*inputs, device=device, **example.attributes))
    try:
        pairs = zip(operator.infer(*inputs, device=device, **example.attributes), results, strict=True)
    except dp.Error as error:
        pairs = [] if "known only once it has run" in str(error) else pytest.fail(str(error))
    for (dtype, shape), result in pairs:
        bounded = name in ROWS_DEPEND_ON_DATA
        assert (dtype, shape[bounded:]) == (result.dtype, result.shape[bounded:])
        assert shape >= result.shape
    return [result.numpy() for result in results]


def assert_agree(results, expected, example):
    half = any(array.dtype == np.float16 for array in example.inputs)
    for got, want in zip(results, expected, strict=True):
        if got.dtype.kind == "f":
            assert_close(got, want, 1e-2 if half else 2e-5)
        else:
            assert_same(got, np.asarray(want, got.dtype))


def test_every_operator_has_examples():
    """Those of a gradient operator are the finite differences of an example that needs it."""
    nets = b"".join(backward(*case.values, "cpu")[0] for case in CASES if differentiable(*case.values))
    assert sorted({*EXAMPLES, *TESTED_IN_NETS, *(name for name in BUILT_IN if field(4, name) in nets)}) == BUILT_IN


@every_example
def test_matches_numpy_and_the_other_device(name, example):
    on_cpu = run(name, example, example.inputs, "cpu")
    if example.reference:
        assert_agree(on_cpu, as_tuple(example.reference(*example.inputs)), example)
    assert_agree(run(name, example, example.inputs, "cuda"), on_cpu, example)


def reversed_and_spaced(tensor):
    if tensor.ndim == 0:
        return tensor
    spaced = dp.empty((*tensor.shape, 2), tensor.dtype, tensor.device)[::-1, ..., 1]
    dp.copy(spaced, tensor)
    return spaced


def laid_out(tensor, order):
    return tensor.permute(order).contiguous().permute(np.argsort(order))


LAYOUTS = {
    "reversed and spaced": reversed_and_spaced,
    "column-major": lambda tensor: laid_out(tensor, list(range(tensor.ndim))[::-1]),
    "channels-last": lambda tensor: laid_out(tensor, [0, *range(2, tensor.ndim), 1]) if tensor.ndim > 2 else tensor,
}


@every_example
def test_layout_of_the_inputs_does_not_matter(name, example, device):
    expected = run(name, example, example.inputs, "cpu")
    for layout in LAYOUTS.values():
        inputs = [layout(place(array, device)) for array in example.inputs]
        assert_agree(run(name, example, inputs, device), expected, example)
        for tensor, array in zip(inputs, example.inputs, strict=True):
            assert_same(tensor, array)


@pytest.mark.parametrize(
    ("name", "example"), [case for case in CASES if case.values[1].inputs and case.values[1].batched]
)
def test_empty_batch(name, example):
    inputs = [array[:0] if i in example.batched else array for i, array in enumerate(example.inputs)]
    on_cpu = run(name, example, inputs, "cpu")
    assert [result.ndim for result in on_cpu] == [result.ndim for result in run(name, example, example.inputs, "cpu")]
    assert_agree(run(name, example, inputs, "cuda"), on_cpu, example)


@pytest.mark.parametrize(("name", "example"), [case for case in CASES if case.values[1].inputs])
def test_in_place_equals_out_of_place(name, example, device):
    expected = run(name, example, example.inputs, "cpu")
    attributes = {key: value for key, value in example.attributes.items() if key not in ("outputs", "random_seed")}
    option = device_option(device, example.attributes.get("random_seed"))
    inputs = [f"in{i}" for i in range(len(example.inputs))]
    for overwritten in inputs:
        workspace.ResetWorkspace()
        for blob, array in zip(inputs, example.inputs, strict=True):
            workspace.FeedBlob(blob, array, option)
        outputs = [overwritten, *(f"out{i}" for i in range(1, len(expected)))]
        workspace.RunOperatorOnce(op(name, " ".join(inputs), " ".join(outputs), option, **attributes))
        assert_agree(workspace.FetchBlobs(outputs), expected, example)


def differentiable(name, example):
    small = all(array.size < 500 and array.dtype != np.float16 for array in example.inputs)
    has_floats = any(array.dtype.kind == "f" for array in example.inputs)
    blocks = (
        name in ("StopGradient", "FloatToHalf")
        or name.endswith("Fill")
        or example.attributes.get("to") in (9, "string")
    )
    refused = (name == "Tile" and not example.attributes) or (name == "MatMul" and len(example.inputs) == 3)
    refused |= name == "SpatialBN" and (example.attributes["is_test"] or len(example.inputs) > 5)
    refused |= name == "BatchMatMul" and min(array.ndim for array in example.inputs) == 1
    refused |= name == "Dropout" and not example.attributes["is_test"] and "outputs" not in example.attributes
    refused |= "RoI" in name  # see test_detection.py
    return "Has a gradient" in getattr(dp.ops, name).__doc__ and small and has_floats and not blocks and not refused


def backward(name, example, device):
    """The net with its backward steps, where the gradients will be, and the outputs whose gradients it is given."""
    count = len(run(name, example, example.inputs, "cpu"))
    attributes = {key: value for key, value in example.attributes.items() if key not in ("outputs", "random_seed")}
    inputs, outputs = (
        " ".join(f"{stem}{i}" for i in range(n)) for stem, n in [("in", len(example.inputs)), ("out", count)]
    )
    seeded = [1] if name.endswith("WithLoss") else range(count) if re.search("Moments|Split|Unit", name) else [0]
    forward = net(
        op(name, inputs, outputs, **attributes), option=device_option(device, example.attributes.get("random_seed"))
    )
    return *with_gradients(forward, {f"out{i}": f"weights{i}" for i in seeded}), seeded


@pytest.mark.parametrize(("name", "example"), [case for case in CASES if differentiable(*case.values)])
def test_gradient_matches_finite_differences(name, example, device):
    rng = np.random.default_rng(0)
    both, gradients, seeded = backward(name, example, device)
    for dtype in (np.float64, np.float32):
        inputs = [array.astype(dtype) if array.dtype.kind == "f" else array for array in example.inputs]
        try:
            results = run(name, example, inputs, "cpu")
            weights = {i: rng.uniform(-1, 1, results[i].shape).astype(results[i].dtype) for i in seeded}
            workspace.ResetWorkspace()
            for blob, array in [
                *((f"in{i}", x) for i, x in enumerate(inputs)),
                *((f"weights{i}", w) for i, w in weights.items()),
            ]:
                workspace.FeedBlob(blob, array)
            workspace.RunNetOnce(both)
            break
        except dp.Error as error:
            if dtype == np.float32 or "float64" not in str(error):
                raise
    size, tolerance, noise = (1e-6, 1e-5, 1e-13) if dtype == np.float64 else (1e-3, 1e-2, 3e-6)

    # Targets and weights get no gradient.
    is_loss = re.search("Loss|Entropy|AffineChannel|SpatialBN|Resize|Upsample|SegmentWeightedSum", name)
    for i in (
        i
        for i, array in enumerate(inputs)
        if array.dtype.kind == "f" and (i == 0 or f"in{i}" in gradients or not is_loss)
    ):
        step = rng.uniform(-size, size, inputs[i].shape).astype(dtype)
        ahead, behind = (
            run(name, example, [*inputs[:i], np.asarray(inputs[i] + way), *inputs[i + 1 :]], "cpu")
            for way in (step, -step)
        )
        gradient = gradients.get(f"in{i}")
        if isinstance(gradient, tuple):
            predicted = (workspace.FetchBlob(gradient[1]) * step[workspace.FetchBlob(gradient[0])]).sum()
        else:
            assert gradient is None or workspace.FetchBlob(gradient).shape == step.shape
            predicted = 0 if gradient is None else (workspace.FetchBlob(gradient) * step).sum()
        measured = sum(((ahead[k] - behind[k]) * weight).sum() for k, weight in weights.items()) / 2
        assert measured == pytest.approx(predicted, rel=tolerance, abs=noise)
