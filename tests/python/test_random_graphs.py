"""Random small graphs give the same results optimised as plain."""

import random

import numpy as np
import pytest

from builder import Builder, assert_optimized_like_plain
from support import floats


class RandomGraph(Builder):
    """Each step takes images that exist, mostly the latest, and adds one."""

    def __init__(self, seed):
        super().__init__()
        self.random = random.Random(seed)
        shape = (self.random.randint(0, 3), self.channel_count(), self.random.randint(1, 9), self.random.randint(1, 9))
        self.inputs = {"x": floats(*shape), "z": floats(*shape)}
        self.shapes = dict.fromkeys(self.inputs, shape[1:])
        steps = [self.convolve] * 5 + [
            self.normalize,
            self.scale,
            self.activate,
            self.activate,
            self.add_up,
            self.add_up,
        ]
        steps += [self.join, self.join, self.cut, self.shuffle, self.pool, self.pass_on, self.connect, self.reshape]
        for _ in range(self.random.randint(2, 22)):
            x = self.pick(self.shapes)
            self.random.choice(steps)(x, *self.shapes[x])
        made = list(self.shapes)[2:]
        self.outputs = made[-1:] + self.random.sample(made, min(len(made), self.random.randint(0, 3)))

    def channel_count(self):
        return self.random.choice([1, 2, 3, 4, 6, 8, 16, 17, 24, 40])

    def pick(self, names):
        names = list(names)
        return names[-1] if self.random.random() < 0.6 else self.random.choice(names)

    def convolve(self, x, channels, height, width):
        group = self.random.choice([1, 1, 1, channels, 2 - channels % 2])
        filters = channels if group > 1 else self.channel_count()
        stride = self.random.choice([1, 1, 1, 2])
        y = self.conv(x, channels, filters, self.random.choice([1, 1, 3]), group, stride=stride)
        self.shapes[y] = (filters, -(-height // stride), -(-width // stride))

    def normalize(self, x, channels, *_):
        self.shapes[self.batch_norm(x, channels)] = self.shapes[x]

    def scale(self, x, channels, height, width):
        shape, legacy = self.random.choice([((channels,), 1), ((channels, 1, 1), 0), ((1,), 0), ((width,), 0)])
        y = self.add(
            self.random.choice(["Mul", "Add"]), x, floats(*shape), **({"broadcast": 1, "axis": 1} if legacy else {})
        )
        self.shapes[y] = self.shapes[x]

    def activate(self, x, *shape):
        self.shapes[self.add(self.random.choice(["Relu", "Relu", "Relu", "Tanh", "Softmax"]), x)] = shape

    def add_up(self, x, *shape):
        other = self.random.choice([name for name, known in self.shapes.items() if known == shape])
        self.shapes[self.add(self.random.choice(["Sum", "Add"]), *self.random.sample([x, other], 2))] = shape

    def join(self, x, *shape):
        axis = self.random.choice([0, 0, 0, 1, 2])
        rest = np.delete(shape, axis)
        fitting = [name for name, known in self.shapes.items() if (np.delete(known, axis) == rest).all()]
        parts = [x, *self.random.choices(fitting, k=self.random.randint(0, 2))]
        size = sum(self.shapes[part][axis] for part in parts)
        self.shapes[self.add("Concat", *parts, outputs=2, axis=axis + 1)[0]] = (*shape[:axis], size, *shape[axis + 1 :])

    def cut(self, x, channels, *space):
        if channels > 1:
            sizes = [first := self.random.randint(1, channels - 1), channels - first]
            for y, size in zip(self.add("Split", x, outputs=2, axis=1, split=sizes), sizes, strict=True):
                self.shapes[y] = (size, *space)

    def shuffle(self, x, channels, *space):
        other = self.random.choice([name for name, known in self.shapes.items() if known == self.shapes[x]])
        self.shapes[self.add("ChannelShuffle", self.add("Concat", other, x), group=2)] = (2 * channels, *space)

    def pool(self, x, *shape):
        self.shapes[self.add(self.random.choice(["MaxPool", "AveragePool"]), x, kernel=3, pad=1)] = shape

    def pass_on(self, x, *shape):
        kind, arguments = self.random.choice([("Dropout", {"is_test": 1}), ("Copy", {}), ("EnsureCPUOutput", {})])
        self.shapes[
            self.add("Negative", self.add(kind, x, **arguments))
            if kind == "EnsureCPUOutput"
            else self.add(kind, x, **arguments)
        ] = shape

    def connect(self, x, channels, height, width):
        filters = self.channel_count()
        self.shapes[self.add("FC", x, floats(filters, width) / width, floats(filters), axis=3)] = (
            channels,
            height,
            filters,
        )

    def reshape(self, x, channels, height, width):
        self.shapes[self.add("Reshape", x, outputs=2, shape=[-1, height, width, channels])[0]] = (
            height,
            width,
            channels,
        )


@pytest.mark.parametrize(("device", "precision"), [("cpu", "fp32"), ("cuda:0", "fp32"), ("cuda:0", "fp16")])
@pytest.mark.parametrize("first_seed", range(0, 300, 50))
def test_optimized_is_like_plain(device, precision, first_seed):
    for seed in range(first_seed, first_seed + 50):
        graph = RandomGraph(seed)
        if graph.outputs:
            assert_optimized_like_plain(graph, graph.outputs, graph.inputs, device, precision)
