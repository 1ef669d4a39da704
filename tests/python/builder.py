"""Builds a predict net and its weights, an operator at a time."""

import re
import tempfile
from pathlib import Path

import numpy as np

import doppio as dp
from support import field, floats, given, net, op, save_nets

TOLERANCES = {"fp32": 2e-5, "tf32": 5e-3, "fp16": 5e-3, "bf16": 4e-2}


def _given_floats(name, array):
    """Like `given`, and fast enough for real layers."""
    records = np.empty(array.size, [("tag", "u1"), ("value", "<f4")])
    records["tag"], records["value"] = 5 << 3 | 5, array.ravel()
    values = field(5, field(1, "values") + records.tobytes())
    return op("GivenTensorFill", "", name, shape=list(array.shape)) + values


class Builder:
    def __init__(self):
        self.operators, self.fills = [], []

    def weight(self, array):
        name = f"w{len(self.fills)}"
        self.fills.append((_given_floats if array.dtype == np.float32 else given)(name, array))
        return name

    def add(self, kind, *inputs, outputs=1, **arguments):
        """The inputs are names, or arrays that become weights."""
        names = [given if isinstance(given, str) else self.weight(given) for given in inputs]
        results = [f"b{len(self.operators)}_{i}" for i in range(outputs)]
        self.operators.append(op(kind, " ".join(names), " ".join(results), **arguments))
        return results[0] if outputs == 1 else results

    def conv(self, x, channels, filters, kernel=1, group=1, **arguments):
        weights = floats(filters, channels // group, kernel, kernel) / np.float32(kernel * (channels // group) ** 0.5)
        return self.add("Conv", x, weights, floats(filters), kernel=kernel, pad=kernel // 2, group=group, **arguments)

    def batch_norm(self, x, channels):
        return self.add("SpatialBN", x, *floats(3, channels), floats(channels) + 2, is_test=1)

    def load(self, outputs, **options):
        with tempfile.TemporaryDirectory() as folder:
            return dp.load(*save_nets(Path(folder), net(*self.operators), net(*self.fills)), outputs=outputs, **options)


def steps(model):
    return re.findall(r"^ *\d+ \S+ +(\w+)\(", model.explain(), re.MULTILINE)


def plan_figures(model):
    """Those of the only plan, as the last call left it."""
    (line,) = re.findall(r"^plan for .*: (.*)", model.explain(), re.MULTILINE)
    return dict(zip(["tasks", "copies", "replayed", "idle", "arena"], map(int, re.findall(r"\d+", line)), strict=True))


def assert_near(got, want, precision="fp32", note=""):
    """Within the mode's rounding, relative to the largest value."""
    got, want = np.asarray(got), np.asarray(want)
    assert got.shape == want.shape, note
    scale = max(np.abs(want).max(initial=0), 1)
    np.testing.assert_allclose(got, want, rtol=0, atol=TOLERANCES[precision] * scale, err_msg=note)


def assert_optimized_like_plain(builder, outputs, inputs, device, precision="fp32"):
    """Returns the plain model and the optimised one, which has run often enough to be warm."""
    plain = builder.load(outputs, optimize=False)
    model = builder.load(outputs, device=device, precision=precision)
    for sign in (1, -1, 1):
        arrays = {
            name: inputs[name] * sign if inputs[name].dtype.kind == "f" else inputs[name] for name in model.inputs
        }
        expected = plain.run(arrays)
        for name, result in model.run(arrays).items():
            assert (result.device, result.dtype) == (device, expected[name].dtype)
            assert_near(result, expected[name], precision, f"{name} of\n{model.explain()}")
    return plain, model
