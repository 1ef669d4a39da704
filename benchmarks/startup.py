"""Time and peak memory from the start of a process to a model's first result."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

DOPPIO = """
import doppio as dp, numpy as np
model = dp.load("predict_net.pb", "init_net.pb", device="{device}", precision="{precision}")
model.run(dict(np.load("inputs.npz")))[model.outputs[0]].numpy()
"""

CAFFE2 = """
import numpy as np
from caffe2.python import workspace
workspace.RunNetOnce(open("init_net.pb", "rb").read())
for name, array in np.load("inputs.npz").items():
    workspace.FeedBlob(name, array)
workspace.RunNetOnce(open("predict_net.pb", "rb").read())
"""

TORCH = """
import torch, torchvision
torch.backends.cudnn.benchmark = torch._inductor.config.freezing = True
net = torchvision.models.resnet50().eval().to("cuda", torch.float16, memory_format=torch.channels_last)
with torch.no_grad():
    torch.compile(net, mode="reduce-overhead")(torch.rand(1, 3, 224, 224).to("cuda", torch.float16)).cpu()
"""

PEAK = "\nprint(next(line.split()[1] for line in open('/proc/self/status') if line.startswith('VmHWM')))"


def measure(label: str, python: str, script: str, folder: Path, caches: str) -> None:
    environment = os.environ | dict.fromkeys(
        ["DOPPIO_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"], caches
    )
    start = time.perf_counter()
    with subprocess.Popen(
        [python, "-u", "-c", script + PEAK], cwd=folder, env=environment, stdout=subprocess.PIPE
    ) as run:
        assert run.stdout is not None
        kibibytes = int(run.stdout.readline())
        print(f"{label:<34} {time.perf_counter() - start:6.2f} s {kibibytes / 1024:7.0f} MiB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="ResNet-50's predict_net.pb, init_net.pb and inputs.npz")
    parser.add_argument("--caffe2", metavar="PYTHON", help="an interpreter with Caffe2; without it the GPU is timed")
    options = parser.parse_args()
    device, precision = ("cpu", "fp32") if options.caffe2 else ("cuda", "fp16")
    peer = ("Caffe2", options.caffe2, CAFFE2) if options.caffe2 else ("torch.compile", sys.executable, TORCH)
    for name, python, script in [("doppio", sys.executable, DOPPIO.format(device=device, precision=precision)), peer]:
        with tempfile.TemporaryDirectory() as caches:
            for state in ("empty caches", "again"):
                measure(f"{name}, {state}", python, script, options.folder, caches)


if __name__ == "__main__":
    main()
