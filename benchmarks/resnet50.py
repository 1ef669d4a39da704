"""ResNet-50 beside Caffe2 on the CPU, or beside eager PyTorch on a GPU."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import doppio as dp
from caffe2_peer import Caffe2
from timing import Work, race, report


def images(batch: int) -> Any:
    return np.random.default_rng().random((batch, 3, 224, 224), dtype=np.float32)


def against_caffe2(folder: Path, python: str) -> None:
    model = dp.load(folder / "predict_net.pb", folder / "init_net.pb")
    with Caffe2(python) as caffe2:
        for batch in (1, 8):
            inputs = {model.inputs[0]: images(batch)}
            peer = caffe2.net((folder / "init_net.pb").read_bytes(), (folder / "predict_net.pb").read_bytes(), inputs)
            times = race({"doppio": partial(model.run, inputs), "caffe2": peer}, seconds=4)
            report(f"fp32, batch {batch}, {dp.num_threads()} threads", times)


def against_torch(folder: Path, precision: str, batch: int) -> None:
    import torch
    import torchvision

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    model = dp.load(folder / "predict_net.pb", folder / "init_net.pb", device="cuda", precision=precision)
    inputs = {model.inputs[0]: dp.to(images(batch), "cuda")}

    def eager(layout: Any) -> Work:
        net = torchvision.models.resnet50().eval().to("cuda", memory_format=layout)
        data = torch.from_numpy(images(batch)).to("cuda", memory_format=layout)
        return lambda: (net(data).softmax(1), torch.cuda.synchronize())

    with torch.inference_mode():
        contestants: dict[str, Work] = {
            "doppio": lambda: (model.run(inputs), torch.cuda.synchronize()),
            "torch": eager(torch.contiguous_format),
            "torch channels-last": eager(torch.channels_last),
        }
        report(f"{precision}, batch {batch}, {torch.cuda.get_device_name()}", race(contestants, seconds=0.4))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds ResNet-50's predict_net.pb and init_net.pb")
    parser.add_argument("--caffe2", metavar="PYTHON", help="an interpreter with Caffe2; without it the GPU is timed")
    options = parser.parse_args()
    if options.caffe2:
        against_caffe2(options.folder, options.caffe2)
        return
    for precision in ("fp32", "tf32"):
        for batch in (1, 32):
            against_torch(options.folder, precision, batch)


if __name__ == "__main__":
    main()
