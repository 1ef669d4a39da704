"""A folder with predict_net.pb, init_net.pb and inputs.npz, read for the peers' ports."""

import struct
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import doppio as dp
from doppio.caffe2 import workspace


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (data[at] & 127) << shift
        shift, at = shift + 7, at + 1
        if data[at - 1] < 128:
            return value - (value >> 63 << 64), at


def _fields(message: bytes) -> dict[int, list[Any]]:
    fields: dict[int, list[Any]] = defaultdict(list)
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == 5:
            fields[key >> 3].append(struct.unpack_from("<f", message, at)[0])
            at += 4
            continue
        number, at = _varint(message, at)
        fields[key >> 3].append(number if key & 7 == 0 else message[at : (at := at + number)])
    return fields


@dataclass
class Operator:
    type: str
    inputs: list[str]
    outputs: list[str]
    arguments: dict[str, Any]


def _operator(message: bytes) -> Operator:
    fields = _fields(message)
    arguments = {
        argument[1][0].decode(): (argument[2] + argument[3] + argument[4] + [argument[6]])[0]
        for argument in map(_fields, fields[5])
    }
    inputs, outputs = ([name.decode() for name in fields[number]] for number in (1, 2))
    return Operator(fields[4][0].decode(), inputs, outputs, arguments)


@dataclass
class SavedNet:
    folder: Path

    def load(self, **options: Any) -> dp.Model:
        return dp.load(self.folder / "predict_net.pb", self.folder / "init_net.pb", **options)

    def serialized(self, name: str) -> bytes:
        return (self.folder / f"{name}_net.pb").read_bytes()

    def operators(self) -> list[Operator]:
        return [_operator(message) for message in _fields(self.serialized("predict"))[2]]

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
