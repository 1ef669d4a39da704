"""Common operators beside Caffe2 on the CPU, with numbers of channels and columns that are drawn for each run."""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np

import doppio as dp
from caffe2_peer import Caffe2
from timing import geometric_mean, race, report

RNG = np.random.default_rng()
RUNS = 10
# An operator, its inputs, its number of outputs and its attributes.
Case = tuple[str, list[Any], int, dict[str, Any]]


def floats(*shape: int) -> Any:
    return RNG.random(shape, dtype=np.float32)


def on_maps(depth: int) -> Iterator[Case]:
    planes, vector = floats(4, depth, 57, 57), floats(depth)
    doubled = {"height_scale": 2.0, "width_scale": 2.0}
    for x, order in (planes, {}), (floats(4, 57, 57, depth), {"order": "NHWC"}):
        yield "MaxPool", [x], 1, {"kernel": 3, "stride": 2} | order
        yield "AveragePool", [x], 1, {"global_pooling": 1} | order
        yield "PRelu", [x, vector], 1, order
        yield "SpatialBN", [x, *[vector] * 4], 1, {"is_test": 1} | order
        yield "InstanceNorm", [x, vector, vector], 1, order
        yield "PadImage", [x], 1, {"pad": 2, "mode": "reflect"} | order
        yield "ResizeNearest", [x], 1, doubled | order
    yield "UpsampleBilinear", [planes], 1, doubled
    yield "Conv", [planes, floats(depth, 1, 5, 5), vector], 1, {"kernel": 5, "group": depth}
    yield "ConvTranspose", [floats(1, 64, 57, 57), floats(64, depth, 4, 4), vector], 1, {"kernel": 4, "stride": 2}
    yield "AveragePoolGradient", [planes, *floats(2, 4, depth, 1, 1)], 1, {"global_pooling": 1}

    image, corners, sizes = np.zeros((100, 1), np.float32), floats(100, 2) * 40, floats(100, 2) * 16
    upright, bins = np.hstack([image, corners, corners + sizes]), {"pooled_h": 7, "pooled_w": 7}
    yield "RoIPool", [planes[:1], upright], 1, bins | {"is_test": 1}
    yield "RoIAlign", [planes[:1], upright], 1, bins
    yield "RoIAlignRotated", [planes[:1], np.hstack([image, corners, sizes, floats(100, 1) * 90])], 1, bins


def on_rows(width: int) -> Iterator[Case]:
    table, lengths = floats((8 << 20) // width, width), np.full(2048, 32, np.int32)
    indices = RNG.integers(0, len(table), lengths.sum())
    quantized = dp.ops.FloatToFused8BitRowwiseQuantized(table).numpy()
    yield "SparseLengthsSum", [table, indices, lengths], 1, {}
    yield "SparseLengthsSumFused8BitRowwise", [quantized, indices, lengths], 1, {}
    rows = table[: len(lengths)]
    yield "LengthsSumGradient", [rows, lengths], 1, {}
    yield "BatchGather", [rows, RNG.integers(0, width, width)], 1, {}
    yield "SoftmaxWithLoss", [rows, RNG.integers(0, width, len(rows), np.int32)], 2, {}
    for name in "ArgMax", "ReduceBackMax":
        yield name, [rows], 1, {}
    yield "LayerNorm", [rows], 3, {}
    state, steps = floats(1, 256, width), [lengths[:256], np.array([1], np.int32)]
    yield "LSTMUnit", [state, state, floats(1, 256, 4 * width), *steps], 2, {}
    yield "GRUUnit", [state, floats(1, 256, 3 * width), *steps], 1, {}


def measure(case: Case, depth: int, caffe2: Caffe2) -> float:
    name, inputs, outputs, attributes = case
    blobs = {f"in{i}": x for i, x in enumerate(inputs)}
    net = caffe2.serialize([(name, list(blobs), [f"out{i}" for i in range(outputs)], attributes)])
    works = caffe2.side_by_side(net, blobs, RUNS)
    times = {peer: seconds / RUNS for peer, seconds in race(works, 0.06, rounds=1, rest=0.25).items()}
    return report(f"{name} {depth} {attributes.get('order', '')}", times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--caffe2", metavar="PYTHON", required=True, help="an interpreter with Caffe2")
    with Caffe2(parser.parse_args().caffe2) as caffe2:
        for depth in RNG.integers([2, 8, 64], [8, 64, 300]).tolist():
            ratios = [measure(case, depth, caffe2) for case in (*on_maps(depth), *on_rows(depth))]
            losses = sum(ratio < 1 for ratio in ratios)
            print(f"depth {depth}: geometric mean {geometric_mean(ratios):.2f}x, {losses} of {len(ratios)} below 1")


if __name__ == "__main__":
    main()
