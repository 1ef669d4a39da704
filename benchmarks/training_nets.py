"""Three training steps, as Caffe2 programs and as PyTorch ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from doppio.caffe2 import brew, optimizer
from doppio.caffe2.model_helper import ModelHelper

RATE = 1e-3
TABLES, ROWS, WIDTH = 26, 100_000, 16
BOTTOM = (13, 512, 256, 64, WIDTH)
PAIRS = np.tril_indices(TABLES + 1, -1)
TOP = (WIDTH + len(PAIRS[0]), 512, 256, 1)
STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))

Batch = dict[str, Any]


def resnet50(model: ModelHelper, is_test: bool = False) -> None:
    def layer(x: Any, name: str, inputs: int, outputs: int, kernel: int, stride: int = 1, **more: Any) -> Any:
        sums = brew.conv(
            model,
            x,
            name,
            inputs,
            outputs,
            kernel,
            stride=stride,
            pad=kernel // 2,
            no_bias=True,
            weight_init=("MSRAFill", {}),
            **more,
        )
        return brew.spatial_bn(model, sums, name + "_bn", outputs, is_test=is_test)

    def relu(x: Any) -> Any:
        return brew.relu(model, x, x)

    x = relu(layer("data", "stem", 3, 64, 7, 2, no_gradient_to_input=1))
    x, inputs = brew.max_pool(model, x, "pool", kernel=3, stride=2, pad=1), 64
    for width, blocks in STAGES:
        for block in range(blocks):
            name, stride = f"{width}_{block}", 2 if block == 0 and width > 64 else 1
            y = relu(layer(relu(layer(x, name + "a", inputs, width, 1)), name + "b", width, width, 3, stride))
            y = layer(y, name + "c", width, 4 * width, 1)
            shortcut = layer(x, name + "s", inputs, 4 * width, 1, stride) if block == 0 else x
            x, inputs = relu(brew.sum(model, [shortcut, y], name)), 4 * width
    scores = brew.fc(model, brew.average_pool(model, x, "mean", global_pooling=True), "scores", inputs, 1000)
    if is_test:
        return
    model.AddGradientOperators([model.net.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"])[1]])
    optimizer.add_weight_decay(model, 1e-4)
    optimizer.build_sgd(model, RATE, momentum=0.9, nesterov=0, policy="fixed")


def lenet(model: ModelHelper) -> None:
    x = brew.conv(model, "data", "conv1", 1, 20, 5, no_gradient_to_input=1)
    x = brew.conv(model, brew.max_pool(model, x, "pool1", kernel=2, stride=2), "conv2", 20, 50, 5)
    x = brew.fc(model, brew.max_pool(model, x, "pool2", kernel=2, stride=2), "hidden", 800, 500)
    scores = brew.fc(model, brew.relu(model, x, x), "scores", 500, 10)
    model.AddGradientOperators([model.net.SoftmaxWithLoss([scores, "label"], ["softmax", "loss"])[1]])
    optimizer.build_sgd(model, RATE, policy="fixed")


def dlrm(model: ModelHelper) -> None:
    net, init = model.net, model.param_init_net

    def layers(x: Any, name: str, sizes: tuple[int, ...]) -> Any:
        for i in range(1, len(sizes)):
            x = brew.fc(model, x, f"{name}{i}", sizes[i - 1], sizes[i])
            x = brew.relu(model, x, x) if sizes[i] > 1 else x
        return x

    features = [layers("data", "bottom", BOTTOM)]
    for i in range(TABLES):
        table = init.UniformFill([], f"table{i}", shape=[ROWS, WIDTH], min=-0.01, max=0.01)
        model.params.append(table)
        features.append(net.SparseLengthsSum([table, f"ids{i}", f"lengths{i}"], f"sums{i}"))
    stacked = net.Concat(features, ["stacked", "stacked_sizes"], axis=1, add_axis=1)[0]
    products = net.Flatten(net.BatchMatMul([stacked, stacked], "products", trans_b=1), "flat")
    places = np.ravel_multi_index(PAIRS, (TABLES + 1,) * 2).tolist()
    pairs = net.BatchGather(
        [products, init.GivenTensorIntFill([], "places", shape=[len(places)], values=places)], "pairs"
    )
    scores = layers(net.Concat([features[0], pairs], ["joined", "joined_sizes"], axis=1)[0], "top", TOP)
    losses = net.SigmoidCrossEntropyWithLogits([scores, "label"], "losses")
    model.AddGradientOperators([net.AveragedLoss(losses, "loss")])
    optimizer.build_sgd(model, RATE, policy="fixed")


def pictures(shape: tuple[int, ...], classes: int) -> Callable[[np.random.Generator, int], Batch]:
    return lambda rng, size: {
        "data": rng.standard_normal((size, *shape), np.float32),
        "label": rng.integers(classes, size=size, dtype=np.int32),
    }


def clicks(rng: np.random.Generator, size: int) -> Batch:
    batch: Batch = {
        "data": rng.random((size, BOTTOM[0]), np.float32),
        "label": rng.random((size, 1), np.float32).round(),
    }
    for i in range(TABLES):
        batch[f"lengths{i}"] = rng.integers(1, 8, size, np.int32)
        batch[f"ids{i}"] = rng.integers(ROWS, size=batch[f"lengths{i}"].sum())
    return batch


def torch_step(name: str, batch: Batch) -> Callable[[], object]:
    """Eager and channels-last on a GPU, with cuDNN's benchmark mode and the fastest optimiser that takes the net."""
    import torch
    import torchvision
    from torch import nn

    given = {key: torch.from_numpy(value).cuda() for key, value in batch.items()}

    def layers(sizes: tuple[int, ...]) -> Any:
        pairs = [(nn.Linear(sizes[i - 1], sizes[i]), nn.ReLU(inplace=True)) for i in range(1, len(sizes))]
        return nn.Sequential(*[layer for pair in pairs for layer in pair][: None if sizes[-1] > 1 else -1])

    if name == "DLRM":
        bags = [nn.EmbeddingBag(ROWS, WIDTH, mode="sum", sparse=True) for _ in range(TABLES)]
        model = nn.ModuleList([bottom := layers(BOTTOM), top := layers(TOP), *bags]).cuda()
        starts = [given[f"lengths{i}"].cumsum(0) - given[f"lengths{i}"] for i in range(TABLES)]
        rows, columns = (torch.from_numpy(index).cuda() for index in PAIRS)

        def loss() -> Any:
            dense = bottom(given["data"])
            stacked = torch.stack([dense, *(bag(given[f"ids{i}"], starts[i]) for i, bag in enumerate(bags))], 1)
            scores = top(torch.cat([dense, torch.bmm(stacked, stacked.mT)[:, rows, columns]], 1))
            return nn.functional.binary_cross_entropy_with_logits(scores, given["label"])

        descent = torch.optim.SGD(model.parameters(), RATE)
    else:
        small = [nn.Conv2d(1, 20, 5), nn.MaxPool2d(2), nn.Conv2d(20, 50, 5), nn.MaxPool2d(2), nn.Flatten()]
        small += [nn.Linear(800, 500), nn.ReLU(inplace=True), nn.Linear(500, 10)]
        model = nn.Sequential(*small) if name == "LeNet" else torchvision.models.resnet50()
        model.cuda().to(memory_format=torch.channels_last)
        data, label = given["data"].to(memory_format=torch.channels_last), given["label"].long()

        def loss() -> Any:
            return nn.functional.cross_entropy(model(data), label)

        more = {} if name == "LeNet" else {"momentum": 0.9, "weight_decay": 1e-4}
        descent = torch.optim.SGD(model.parameters(), RATE, fused=True, **more)

    def step() -> object:
        descent.zero_grad()
        (value := loss()).backward()
        descent.step()
        return value.item()

    return step


@dataclass(frozen=True)
class Workload:
    name: str
    build: Callable[[ModelHelper], None]
    batch: Callable[[np.random.Generator, int], Batch]
    cpu_size: int
    gpu_size: int


WORKLOADS = [
    Workload("ResNet-50", resnet50, pictures((3, 224, 224), 1000), 8, 32),
    Workload("LeNet", lenet, pictures((1, 28, 28), 10), 64, 64),
    Workload("DLRM", dlrm, clicks, 128, 128),
]
