"""Whole models on the CPU, beside ONNX Runtime and Caffe2."""

import argparse
import io
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import onnxruntime
import torch

import doppio as dp
from caffe2_peer import Caffe2
from saved_net import SavedNet
from timing import Work, duration, geometric_mean, race, relative_error
from torch_port import Port


def in_onnx_runtime(net: SavedNet, inputs: dict[str, Any]) -> Work:
    port = Port(net, inputs, for_onnx=True)
    exported = io.BytesIO()
    example = tuple(map(torch.from_numpy, port.inputs.values()))
    torch.onnx.export(port, example, exported, input_names=list(inputs), dynamo=False, opset_version=18)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = dp.num_threads()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(exported.getvalue(), options, providers=["CPUExecutionProvider"])
    return partial(session.run, None, port.inputs)


def compare(net: SavedNet, batch: int, caffe2: Caffe2 | None) -> dict[str, float]:
    """Prints a row, and returns how many times faster doppio is than each peer."""
    model, inputs = net.load(), net.inputs(batch)
    contestants: dict[str, Work] = {"doppio": partial(model.run, inputs), "ONNX Runtime": in_onnx_runtime(net, inputs)}
    error = relative_error(model.run(inputs)[model.outputs[0]], contestants["ONNX Runtime"]())
    if caffe2:
        contestants["Caffe2"] = caffe2.net(net.serialized("init"), net.serialized("predict"), inputs)
    times = race(contestants, seconds=1.5, rounds=3, rest=0.1)
    ours = times.pop("doppio")
    peers = "".join(f"{times[peer] / ours:7.2f}x {peer} ({duration(times[peer])})" for peer in times)
    print(f"{net.folder.name:<14} batch {batch:<3} {duration(ours):>11} {peers}  differs by {error:.0e}", flush=True)
    return {peer: seconds / ours for peer, seconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with predict_net.pb, init_net.pb and inputs.npz")
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--caffe2", metavar="PYTHON", help="an interpreter with Caffe2")
    options = parser.parse_args()
    with Caffe2(options.caffe2) if options.caffe2 else nullcontext() as caffe2:
        rows = [compare(SavedNet(folder), batch, caffe2) for batch in options.batches for folder in options.folders]
    for peer in rows[0]:
        ratios = [row[peer] for row in rows]
        print(f"{dp.num_threads()} threads: {geometric_mean(ratios):.2f}x {peer}, and at least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
