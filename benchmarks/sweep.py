"""Every operator and gradient at a large size, against the time to copy its bytes, and beside Caffe2 or PyTorch.

The inputs are the tests' examples, tiled along whichever axes the operator lets grow. Convolutions are left to the
benchmarks of models and of training, since tiling would grow their kernels.
"""

import argparse
import importlib
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import doppio as dp
from caffe2_peer import Caffe2, Refused
from doppio.caffe2 import caffe2_pb2, core, workspace
from timing import duration, geometric_mean, median_time

Arrays = list[Any]
GPU_RUNS = 10
TURNS = 3


def results_of(name: str, inputs: Arrays, attributes: dict[str, Any]) -> tuple[dp.Tensor, ...]:
    results = getattr(dp.ops, name)(*inputs, **attributes)
    return results if isinstance(results, tuple) else (results,)


def enlarged(name: str, example: Any, size: int) -> Arrays:
    """Axes of one length are taken to belong together. The innermost grow first, and the batch takes the rest."""

    def attempt(inputs: Arrays, factors: list[list[int]]) -> tuple[Arrays, int] | None:
        tiled = [np.tile(array, each) if array.ndim else array for array, each in zip(inputs, factors, strict=True)]
        try:
            return tiled, max(each.nbytes for each in (*tiled, *results_of(name, tiled, example.attributes)))
        except dp.Error:
            return None

    def by_length(length: int, factor: int) -> list[list[int]]:
        return [[factor if n == length else 1 for n in array.shape] for array in example.inputs]

    def by_batch(factor: int) -> list[list[int]]:
        ranks = enumerate(array.ndim for array in example.inputs)
        return [[factor if i in example.batched and not axis else 1 for axis in range(rank)] for i, rank in ranks]

    inputs, largest = example.inputs, 1
    inner = dict.fromkeys(n for array in inputs for n in array.shape[:0:-1] if n > 1)
    for length in inner:
        grown = attempt(inputs, by_length(length, {1: 64, 2: 16}.get(len(inner), 8)))
        inputs, largest = grown if grown and grown[1] <= size // 4 else (inputs, largest)
    growths: list[Any] = [by_batch, *(partial(by_length, len(a)) for a in example.inputs if a.ndim)]
    for growth in growths:
        while 2 * largest <= size and (grown := attempt(inputs, growth(2))):
            if grown[1] > 2 * size or sum(a.nbytes for a in grown[0]) == sum(a.nbytes for a in inputs):
                break
            inputs, largest = grown
    return inputs if 4 * largest >= size else []


def operators_of(name: str, example: Any, size: int) -> Iterator[Any]:
    """The operator and then those of its gradient, each with its inputs in the workspace."""
    if any(array.dtype == object for array in example.inputs) or not (inputs := enlarged(name, example, size)):
        return
    attributes = {key: value for key, value in example.attributes.items() if key != "outputs"}
    results = results_of(name, inputs, example.attributes)
    workspace.ResetWorkspace()
    for i, array in enumerate(inputs):
        workspace.FeedBlob(f"x{i}", array)
    net = core.Net("sweep")
    getattr(net, name)([f"x{i}" for i in range(len(inputs))], [f"y{i}" for i in range(len(results))], **attributes)
    if results and results[0].dtype == "float32":
        workspace.FeedBlob("dy", np.random.default_rng().random(results[0].shape, np.float32))
        with suppress(RuntimeError):
            net.AddGradientOperators({"y0": "dy"})
    yield from net.Proto().op


def time_of(op: Any, on_gpu: bool) -> float:
    runs = GPU_RUNS if on_gpu else 1
    workspace.CreateNet(caffe2_pb2.NetDef(name="one", op=[op]), overwrite=True)

    def work() -> None:
        workspace.RunNet("one", runs)
        if on_gpu:
            dp.synchronize()

    return median_time(work) / runs


def measure(op: Any, size: int, caffe2: Caffe2 | None, on_gpu: bool) -> tuple[float, dict[str, float]]:
    """doppio's time, and those of a copy and of Caffe2, if its first result is as large. The best turns count."""
    given = {name: workspace.FetchBlob(name) for name in op.input}
    if not workspace.HasBlob("original"):
        workspace.FeedBlob("original", np.ones(size, np.uint8))
    copy, net = core.CreateOperator("Copy", "original", "copy"), caffe2_pb2.NetDef(op=[op]).SerializeToString()
    ours, copies, theirs = [], [], []
    for _ in range(TURNS if caffe2 else 1):
        time.sleep(0.25 if caffe2 else 0)  # until the threads that Caffe2 left spinning are asleep
        copies.append(time_of(copy, on_gpu))
        ours.append(time_of(op, on_gpu))
        results = workspace.FetchBlobs(op.output)
        with suppress(Refused):
            seconds = caffe2.median_time(net, given) if caffe2 else 0
            if caffe2 and caffe2.sizes(op.output[:1]) == [array.size for array in results[:1]]:
                theirs.append(seconds)
    moved = sum(array.nbytes for array in (*given.values(), *results))
    return min(ours), {"a copy": min(copies) * moved / (2 * size)} | ({"Caffe2": min(theirs)} if theirs else {})


def measure_torch(name: str, op: Any, device: str) -> float | None:
    """The time of what PyTorch has for `op`, which has run, and is the operator `name` or a part of its gradient."""
    equivalents = importlib.import_module("torch_equivalents")
    wanted = [int(found[1]) for blob in op.output if (found := re.fullmatch(r"x(\d)_grad", blob))]
    if name not in equivalents.EQUIVALENTS or not (op.type == name or (op.type == f"{name}Gradient" and wanted)):
        return None
    inputs = workspace.FetchBlobs([f"x{i}" for i in range(10) if workspace.HasBlob(f"x{i}")])
    if op.type == name:
        work = equivalents.forward(name, inputs, workspace.FetchBlob("y0"), device)
    else:
        work = equivalents.backward(name, inputs, wanted, device)
    finish = equivalents.torch.get_device_module(device).synchronize

    def repeat() -> None:
        for _ in range(GPU_RUNS):
            work()
        finish()

    return median_time(repeat) / GPU_RUNS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--mib", type=int, default=8, help="the size of each case's largest tensor")
    parser.add_argument("--caffe2", metavar="PYTHON", help="an interpreter with Caffe2")
    parser.add_argument("--torch", action="store_true", help="also time eager PyTorch, where it has an equivalent")
    parser.add_argument("--only", default="^(?!Conv)", metavar="PATTERN", help="the operators whose examples are taken")
    options = parser.parse_args()
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "python"))
    examples = importlib.import_module("operator_examples").EXAMPLES
    size, on_gpu = options.mib << 20, options.device == "cuda"

    ratios: dict[str, dict[str, float]] = {"a copy": {}, "Caffe2": {}, "PyTorch": {}}
    with ExitStack() as stack:
        stack.enter_context(core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA if on_gpu else caffe2_pb2.CPU)))
        caffe2 = stack.enter_context(Caffe2(options.caffe2)) if options.caffe2 else None
        for name in filter(re.compile(options.only).search, examples):
            for op in operators_of(name, examples[name][0], size):
                if op.type in ratios["a copy"] or (op.type != name and op.type in examples):
                    workspace.RunOperatorOnce(op)
                    continue
                ours, times = measure(op, size, caffe2, on_gpu)
                if options.torch and (in_torch := measure_torch(name, op, options.device)):
                    times["PyTorch"] = in_torch
                for peer, seconds in times.items():
                    ratios[peer][op.type] = seconds / ours
                row = "  ".join(f"{peer} {each[op.type]:.2f}x" for peer, each in ratios.items() if op.type in each)
                shapes = " ".join("x".join(map(str, np.shape(workspace.FetchBlob(each)))) for each in op.input[:3])
                print(f"{op.type:<44}{duration(ours):>10}  {row:<30} {shapes}", flush=True)
    for peer, each in ratios.items():
        if each:
            worst = ", ".join(f"{name} {each[name]:.2f}x" for name in sorted(each, key=each.__getitem__)[:5])
            print(
                f"against {peer}: {len(each)} operators, median {np.median(list(each.values())):.2f}x, geometric mean "
                f"{geometric_mean(each.values()):.2f}x, {sum(x < 1 for x in each.values())} below 1; worst {worst}"
            )


if __name__ == "__main__":
    main()
