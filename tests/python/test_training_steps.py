"""The gradients of convolutions and batch normalisation on every kind of geometry, and what a workspace fuses."""

import numpy as np
import pytest

import doppio as dp
from builder import assert_near
from doppio.caffe2 import caffe2_pb2, core, workspace
from support import assert_close, assert_same, floats, reseed


@pytest.fixture(params=["cpu", "fp32", "tf32"])
def precision(request):
    """Sets the device too."""
    mode = request.param.replace("cpu", "fp32")
    workspace.SetPrecision(mode)
    workspace.ResetWorkspace()
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU if request.param == "cpu" else caffe2_pb2.CUDA)):
        yield mode
    workspace.SetPrecision("fp32")


def run(operators, **blobs):
    for name, array in blobs.items():
        workspace.FeedBlob(name, array)
    assert workspace.RunNetOnce(caffe2_pb2.NetDef(op=operators))


def slopes_by_taps(x, w, dy, strides, dilations, pads, group):
    rank = x.ndim - 2
    padded = np.pad(x, [(0, 0)] * 2 + list(zip(pads[:rank], pads[rank:], strict=True))).astype(np.float64)
    dx, dw = np.zeros_like(padded), np.zeros(w.shape)
    slopes = dy.reshape(len(dy), group, len(w) // group, -1)
    for tap in np.ndindex(w.shape[2:]):
        axes = zip(tap, dilations, strides, dy.shape[2:], strict=True)
        window = (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in axes))
        pixels = padded[window].reshape(len(x), group, w.shape[1], -1)
        dw[(..., *tap)] = np.einsum("ngkp,ngcp->gkc", slopes, pixels, optimize=True).reshape(w.shape[:2])
        weights = w[(..., *tap)].reshape(group, -1, w.shape[1])
        dx[window] += np.einsum("ngkp,gkc->ngcp", slopes, weights, optimize=True).reshape(dx[window].shape)
    return dw, dx[(..., *(slice(p, p + n) for p, n in zip(pads, x.shape[2:], strict=False)))]


@pytest.mark.parametrize("seed", range(36))
def test_convolution_gradients_match_sums_over_taps(precision, seed):
    rng = np.random.default_rng(seed)
    reseed(seed)
    rank, group = [2, 2, 1, 3][seed % 4], int(rng.choice([1, 1, 2, 8]))
    channels, filters = rng.choice([1, 3, 16], 2) * group
    kernels, strides, dilations = (rng.choice(each, rank).tolist() for each in ([1, 2, 3], [1, 1, 2, 3], [1, 1, 2]))
    window = {"strides": strides, "dilations": dilations, "pads": rng.integers(0, 3, 2 * rank).tolist(), "group": group}
    if seed % 5 == 0:
        kernels, window = [1] * rank, window | {"strides": [1] * rank, "pads": [0] * 2 * rank}
    x, w = floats(3, channels, *rng.integers(5, 12, rank)), floats(filters, channels // group, *kernels)
    dy = floats(*dp.ops.Conv(x, w, kernels=kernels, **window).shape)
    order, laid_out = ("NHWC", lambda a: np.moveaxis(a, 1, -1)) if seed % 3 == 0 else ("NCHW", lambda a: a)
    gradient = core.CreateOperator(
        "ConvGradient", ["x", "w", "dy"], ["dw", "db", "dx"], kernels=kernels, order=order, **window
    )
    run([gradient], x=laid_out(x), w=laid_out(w), dy=laid_out(dy))
    for name, want in zip(["dw", "dx"], slopes_by_taps(x, w, dy, **window), strict=True):
        assert_near(workspace.FetchBlob(name), laid_out(want), precision, name)
    assert_same(workspace.FetchBlob("dy"), laid_out(dy))
    assert_near(workspace.FetchBlob("db"), dy.sum((0, *range(2, dy.ndim))))


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
@pytest.mark.parametrize("shape", [(5, 3, 70, 71), (3, 70, 9, 4), (700, 1100, 1, 1)])
def test_batch_statistics_survive_a_large_mean_and_an_outlier(precision, order, shape):
    x, dy = 100 + floats(*shape), floats(*shape)
    x[0, :, 0, 0] = 0
    scale, bias = floats(2, shape[1])
    mean, deviation = x.mean((0, 2, 3), np.float64, keepdims=True), x.std((0, 2, 3), np.float64, keepdims=True)
    unit = (x - mean) / deviation
    dscale, dbias = (terms.sum((0, 2, 3), np.float64, keepdims=True) for terms in (dy * unit, dy))
    dx = scale[:, None, None] / deviation * (dy - (dbias + unit * dscale) * shape[1] / x.size)
    laid_out = (lambda a: np.moveaxis(a, 1, -1)) if order == "NHWC" else (lambda a: a)
    operators = [
        core.CreateOperator("SpatialBN", list("xsbmv"), [*"ymv", "mean", "factor"], is_test=0, order=order),
        core.CreateOperator("Relu", "y", "y"),
        core.CreateOperator("SpatialBNGradient", ["x", "s", "dy", "mean", "factor"], ["dx", "ds", "db"], order=order),
    ]
    run(operators, x=laid_out(x), dy=laid_out(dy), s=scale, b=bias, m=0 * bias, v=0 * bias)
    y = np.maximum(unit * scale[:, None, None] + bias[:, None, None], 0)
    wanted = {"y": laid_out(y), "dx": laid_out(dx), "m": mean / 10, "factor": 1 / deviation, "ds": dscale, "db": dbias}
    for name, want in wanted.items():
        assert_close(workspace.FetchBlob(name).ravel(), want.ravel(), 1e-3)


def test_a_result_that_the_next_operator_does_not_overwrite_is_kept(precision):
    a, b = floats(2, 9)
    run([core.CreateOperator("Sum", ["a", "b"], "sum"), core.CreateOperator("Relu", "sum", "y")], a=a, b=b)
    assert_same(workspace.FetchBlob("sum"), a + b)
    assert_same(workspace.FetchBlob("y"), np.maximum(a + b, 0))


@pytest.mark.parametrize(("kind", "moments"), [("SparseAdagrad", (4, 2)), ("RowWiseSparseAdagrad", (4,))])
def test_sparse_moments_may_start_as_integer_zeros(device, kind, moments):
    table, rest = floats(4, 2), [dp.to(each, device) for each in (np.array([3, 1]), floats(2, 2), floats(1))]
    got, want = (
        getattr(dp.ops, kind)(dp.to(table, device), dp.zeros(moments, dtype, device), *rest)
        for dtype in ("int64", "float32")
    )
    for ours, theirs in zip(got, want, strict=True):
        assert_same(ours.numpy(), theirs.numpy())


@pytest.mark.parametrize("between", [None, "g", "w", "decay"])
def test_weight_decay_joins_the_update_only_if_nothing_between_notices(precision, capsys, between):
    blobs = dict(zip("gmw", floats(3, 5), strict=True)) | dict(zip(["one", "decay", "lr"], floats(3, 1), strict=True))
    operators = [
        core.CreateOperator("WeightedSum", ["g", "one", "w", "decay"], "g"),
        *[core.CreateOperator("WeightedSum", [name, "lr"], name) for name in [between] if name],
        core.CreateOperator("MomentumSGDUpdate", ["g", "m", "lr", "w"], list("gmw"), momentum=0.9),
    ]
    run(operators[:1], **blobs)
    run(operators[1:])
    one_by_one = workspace.FetchBlobs(blobs)
    run(operators, **blobs)
    for name, want in zip(blobs, one_by_one, strict=True):
        assert_same(workspace.FetchBlob(name), want)
    workspace.CreateNet(caffe2_pb2.NetDef(name="step", op=operators))
    workspace.BenchmarkNet("step", 0, 1, True)
    assert ("Decayed" in capsys.readouterr().out) == (between is None)


def test_repeated_indices_add_their_slopes_in_top_k(device):
    assert_same(
        dp.ops.TopKGradient(np.float32([[1, 2]]), [[1, 1]], floats(1, 3), device=device), np.float32([[0, 3, 0]])
    )
