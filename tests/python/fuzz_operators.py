"""Makes random calls of operators, and prints those that misbehave. A call's number decides what it is.

A call must give a clear error or a result, the same on the CPU, on the GPU and in a model, in bounded time and memory.
"""

import os
import random
import tempfile
from pathlib import Path

import numpy as np

import conftest  # noqa: F401 (it chooses the GPUs)
import doppio as dp
import fuzzing
from fuzzing import SPARE_MEMORY
from operator_mutations import Call, mutated, valid_calls
from support import device_option, net, op

LARGE_RESULT = 1 << 18


def call_number(number):
    rng = random.Random(number)
    return mutated(rng, rng.choice(valid_calls()[number % len(valid_calls())]))


def arguments_of(call, device):
    inputs = [called(x, "cpu") if isinstance(x, Call) else x for x in call.inputs]
    return inputs, {"random_seed": 1, "device": device} | call.attributes


def called(call, device):
    inputs, keywords = arguments_of(call, device)
    return getattr(dp.ops, call.name)(*inputs, **keywords)


def inferred_elements(call):
    inputs, keywords = arguments_of(call, "cpu")
    try:
        return sum(np.prod(shape, dtype=float) for _, shape in getattr(dp.ops, call.name).infer(*inputs, **keywords))
    except dp.Error:
        return None


def in_model(call, outputs, device):
    """All inputs but the first are weights, for the passes to work on."""
    arrays = {f"in{i}": x for i, x in enumerate(call.inputs)}
    fed = {"in0": arrays.pop("in0")}
    attributes = {key: value for key, value in call.attributes.items() if key not in ("outputs", "random_seed")}
    names = [f"out{i}" for i in range(outputs)]
    option = device_option(device, call.attributes.get("random_seed", 1))
    Path("net.pb").write_bytes(net(op(call.name, " ".join([*fed, *arrays]), " ".join(names), option, **attributes)))
    return tuple(dp.load("net.pb", device=device, outputs=names, weights=arrays or None, files=".").run(fed).values())


def outcome(run):
    """The arrays, or the error."""
    try:
        results = run()
        tensors = [x for x in (results if isinstance(results, tuple) else [results]) if isinstance(x, dp.Tensor)]
        return [(x.to(dtype="float32") if x.dtype == "bfloat16" else x).numpy() for x in tensors]
    except (dp.Error, MemoryError) as error:
        fuzzing.assert_clear(error)
        return error


def is_tame(call):
    """Otherwise sums may overflow or cancel, which depends on their order, and methods of convolution spread NaN."""
    values = [np.asarray(x) for x in [*call.inputs, *call.attributes.values()]]
    wild = (lambda x: ~(np.abs(x) <= 1e4)) if "Conv" in call.name else lambda x: np.isfinite(x) & (np.abs(x) > 1e4)
    return not any(wild(x).any() for x in values if x.dtype.kind == "f")


def assert_agree(got, want, where, values):
    if isinstance(got, Exception) or isinstance(want, Exception):
        assert type(got) is type(want), f"{where} gives {got!r:.200}, and the CPU {want!r:.200}"
        return
    for x, y in zip(got, want, strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape), f"{where} gives {x.dtype}{x.shape}, not {y.dtype}{y.shape}"
        if not values or x.size == 0:
            continue
        same = x == y
        if x.dtype.kind == "f":
            scale = float(np.abs(y[np.isfinite(y)]).max(initial=1))
            same = np.isclose(x, y, rtol=0, atol=scale * (2e-2 if x.dtype == np.float16 else 1e-3), equal_nan=True)
        assert np.all(same), f"{where} gives {x[~same][:4]}, and the CPU {y[~same][:4]}"


def check(call, model_device):
    """Returns whether the call has a result."""
    elements = inferred_elements(call)
    if LARGE_RESULT < (elements or 0) < 2 * SPARE_MEMORY - 1:
        return False  # it asks for much work
    expected = outcome(lambda: called(call, "cpu"))
    if isinstance(expected, MemoryError):
        assert elements is None or elements > LARGE_RESULT, f"a huge allocation for a small result: {expected}"
        return False
    values = is_tame(call)
    assert_agree(outcome(lambda: called(call, "cuda")), expected, "the GPU", values)

    valid = isinstance(expected, list)
    # A model narrows float64, and ignores attributes that it does not know.
    plain = all(isinstance(x, np.ndarray) and x.dtype not in (np.float64, object) for x in call.inputs)
    if model_device and call.inputs and plain and "Double" not in call.name:
        got = outcome(
            lambda: in_model(call, len(expected) if valid else call.attributes.get("outputs", 1), model_device)
        )
        if valid and expected:
            assert_agree(got, expected, f"a model on {model_device}", values)
    return valid


def check_number(number):
    try:
        with np.errstate(all="ignore"):
            return check(call_number(number), [None, "cpu", "cuda:0"][number // 7 % 3])
    finally:
        dp.synchronize()  # ends a worker whose GPU is broken


def prepare():
    dp.ops.Conv(*np.ones((2, 1, 1, 1, 1), "float32"), kernel=1, device="cuda")  # loads the GPU's libraries
    dp.set_memory_limits(cached=SPARE_MEMORY // 16)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        valid_calls()
        fuzzing.main(__doc__, check_number, call_number, prepare)
