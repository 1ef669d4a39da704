"""What an operator costs when its tensors are tiny."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import doppio as dp
from caffe2_peer import Caffe2
from doppio.caffe2 import workspace
from timing import race

STEPS, RUNS, CALLS = 1000, 20, 1000
TINY = np.ones((2, 2), np.float32)
IN_NETS: dict[str, tuple[int, dict[str, Any]]] = {
    "Relu": (1, {}),
    "Add": (2, {}),
    "Sum": (2, {}),
    "Copy": (1, {}),
    "Tile": (1, {"tiles": 2, "axis": 1}),
    "Slice": (1, {"starts": [0, 0], "ends": [-1, 1]}),
    "ExpandDims": (1, {"dims": [0]}),
}


def show(label: str, times: dict[str, float], count: int) -> None:
    print(f"{label:<24}" + "  ".join(f"{name} {seconds / count * 1e9:6.0f} ns" for name, seconds in times.items()))


def in_nets(caffe2: Caffe2) -> None:
    for kind, (inputs, attributes) in IN_NETS.items():
        net = caffe2.serialize([(kind, ["x"] * inputs, [f"y{i % 4}"], attributes) for i in range(STEPS)])
        workspace.FeedBlob("x", TINY)
        workspace.CreateNet(net, overwrite=True)
        times = race(
            {"doppio": lambda: workspace.RunNet("peer", RUNS), "caffe2": caffe2.net(b"", net, {"x": TINY}, RUNS)}
        )
        show(f"{kind} in a net", times, STEPS * RUNS)

    workspace.CreateNet(caffe2.serialize([("Append", ["rows", "x"], ["rows"], {})] * STEPS), True, ["rows"])
    for appends in (10_000, 100_000, 1_000_000):
        workspace.FeedBlob("x", TINY[:1])
        workspace.FeedBlob("rows", TINY[:0])
        start = time.perf_counter()
        workspace.RunNet("peer", appends // STEPS)
        show(f"{appends} Appends", {"doppio": time.perf_counter() - start}, appends)


def from_python(device: str) -> None:
    ours, theirs = dp.to(TINY, device).clone(), torch.tensor(TINY, device=device)

    def repeated(call: Callable[[], object]) -> Callable[[], object]:
        return lambda: [call() is None for _ in range(CALLS)]

    pairs = {
        "Relu": (lambda: dp.ops.Relu(ours), lambda: torch.relu(theirs)),
        "Add": (lambda: dp.ops.Add(ours, ours), lambda: torch.add(theirs, theirs)),
        "Tile": (lambda: dp.ops.Tile(ours, tiles=2, axis=1), lambda: theirs.repeat(1, 2)),
        "Slice": (lambda: dp.ops.Slice(ours, starts=[0, 0], ends=[-1, 1]), lambda: theirs[:, :1].contiguous()),
        "ExpandDims": (lambda: dp.ops.ExpandDims(ours, dims=[0]), lambda: theirs.unsqueeze(0)),
    }
    for kind, (our_call, their_call) in pairs.items():
        show(f"dp.ops.{kind}, {device}", race({"doppio": repeated(our_call), "torch": repeated(their_call)}), CALLS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--caffe2", metavar="PYTHON", help="an interpreter with Caffe2")
    options = parser.parse_args()
    for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
        from_python(device)
    if options.caffe2:
        with Caffe2(options.caffe2) as caffe2:
            in_nets(caffe2)


if __name__ == "__main__":
    main()
