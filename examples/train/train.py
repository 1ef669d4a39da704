"""Trains a small convolutional net to tell which way a noisy stroke runs, to an accuracy of at least 95%.

    ./dev python examples/train/train.py FOLDER [--steps 300] [--gpu]

It makes its pictures, saves a checkpoint every 50 steps, and goes on from the last one if FOLDER has it. At the end it
exports the net, and measures it on new pictures with `doppio run`.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doppio.caffe2 import brew, caffe2_pb2, core, optimizer, utils, workspace
from doppio.caffe2.model_helper import ModelHelper
from doppio.caffe2.predictor import mobile_exporter

DIRECTIONS = np.array([(0, 1), (1, 0), (-1, 1), (1, 1)])  # across, down, rising, falling
SIDE = 12
BATCH = 32
STEPS_PER_CHECKPOINT = 50


def make_pictures(count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    rng = np.random.default_rng(seed)
    pictures = rng.normal(0, 0.3, (count, 1, SIDE, SIDE)).astype(np.float32)
    labels = rng.integers(len(DIRECTIONS), size=count, dtype=np.int32)
    for picture, label in zip(pictures, labels, strict=True):
        rows, columns = (rng.integers(3, SIDE - 3, 2) + np.arange(-3, 4)[:, None] * DIRECTIONS[label]).T
        picture[0, rows, columns] += 1
    return pictures, labels


def write_database(path: Path) -> None:
    database = workspace.C.create_db("minidb", str(path), workspace.C.Mode.new)
    transaction = database.new_transaction()
    for index, example in enumerate(zip(*make_pictures(4096, seed=0), strict=True)):
        record = caffe2_pb2.TensorProtos(protos=[utils.NumpyArrayToCaffe2Tensor(np.asarray(part)) for part in example])
        transaction.put(f"{index:06}", record.SerializeToString())
    transaction.commit()
    database.close()


def add_layers(model: ModelHelper) -> Any:
    x = brew.conv(model, "picture", "conv1", dim_in=1, dim_out=8, kernel=3, pad=1)
    x = brew.max_pool(model, brew.relu(model, x, x), "pool1", kernel=2, stride=2)
    x = brew.conv(model, x, "conv2", dim_in=8, dim_out=16, kernel=3, pad=1)
    x = brew.max_pool(model, brew.relu(model, x, x), "pool2", global_pooling=True)
    return brew.fc(model, x, "scores", dim_in=16, dim_out=len(DIRECTIONS))


def add_loss(model: ModelHelper, reader: Any, batch: int) -> Any:
    model.net.TensorProtosDBInput(reader, ["picture", "label"], batch_size=batch)
    model.StopGradient("picture", "picture")
    return model.SoftmaxWithLoss([add_layers(model), "label"], ["probabilities", "loss"])[1]


def add_optimizer(model: ModelHelper) -> optimizer.SgdOptimizer:
    optimizer.add_weight_decay(model, 1e-4)
    return optimizer.build_sgd(model, 0.05, momentum=0.9, policy="step", stepsize=100, gamma=0.5)


def train(folder: Path, steps: int) -> None:
    model = ModelHelper("train")
    model.param_init_net.Proto().device_option.random_seed = 1
    reader = model.CreateDB("reader", db=str(folder / "pictures.minidb"), db_type="minidb")
    loss = add_loss(model, reader, BATCH)
    model.AddGradientOperators([loss])
    sgd = add_optimizer(model)

    # With the momenta, the iteration and the reader's place, a resumed run equals one that never stopped.
    state = [*model.GetAllParams(), *sgd.get_auxiliary_parameters().local, "optimizer_iteration", reader]
    workspace.RunNetOnce(model.param_init_net)
    resume(state, folder / "checkpoint.minidb")
    run_steps(model, loss, steps, state, folder / "checkpoint.minidb")


def location(checkpoint: Path) -> dict[str, Any]:
    return {"db": str(checkpoint), "db_type": "minidb", "absolute_path": True}


def resume(state: list[Any], checkpoint: Path) -> None:
    if checkpoint.exists():
        workspace.RunOperatorOnce(core.CreateOperator("Load", [], state, keep_device=True, **location(checkpoint)))
        print(f"resuming after step {steps_done()}")


def run_steps(model: ModelHelper, loss: Any, steps: int, state: list[Any], checkpoint: Path) -> None:
    workspace.CreateNet(model.net)
    while steps_done() < steps:
        workspace.RunNet(model.net, min(STEPS_PER_CHECKPOINT, steps - steps_done()))
        workspace.RunOperatorOnce(core.CreateOperator("Save", state, [], **location(checkpoint)))
        print(f"step {steps_done()}: loss {workspace.FetchBlob(loss):.4f}")


def steps_done() -> int:
    return int(workspace.FetchBlob("optimizer_iteration")[0])


def export(folder: Path) -> None:
    model = ModelHelper("predict", init_params=False)
    brew.softmax(model, add_layers(model), "probabilities")
    init_net, predict_net = mobile_exporter.Export(workspace, model.net, model.params)
    (folder / "init_net.pb").write_bytes(init_net.SerializeToString())
    (folder / "predict_net.pb").write_bytes(predict_net.SerializeToString())


def accuracy_of_export(folder: Path) -> float:
    pictures, labels = make_pictures(1000, seed=1)
    np.savez(folder / "test.npz", picture=pictures)
    arguments = "run predict_net.pb --init init_net.pb --input test.npz --output predictions.npz"
    print("doppio", arguments, flush=True)
    subprocess.run([sys.executable, "-m", "doppio", *arguments.split()], cwd=folder, check=True)
    return float(np.mean(np.load(folder / "predictions.npz")["probabilities"].argmax(1) == labels))


def parse_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="for the pictures, the checkpoint and the exported nets")
    parser.add_argument("--steps", type=int, default=300, help="in all, with those of earlier runs")
    parser.add_argument("--gpu", action="store_true")
    return parser.parse_args()


def prepare(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "pictures.minidb").exists():
        write_database(folder / "pictures.minidb")


def deliver(folder: Path) -> None:
    export(folder)
    print(f"accuracy on 1,000 new pictures: {accuracy_of_export(folder):.1%}")


def main() -> None:
    arguments = parse_arguments(__doc__)
    prepare(arguments.folder)
    with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA if arguments.gpu else caffe2_pb2.CPU)):
        train(arguments.folder, arguments.steps)
    deliver(arguments.folder)


if __name__ == "__main__":
    main()
