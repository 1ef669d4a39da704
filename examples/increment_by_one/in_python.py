"""IncrementByOne as a Python function, in a net that runs on a GPU if there is one."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import doppio as dp


@dp.operator(in_place=True)
def IncrementByOne(x: NDArray[np.float32]) -> None:
    """Adds one to each element."""
    x += 1


def main() -> None:
    model = dp.load(Path(__file__).with_name("net.pbtxt"), device="cuda" if dp.has_gpu() else "cpu")
    print(model.explain())
    print(model.run({"x": np.array([-1, 0, 1], np.float32)})["y"].tolist())


if __name__ == "__main__":
    main()
