"""Runs a small Caffe2 net that tells which way a stroke runs."""

from pathlib import Path

import numpy as np

import doppio as dp

HERE = Path(__file__).parent
DIRECTIONS = ["across", "down", "rising", "falling"]
PICTURES = [
    [".....", ".....", "#####", ".....", "....."],
    ["....#", "...#.", "..#..", ".#...", "....."],
    [".#...", ".#...", ".#..#", ".#...", ".#..."],
]


def main() -> None:
    model = dp.load(HERE / "predict_net.pbtxt", init=HERE / "init_net.pbtxt")
    batch = np.array([[[[pixel == "#" for pixel in row] for row in picture]] for picture in PICTURES], np.float32)
    probabilities = model.run({"picture": batch})["probabilities"].numpy()

    print("A Caffe2 net looks at three pictures, and says which way each stroke runs.")
    for picture, row in zip(PICTURES, probabilities, strict=True):
        print("", *picture, sep="\n    ", end="")
        print(f"   {DIRECTIONS[row.argmax()]} ({row.max():.0%} sure)")


if __name__ == "__main__":
    main()
