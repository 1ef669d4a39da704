"""A folder with predict_net.pb, init_net.pb and inputs.npz, read for the peers' ports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import doppio as dp
from doppio.caffe2 import caffe2_pb2, utils, workspace


@dataclass
class Operator:
    type: str
    inputs: list[str]
    outputs: list[str]
    arguments: dict[str, Any]


def _operator(op: caffe2_pb2.OperatorDef) -> Operator:
    """In plain lists, which torch.compile can trace."""
    arguments = utils.ArgsToDict(op.arg) | {arg.name: list(arg.ints) for arg in op.arg if arg.ints}
    return Operator(op.type, list(op.input), list(op.output), arguments)


@dataclass
class SavedNet:
    folder: Path

    def load(self, **options: Any) -> dp.Model:
        return dp.load(self.folder / "predict_net.pb", self.folder / "init_net.pb", **options)

    def serialized(self, name: str) -> bytes:
        return (self.folder / f"{name}_net.pb").read_bytes()

    def operators(self) -> list[Operator]:
        return [_operator(op) for op in caffe2_pb2.NetDef.FromString(self.serialized("predict")).op]

    def weights(self) -> dict[str, Any]:
        workspace.RunNetOnce(self.serialized("init"))
        weights = {name: workspace.FetchBlob(name) for name in workspace.Blobs()}
        workspace.ResetWorkspace()
        return weights

    def inputs(self, batch: int) -> dict[str, Any]:
        """Fresh random floats in the range of the saved ones. Lookups keep the first `batch` saved segments."""
        arrays = dict(np.load(self.folder / "inputs.npz"))
        for name, array in arrays.items():
            if array.dtype == np.float32:
                drawn = np.random.default_rng().uniform(array.min(), array.max(), (batch, *array.shape[1:]))
                arrays[name] = drawn.astype(np.float32)
        for _, indices, lengths in (op.inputs for op in self.operators() if op.type == "SparseLengthsSum"):
            arrays[lengths] = arrays[lengths][:batch]
            arrays[indices] = arrays[indices][: arrays[lengths].sum()]
        return arrays
