"""Runs a Detectron or Detectron2 export on an image, and draws its boxes and masks. It needs Pillow."""

import argparse
import colorsys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import doppio as dp

STRIDE = 32


def network_inputs(picture: Image.Image, shorter_side: int, mean: list[float]) -> tuple[dict[str, Any], float]:
    """Detectors take BGR pixels, padded to a multiple of their coarsest stride."""
    scale = shorter_side / min(picture.size)
    width, height = (round(side * scale) for side in picture.size)
    pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR), np.float32)[..., ::-1]
    padded = np.pad(pixels - np.array(mean, np.float32), [(0, -height % STRIDE), (0, -width % STRIDE), (0, 0)])
    # With a scale of 1 in im_info, every kind of export gives its boxes in the resized image.
    return {"data": padded.transpose(2, 0, 1)[None], "im_info": np.array([[height, width, 1]], np.float32)}, scale


def draw(picture: Image.Image, box: Any, label: int, caption: str, mask: Any) -> None:
    colour = tuple(round(255 * part) for part in colorsys.hsv_to_rgb(label * 0.618 % 1, 0.9, 1))
    left, top, right, bottom = (round(float(edge)) for edge in box)
    if mask is not None and right > left and bottom > top:
        inside = np.asarray(Image.fromarray(mask).resize((right - left, bottom - top), Image.Resampling.BILINEAR)) > 0.5
        picture.paste(colour, (left, top, right, bottom), Image.fromarray(inside.astype(np.uint8) * 110))
    pen = ImageDraw.Draw(picture)
    pen.rectangle((left, top, max(right, left), max(bottom, top)), outline=colour, width=2)
    pen.text((left + 3, top + 2), caption, fill=colour)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("net", "init", "image", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--device", default="cuda" if dp.has_gpu() else "cpu")
    parser.add_argument("--size", type=int, default=800, help="of the image's shorter side")
    parser.add_argument("--threshold", type=float, default=0.5, help="the least score to draw")
    parser.add_argument(
        "--mean",
        type=float,
        nargs=3,
        default=[0, 0, 0],
        metavar=("B", "G", "R"),
        help="to subtract: 102.98 115.95 122.77 for Detectron; Detectron2's exports do it themselves",
    )
    options = parser.parse_args()

    picture = ImageOps.exif_transpose(Image.open(options.image)).convert("RGB")
    inputs, scale = network_inputs(picture, options.size, options.mean)
    found = dp.to(dp.load(options.net, options.init, options.device).run(inputs), "cpu")
    scores, boxes, labels = (found[name].numpy() for name in ("score_nms", "bbox_nms", "class_nms"))
    for i in np.flatnonzero(scores >= options.threshold):
        label, mask = int(labels[i]), None
        if "mask_fcn_probs" in found:
            by_class = found["mask_fcn_probs"].numpy()[i]
            mask = by_class[min(label, len(by_class) - 1)]
        print(f"class {label}: {scores[i]:.2f} at", np.round(boxes[i] / scale).astype(int).tolist())
        draw(picture, boxes[i] / scale, label, f"{label}: {scores[i]:.2f}", mask)
    picture.save(options.output)


if __name__ == "__main__":
    main()
