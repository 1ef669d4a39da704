"""A whole training step, beside Caffe2 on the CPU or beside eager PyTorch on a GPU."""

import argparse
from contextlib import ExitStack

import numpy as np

from caffe2_peer import Caffe2
from doppio.caffe2 import caffe2_pb2, core, workspace
from doppio.caffe2.model_helper import ModelHelper
from timing import geometric_mean, race, report
from training_nets import WORKLOADS, Workload, torch_step


def compare(workload: Workload, size: int, caffe2: Caffe2 | None, profile: bool) -> float:
    batch = workload.batch(np.random.default_rng(), size)
    model = ModelHelper(workload.name)
    workspace.ResetWorkspace()
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CPU if caffe2 else caffe2_pb2.CUDA)):
        workload.build(model)
        for name, array in batch.items():
            workspace.FeedBlob(name, array)
    workspace.RunNetOnce(model.param_init_net)
    workspace.CreateNet(model.net)

    def step() -> float:
        workspace.RunNet(model.net.Name())
        return float(workspace.FetchBlob("loss"))

    init, net = (each.Proto().SerializeToString() for each in (model.param_init_net, model.net))
    peer = {"Caffe2": caffe2.net(init, net, batch)} if caffe2 else {"PyTorch": torch_step(workload.name, batch)}
    losses = [step() for _ in range(6)]
    times = race({"doppio": step} | peer, seconds=3 if caffe2 else 0.6, rounds=3, rest=0.1)
    assert step() < losses[0], "the loss must fall"
    if profile:
        workspace.BenchmarkNet(model.net.Name(), 0, 3, True)
    return report(f"{workload.name} training step, batch {size}", times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--caffe2", metavar="PYTHON", help="an interpreter with Caffe2; without it, a GPU is timed")
    parser.add_argument("--precision", choices=["tf32", "fp32"], default="tf32", help="on a GPU")
    parser.add_argument("--only", metavar="NET")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--profile", action="store_true", help="also show doppio's time by operator")
    options = parser.parse_args()
    if not options.caffe2:
        import torch

        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = options.precision == "tf32"
        workspace.SetPrecision(options.precision)
    with ExitStack() as stack:
        caffe2 = stack.enter_context(Caffe2(options.caffe2)) if options.caffe2 else None
        ratios = [
            compare(each, options.batch or (each.cpu_size if caffe2 else each.gpu_size), caffe2, options.profile)
            for each in WORKLOADS
            if options.only in (None, each.name)
        ]
    print(f"geometric mean: {geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
