"""One small and one large model through each interface, beside the same use of Caffe2. Sizes are drawn at random."""

import argparse
import re
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import doppio as dp
from caffe2_peer import Caffe2
from doppio.caffe2 import workspace
from doppio.caffe2.model_helper import ExtractPredictorNet, ModelHelper
from doppio.caffe2.predictor import mobile_exporter
from startup import CAFFE2
from timing import median_time, race, report
from training_nets import lenet, resnet50

PROGRAM = Path(dp.__file__).parents[2] / "bin" / "doppio"
FILES = ["predict_net.pb", "--init", "init_net.pb", "--input", "inputs.npz"]


def exported(model: ModelHelper) -> tuple[bytes, bytes]:
    workspace.ResetWorkspace()
    workspace.RunNetOnce(model.param_init_net)
    net, weights = ExtractPredictorNet(model.net.Proto(), ["data"], ["scores"])
    init, predict = mobile_exporter.Export(workspace, net, weights)
    return init.SerializeToString(), predict.SerializeToString()


def seconds_in_cpp(folder: Path) -> float:
    """`doppio bench` times calls of Model::run."""
    shown = subprocess.check_output([PROGRAM, "bench", *FILES], cwd=folder, text=True)
    number, unit = re.findall(r"([\d.]+) (\S*)s +\(", shown)[0]
    return float(number) * {"": 1, "m": 1e-3}.get(unit, 1e-6)


def compare(model: ModelHelper, shape: tuple[int, ...], caffe2: Caffe2, python: str, folder: Path) -> None:
    init, predict = exported(model)
    data = np.random.default_rng().random(shape, np.float32)
    (folder / "init_net.pb").write_bytes(init)
    (folder / "predict_net.pb").write_bytes(predict)
    np.savez(folder / "inputs.npz", data=data)
    loaded = dp.load(folder / "predict_net.pb", folder / "init_net.pb")
    predictor = workspace.Predictor(init, predict)
    theirs = caffe2.median_time(predict, {"data": data}, init, seconds=1)
    label = f"{model.name} on {'x'.join(map(str, shape))}"
    for interface, ours in {
        "C++": seconds_in_cpp(folder),
        "Python": median_time(lambda: loaded.run({"data": data})["scores"].numpy(), 1),
        "doppio.caffe2": median_time(lambda: predictor.run({"data": data}), 1),
    }.items():
        report(f"{label}, {interface}", {"doppio": ours, "Caffe2": theirs})
    start = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
    processes = {"doppio": partial(start, [PROGRAM, "run", *FILES]), "Caffe2": partial(start, [python, "-c", CAFFE2])}
    report(f"{label}, command", race(processes, seconds=2))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--caffe2", metavar="PYTHON", required=True, help="an interpreter with Caffe2")
    python = parser.parse_args().caffe2
    images, height, width = np.random.default_rng().integers([1, 160, 160], [5, 320, 320]).tolist()
    small, large = ModelHelper("LeNet"), ModelHelper("ResNet-50")
    lenet(small)
    resnet50(large, is_test=True)
    with Caffe2(python) as caffe2, tempfile.TemporaryDirectory() as folder:
        compare(small, (images, 1, 28, 28), caffe2, python, Path(folder))
        compare(large, (images, 3, height, width), caffe2, python, Path(folder))


if __name__ == "__main__":
    main()
