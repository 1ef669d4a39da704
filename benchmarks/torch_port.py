"""Ports a saved net to PyTorch layer by layer, as its owner would."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from saved_net import Operator, SavedNet


def _per_axis(op: Operator, name: str, count: int, absent: int) -> list[int]:
    if f"{name}_h" in op.arguments:
        return [op.arguments[f"{name}_h"], op.arguments[f"{name}_w"]]
    return list(op.arguments.get(f"{name}s", [op.arguments.get(name, absent)] * count))[:count]


def _convolve(op: Operator, x: Any, weight: Any, bias: Any = None) -> Any:
    rank = weight.ndim - 2
    stride, pad = _per_axis(op, "stride", rank, 1), _per_axis(op, "pad", rank, 0)
    return getattr(functional, f"conv{rank}d")(x, weight, bias, stride, pad, 1, op.arguments.get("group", 1))


def _pool(op: Operator, x: Any) -> Any:
    rank = x.ndim - 2
    kernel, stride, pad = (
        _per_axis(op, name, rank, absent) for name, absent in [("kernel", 0), ("stride", 1), ("pad", 0)]
    )
    if op.type == "MaxPool":
        return functional.max_pool2d(x, kernel, stride, pad, ceil_mode=op.arguments.get("legacy_pad") == 3)
    if op.arguments.get("global_pooling") or kernel == list(x.shape[2:]):
        return x.mean(list(range(2, x.ndim)), keepdim=True)
    return functional.avg_pool2d(x, kernel, stride, pad)


def _shuffle(op: Operator, x: Any) -> Any:
    return x.reshape(x.shape[0], op.arguments["group"], -1, *x.shape[2:]).transpose(1, 2).reshape(x.shape)


def _look_up(op: Operator, table: Any, indices: Any, bags: Any) -> Any:
    if segments := op.arguments.get("segments"):
        # ONNX has no embedding bag, and the exporter's stand-in is a slow loop.
        return table.new_zeros(segments, table.shape[1]).scatter_add(0, bags, table[indices])
    return functional.embedding_bag(indices, table, bags, mode="sum")


_LAYERS: dict[str, Callable[..., Any]] = {
    "AveragePool": _pool,
    "BatchGather": lambda op, x, indices: x.index_select(1, indices),
    "BatchMatMul": lambda op, a, b: a @ (b.transpose(1, 2) if op.arguments.get("trans_b") else b),
    "ChannelShuffle": _shuffle,
    "Concat": lambda op, *parts: (torch.stack if op.arguments.get("add_axis") else torch.cat)(parts, 1),
    "Conv": _convolve,
    "Dropout": lambda op, x: x,
    "FC": lambda op, x, weight, bias: functional.linear(x.flatten(1), weight, bias),
    "Flatten": lambda op, x: x.flatten(1),
    "MaxPool": _pool,
    "Relu": lambda op, x: x.relu(),
    "Sigmoid": lambda op, x: x.float().sigmoid(),
    "Softmax": lambda op, x: x.float().softmax(1),
    "SparseLengthsSum": _look_up,
    "SpatialBN": lambda op, x, scale, bias, mean, variance: functional.batch_norm(
        x, mean, variance, scale, bias, eps=op.arguments.get("epsilon", 1e-5)
    ),
    "Split": lambda op, x: x.chunk(len(op.outputs), 1),
    "Sum": lambda op, a, b: a + b,
}


def _merge_scale_layers(operators: list[Operator], weights: dict[str, Any]) -> list[Operator]:
    """Nets from Caffe follow each batch norm with Mul and Add, which PyTorch's batch norm includes."""
    merged: list[Operator] = []
    for op in operators:
        if op.type not in ("Mul", "Add"):
            merged.append(op)
            continue
        _, scale, bias, *_ = merged[-1].inputs
        if op.type == "Mul":
            weights[scale] = weights[scale] * weights[op.inputs[1]]
        weights[bias] = (np.multiply if op.type == "Mul" else np.add)(weights[bias], weights[op.inputs[1]])
        merged[-1].outputs = op.outputs
    return merged


def _laid_out(tensor: Any, dtype: Any, channels_last: bool) -> Any:
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(tensor.ndim) if channels_last else None
    return tensor.to(dtype, memory_format=layout or torch.preserve_format) if tensor.is_floating_point() else tensor


class Port(torch.nn.Module):  # type: ignore[misc]
    """Takes `self.inputs`, which are the net's with each lookup's lengths already in the form that the peer wants."""

    def __init__(
        self,
        net: SavedNet,
        inputs: dict[str, Any],
        dtype: Any = torch.float32,
        channels_last: bool = False,
        for_onnx: bool = False,
    ) -> None:
        super().__init__()
        weights = net.weights()
        self.operators = _merge_scale_layers(net.operators(), weights)
        self.dtype, self.channels_last = dtype, channels_last
        self.inputs = dict(inputs)
        for op in self.operators:
            if op.type != "SparseLengthsSum":
                continue
            lengths = inputs[op.inputs[2]].astype(np.int64)
            self.inputs[op.inputs[2]] = lengths.cumsum() - lengths
            if for_onnx:
                op.arguments["segments"] = len(lengths)
                segments = np.arange(len(lengths)).repeat(lengths)
                self.inputs[op.inputs[2]] = segments[:, None].repeat(weights[op.inputs[0]].shape[1], 1)
        self.names = [*self.inputs, *(name for name in weights if name not in inputs)]
        self.weights = torch.nn.ParameterList(
            torch.nn.Parameter(_laid_out(torch.from_numpy(weights[name]), dtype, channels_last), requires_grad=False)
            for name in self.names[len(inputs) :]
        )
        self.eval()

    def forward(self, *inputs: Any) -> Any:
        given = [_laid_out(tensor, self.dtype, self.channels_last) for tensor in inputs]
        blobs = dict(zip(self.names, given + list(self.weights), strict=True))
        for op in self.operators:
            result = _LAYERS[op.type](op, *(blobs[name] for name in op.inputs))
            blobs.update(zip(op.outputs, result if op.type == "Split" else [result], strict=False))
        return result.float()
