"""What a PyTorch user would write for an operator's first test example, whose attributes are built in.

Each takes the operator's inputs and gives its first result. Those that update an input give None.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
import torchvision.ops as vision
from torch.nn import functional

from timing import Work, relative_error


def _pool(kind: str, kernel: list[int], stride: list[int]) -> Callable[..., Any]:
    """PyTorch pads both sides alike, so its result is a little smaller."""
    pad = [(size - 1) // 2 for size in kernel]
    return lambda x: getattr(functional, f"{kind}_pool{len(kernel)}d")(x, kernel, stride, pad)


def _bags(mode: str, table: Any, indices: Any, lengths: Any, weights: Any = None) -> Any:
    starts = lengths.cumsum(0, dtype=indices.dtype) - lengths
    return functional.embedding_bag(indices, table, starts, mode=mode, per_sample_weights=weights)


def _segments(mode: str, x: Any, lengths: Any) -> Any:
    return torch.segment_reduce(x, mode, lengths=lengths, unsafe=True, initial=0)


def _add_by_id(x: Any, ids: Any, rows: int | None = None) -> Any:
    return x.new_zeros(rows or int(ids.max()) + 1, *x.shape[1:]).index_add_(0, ids, x)


def _sparse(like: Any, indices: Any, values: Any) -> Any:
    with torch.sparse.check_sparse_tensor_invariants(enable=False):
        return torch.sparse_coo_tensor(indices[None], values, like.shape)


def _sparse_adagrad(weight: Any, moment: Any, indices: Any, gradient: Any, _: Any) -> None:
    """Unlike Caffe2, PyTorch adds up the gradients of a repeated index first."""
    settings = {"lr": 0.1, "weight_decay": 0, "lr_decay": 0, "eps": 1e-5, "maximize": False, "has_sparse_grad": True}
    torch.optim._functional.adagrad(
        [weight], [_sparse(weight, indices, gradient)], [moment], [torch.ones(())], **settings
    )


def _sparse_adam(weight: Any, mean: Any, square: Any, indices: Any, gradient: Any, *_: Any) -> None:
    settings = {"eps": 1e-5, "beta1": 0.9, "beta2": 0.999, "lr": 0.1, "maximize": False}
    torch.optim._functional.sparse_adam(
        [weight], [_sparse(weight, indices, gradient)], [mean], [square], [1], **settings
    )


@cache
def _constant(device: Any, *values: float) -> Any:
    return torch.tensor(values, device=device)


def _updating(change: Callable[..., Any]) -> Callable[..., None]:
    def update(*inputs: Any) -> None:
        change(*inputs)

    return update


_SAME_NAME = ["Abs", "Add", "Sub", "Mul", "Div", "Cos", "Sin", "Erf", "Exp", "Log", "Relu", "Sigmoid", "Sqrt", "Tanh"]
_WINDOWS = {"1D": ([3], [2]), "2D": ([3, 2], [2, 1]), "3D": ([3, 2, 2], [2, 1, 2])}

EQUIVALENTS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(torch, name.lower())
        for name in [
            "Abs",
            "Add",
            "Sub",
            "Mul",
            "Div",
            "Cos",
            "Sin",
            "Erf",
            "Exp",
            "Log",
            "Relu",
            "Sigmoid",
            "Sqrt",
            "Tanh",
        ]
    },
    **{f"MaxPool{rank}": _pool("max", *window) for rank, window in _WINDOWS.items()},
    **{f"AveragePool{rank}": _pool("avg", *window) for rank, window in _WINDOWS.items()},
    "LpPool": lambda x: functional.lp_pool2d(x, 3, (2, 3), 2),
    "LRN": lambda x: functional.local_response_norm(x, 5, 0.5, 0.75, 2),
    "And": torch.logical_and,
    "Max": lambda a, b, c: a.maximum(b).maximum(c),
    "Mod": lambda x: x.fmod(-3),
    "FC": lambda x, weight, bias: functional.linear(x.flatten(1), weight, bias),
    "FCTransposed": lambda x, weight, bias: torch.addmm(bias, x, weight),
    "MatMul": torch.mm,
    "BatchMatMul": lambda a, b: a @ b.mT,
    "Softmax": lambda x: x.flatten(1).softmax(1).view_as(x),
    "SoftmaxWithLoss": lambda x, labels: (x.softmax(1), functional.cross_entropy(x, labels.long()))[0],
    "Accuracy": lambda x, labels: (x.topk(2).indices == labels[:, None]).sum() / len(x),
    "SumElements": torch.sum,
    "SumSqrElements": lambda x: x.view(-1).dot(x.view(-1)) / x.numel(),
    "SumReduceLike": lambda a, _: a.sum((0, 3)),
    "LpNorm": lambda x: torch.linalg.vector_norm(x, 1)[None],
    "ReduceMean": lambda x: x.mean(1, keepdim=True),
    "ReduceFrontSum": lambda x: x.sum((0, 1)),
    "ReduceFrontMax": lambda x: x.amax((0, 1)),
    "Moments": lambda x: torch.var_mean(x, (0, 2), correction=0)[1],
    "ArgMax": lambda x: x.argmax(1),
    "ArgMin": lambda x: x.argmin(-1, keepdim=True),
    "TopK": lambda x: x.topk(4, 1).values,
    "Unique": lambda x: x.unique(return_inverse=True)[0],
    "GroupNorm": lambda x, scale, bias: functional.group_norm(x, 3, scale, bias),
    "InstanceNorm": lambda x, scale, bias: functional.group_norm(x, len(scale), scale, bias),
    "LayerNorm": lambda x: functional.layer_norm(x, x.shape[2:]),
    "RMSNorm": lambda x, scale, bias: functional.rms_norm(x, x.shape[1:], scale, 0) + bias,
    "Normalize": functional.normalize,
    "PRelu": functional.prelu,
    "ElementwiseLinear": lambda x, scale, bias: torch.addcmul(bias, x, scale),
    "CosineSimilarity": lambda a, b: functional.cosine_similarity(a.flatten(1), b.flatten(1)),
    "Tile": lambda x: x.repeat(1, 3),
    "Expand": lambda x, _: x.expand(2, -1, 4, -1).contiguous(),
    "PadImage": lambda x: functional.pad(x, (3, -1, 1, 2)),
    "Im2Col": lambda x: functional.unfold(x, (2, 3), 1, 1, 2),
    "Col2Im": lambda x, like: functional.fold(x.flatten(2), like.shape[2:], 2),
    "ResizeNearest": partial(functional.interpolate, scale_factor=(2, 3)),
    "UpsampleNearest": partial(functional.interpolate, scale_factor=3),
    "UpsampleBilinear": partial(functional.interpolate, scale_factor=(2.5, 1.5), mode="bilinear", align_corners=True),
    "RoIAlign": lambda x, regions: vision.roi_align(x, regions, (3, 2), 0.25),
    "RoIPool": lambda x, regions: vision.roi_pool(x, regions, (4, 2), 0.25),
    "Bucketize": lambda x: torch.bucketize(x, _constant(x.device, 0.0, 1.0, 3.0), out_int32=True),
    "IsMemberOf": lambda x: torch.isin(x, _constant(x.device, 8, 2, 20).int()),
    "Gather": lambda x, indices: x[indices],
    "BooleanMask": lambda x, mask: x[mask],
    "Scatter": _updating(lambda x, indices, values: x.scatter_(1, indices, values)),
    "ScatterAssign": _updating(lambda x, indices, rows: x.index_copy_(0, indices, rows)),
    "ScatterWeightedSum": _updating(lambda x, _, indices, rows, __: x.index_add_(0, indices, rows, alpha=0.5)),
    "SparseToDense": lambda indices, x, like: _add_by_id(x.flatten(0, 1), indices.view(-1) % len(like), len(like)),
    "SparseAdagrad": _sparse_adagrad,
    "SparseAdam": _sparse_adam,
    "LengthsSum": partial(_segments, "sum"),
    "LengthsMean": partial(_segments, "mean"),
    "UnsortedSegmentSum": _add_by_id,
    "SparseLengthsSum": partial(_bags, "sum"),
    "SparseLengthsMean": partial(_bags, "mean"),
    "SparseLengthsWeightedSum": lambda table, weights, indices, lengths: _bags("sum", table, indices, lengths, weights),
    "LengthsTile": lambda x, lengths: x.repeat_interleave(lengths, 0),
    "LengthsToSegmentIds": torch.repeat_interleave,
    "LengthsToOffsets": lambda lengths: lengths.cumsum(0, dtype=lengths.dtype),
}


def forward(name: str, arrays: list[Any], result: Any, device: str) -> Work:
    """Checks that PyTorch agrees with `result`, unless its own has another shape."""
    work = partial(EQUIVALENTS[name], *(torch.from_numpy(array).to(device) for array in arrays))
    theirs = work()
    if theirs is not None and theirs.shape == result.shape:
        error = relative_error(theirs.double().cpu(), result.astype(float))
        assert error < 1e-2, f"{name} differs by {error}"
    return work


def backward(name: str, arrays: list[Any], wanted: list[int], device: str) -> Work:
    """The gradients of the inputs at the positions `wanted`."""
    torch.autograd.set_multithreading_enabled(False)  # handing over to its thread would take as long as a kernel
    inputs = [torch.from_numpy(array).to(device).requires_grad_(i in wanted) for i, array in enumerate(arrays)]
    result = EQUIVALENTS[name](*inputs)
    slope = torch.rand_like(result)
    # The gradient of a sum is a broadcast view until something makes it.
    return lambda: [
        each.contiguous() for each in torch.autograd.grad(result, [inputs[i] for i in wanted], slope, retain_graph=True)
    ]
