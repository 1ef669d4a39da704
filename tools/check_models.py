"""Runs recorded nets through dp.load, and compares with Caffe2's results whichever blobs are asked for."""

import argparse
import sys
from pathlib import Path
from typing import Any

import numpy as np

import doppio as dp

NOISE = "__CAFFE2_STYLIZER_NOISE__"  # a weight with a default
TOLERANCES = {"fp32": 1e-4, "tf32": 2e-2, "fp16": 2e-2, "bf16": 1e-1}


def agrees(got: Any, want: Any, tolerance: float, is_picture: bool) -> bool:
    scale = np.abs(want).max(initial=0)
    same_type = (got.shape, got.dtype) == (want.shape, want.dtype)
    # Rounding can tip a pixel that was cut to a byte over to the next level.
    return same_type and np.allclose(got, want, rtol=tolerance, atol=tolerance * scale + (1 if is_picture else 1e-7))


def failures(folder: Path, device: str, precision: str, pictures: list[str]) -> list[str]:
    inputs, expected = (dict(np.load(folder / name)) for name in ("inputs.npz", "expected.npz"))
    found = []
    for outputs in [None, list(expected), list(expected)[-2:-1]]:
        model = dp.load(
            folder / "predict_net.pb", folder / "init_net.pb", device, precision, outputs or None, strict=True
        )
        # The second call is the first with a complete plan, and on a GPU the first that replays a graph.
        for call in (1, 2):
            results = model.run({name: x for name, x in inputs.items() if name in model.inputs or name == NOISE})
            found += [
                f"{folder.name}: {name} in call {call}, with outputs={outputs}"
                for name in results.keys() & expected.keys()
                if not agrees(results[name].numpy(), expected[name], TOLERANCES[precision], name in pictures)
            ]
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with two nets, inputs.npz and expected.npz")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32", choices=TOLERANCES)
    parser.add_argument("--picture", action="append", default=[], metavar="BLOB", help="an output of 8-bit levels")
    options = parser.parse_args()
    found = []
    for folder in options.folders:
        found += failures(folder, options.device, options.precision, options.picture)
    print("\n".join(found) or f"{len(options.folders)} models agree on {options.device} in {options.precision}")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
