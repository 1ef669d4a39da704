"""Makes an R-MAC descriptor of each image from a net's feature maps, and names its nearest other. It needs Pillow."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import doppio as dp


def unit(vectors: Any) -> Any:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def describe(model: dp.Model, path: Path, mean: list[float], deviation: float) -> Any:
    picture = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    picture.thumbnail((1024, 1024))
    pixels = (np.asarray(picture, np.float32)[..., ::-1] - np.array(mean, np.float32)) / deviation
    (maps,) = model.run({model.inputs[0]: pixels.transpose(2, 0, 1)[None]}).values()
    largest = dp.ops.RoIPool(maps, dp.ops.RMACRegions(maps), pooled_h=1, pooled_w=1)
    return unit(unit(largest.numpy()[:, :, 0, 0]).sum(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("net", type=Path)
    parser.add_argument("init", type=Path)
    parser.add_argument("blob", help="the last feature maps, such as gpu_0/res5_2_branch2c_bn in ResNet-50")
    parser.add_argument("output", type=Path, help="an .npy file, with a row for each image")
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--device", default="cuda" if dp.has_gpu() else "cpu")
    parser.add_argument("--mean", type=float, nargs=3, default=[128, 128, 128], metavar=("B", "G", "R"))
    parser.add_argument("--deviation", type=float, default=128)
    options = parser.parse_args()

    model = dp.load(options.net, options.init, options.device, outputs=options.blob)
    descriptors = np.stack([describe(model, path, options.mean, options.deviation) for path in options.images])
    np.save(options.output, descriptors)
    likeness = descriptors @ descriptors.T - 2 * np.eye(len(descriptors))
    for path, row in zip(options.images, likeness, strict=True):
        if len(row) > 1:
            print(f"{path} is nearest to {options.images[row.argmax()]} ({row.max():.3f})")


if __name__ == "__main__":
    main()
