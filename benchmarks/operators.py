"""The core operators from Python, beside the best spelling in PyTorch, CuPy and NumPy, and beside Caffe2."""

import argparse
import contextlib
import time
from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import doppio as dp
from caffe2_peer import Caffe2
from operator_cases import Case, cases
from operator_peers import spellings
from timing import Work, completed, duration, geometric_mean, race

SECTOR = 32


def touched_bytes(case: Case, result: Any) -> float:
    """Reads and writes in whole sectors, of which a selection of short rows can skip few."""
    total = float(result.nbytes + sum(array.nbytes for array in case.inputs))
    first: NDArray[np.float32] = case.inputs[0]
    if case.operator in ("NanCheck", "SliceGradient", "SampleAsGradient"):
        return total - first.nbytes
    if case.operator == "SampleAs":
        rows_per_sector = max(SECTOR / first[0].nbytes, 1)
        return float(total - first.nbytes * 0.5**rows_per_sector)
    if case.operator == "Slice":
        return total - first.nbytes + min(first.nbytes, int(result.nbytes) + len(first) * (SECTOR - 4))
    return total


def measure(case: Case, device: str, compiled: bool, caffe2: Work | None) -> tuple[dict[str, float], float]:
    """The best time of each library, and the bytes that must move."""
    ours = partial(
        getattr(dp.ops, case.operator),
        *[dp.to(array, device).clone() for array in case.inputs],
        outputs=case.outputs,
        **case.attributes,
    )
    result = ours() if case.outputs == 1 else ours()[0]
    tensors = [torch.from_numpy(array).to(device, copy=True) for array in case.inputs]
    other = np if device == "cpu" else __import__("cupy")
    arrays = [other.array(array) for array in case.inputs]
    works: dict[str, Work] = {"doppio": ours}
    for xp, inputs in ((torch, tensors), (other, arrays)):
        works |= {f"{xp.__name__} {i}": partial(spelling, *inputs) for i, spelling in enumerate(spellings(case, xp))}
    if case.operator != "NanCheck":
        torch.testing.assert_close(torch.from_dlpack(result), works["torch 0"](), rtol=1e-4, atol=1e-4)
    if compiled:
        torch.compiler.reset()
        works["compile"] = partial(torch.compile(spellings(case, torch)[0], dynamic=False), *tensors)
    if caffe2:
        works["caffe2"] = caffe2

    best: dict[str, float] = defaultdict(lambda: float("inf"))
    times = race(works if device == "cpu" else completed(works, torch.cuda.synchronize), seconds=0.02)
    for name, seconds in times.items():
        library = "eager" if device == "cuda" and name[-1].isdigit() else name.split()[0]
        best[library] = min(best[library], seconds)
    return best, touched_bytes(case, result)


def copy_rate(elements: int) -> float:
    source = torch.rand(elements, device="cuda")
    return 8 * elements / race({"copy": lambda: (source.clone(), torch.cuda.synchronize())})["copy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--mib", type=int, default=256, help="the size of each case's largest tensor")
    parser.add_argument("--caffe2", metavar="PYTHON", help="an interpreter with Caffe2")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which is slow to start")
    options = parser.parse_args()
    elements, seed, on_gpu = options.mib << 18, time.time_ns(), options.device == "cuda"
    torch.set_num_threads(dp.num_threads())
    ceiling = copy_rate(elements) if on_gpu else 0

    ratios = defaultdict(list)
    with Caffe2(options.caffe2) if options.caffe2 else contextlib.nullcontext() as caffe2:
        for case in cases(elements, seed):
            peer = caffe2.operator(case) if caffe2 and not case.operator.startswith("SampleAs") else None
            times, moved = measure(case, options.device, on_gpu and not options.no_compile, peer)
            ours = times.pop("doppio")
            row = {name: seconds / ours for name, seconds in times.items()} | (
                {"copy": moved / ours / ceiling} if on_gpu else {}
            )
            for name, ratio in row.items():
                ratios[name].append(ratio)
            print(
                f"{case.operator + ' ' + case.label:<32}{duration(ours):>10}  "
                + "  ".join(f"{name} {ratio:.2f}x" for name, ratio in row.items()),
                flush=True,
            )
    for name, values in ratios.items():
        print(f"against {name}: geometric mean {geometric_mean(values):.2f}x, worst {min(values):.2f}x")


if __name__ == "__main__":
    main()
