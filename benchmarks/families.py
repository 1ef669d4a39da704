"""Reductions, Softmax, the norms, lookups and the optimisers: beside Caffe2 on the CPU, or eager PyTorch on a GPU."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

import doppio as dp
from caffe2_peer import Caffe2
from timing import Work, completed, geometric_mean, race, report

RNG = np.random.default_rng()
SIZES = {"small": 1 << 12, "large": 1 << 23}
RATE = np.array([-1e-3], np.float32)


@dataclass
class Case:
    operator: str
    inputs: list[Any]
    in_torch: Callable[..., Any] | None
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    overwritten: tuple[int, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.operator} {'x'.join(map(str, self.inputs[0].shape))} {self.attributes.get('axes', '')}"


def floats(*shape: int) -> Any:
    return RNG.random(shape, dtype=np.float32)


def reductions(count: int) -> Iterator[Case]:
    wide, narrow = floats(count // 1000, 1000), floats(count // 10, 10)
    for x, axis in ((wide, 1), (wide, 0), (narrow, 1)):
        yield Case("ReduceSum", [x], partial(torch.sum, dim=axis), {"axes": [axis], "keepdims": 0})
    yield Case("ReduceMax", [wide], partial(torch.amax, dim=1), {"axes": [1], "keepdims": 0})
    over = [0, 2, 3]
    yield Case(
        "ReduceMean", [floats(count >> 11, 32, 8, 8)], partial(torch.mean, dim=over), {"axes": over, "keepdims": 0}
    )
    yield Case("SumElements", [wide], torch.sum)
    yield Case("ArgMax", [wide], partial(torch.argmax, dim=1), {"axis": 1, "keepdims": 0})
    for x in (wide, narrow):
        yield Case("Softmax", [x], partial(torch.softmax, dim=1))


def norms(count: int) -> Iterator[Case]:
    rows, maps = floats(count // 768, 768), [floats(count >> 12, 16, 16, 16), floats(16), floats(16)]
    yield Case("LayerNorm", [rows], lambda x: functional.layer_norm(x, x.shape[1:]), outputs=3)
    yield Case("Normalize", [rows], functional.normalize)
    yield Case("GroupNorm", maps, lambda x, w, b: functional.group_norm(x, 4, w, b), {"group": 4}, 3)
    yield Case("InstanceNorm", maps, lambda x, w, b: functional.instance_norm(x, weight=w, bias=b))
    yield Case(
        "SpatialBN",
        [*maps, floats(16), floats(16)],
        lambda x, w, b, mean, variance: functional.batch_norm(x, mean, variance, w, b, training=True),
        {"is_test": 0},
        5,
        (-1, 3, 4),
    )


def lookups(count: int) -> Iterator[Case]:
    table = floats(count // 64, 64)
    indices = RNG.integers(0, len(table), len(table))
    lengths = np.full(len(indices) // 16, 16, np.int32)
    yield Case("Gather", [table, indices], lambda x, i: x.index_select(0, i))
    yield Case(
        "SparseLengthsSum",
        [table, indices, lengths],
        lambda x, i, _: functional.embedding_bag(i.view(-1, 16), x, mode="sum"),
    )
    yield Case("TopK", [floats(count // 1000, 1000)], partial(torch.topk, k=5), {"k": 5}, 2)
    yield Case("TopK", [floats(2, count // 2)], partial(torch.topk, k=100), {"k": 100}, 2)


def optimisers(count: int) -> Iterator[Case]:
    weight, first, second, gradient = floats(4, count)
    yield Case("Adam", [weight, first, second, gradient, RATE, np.array([3])], None, {}, 3, (0, 1, 2))
    yield Case("Adagrad", [weight, first, gradient, RATE], None, {}, 2, (0, 1))
    # It overwrites the gradient, which under a lower rate would decay into denormals.
    steady = np.array([0.1], np.float32)
    yield Case("MomentumSGDUpdate", [gradient, first, steady, weight], None, {"momentum": 0.9}, 3, (0, 1, 3))


def torch_step(case: Case) -> Work:
    """A step of torch.optim, in its fused form where a GPU has one."""
    weight = torch.rand(case.inputs[0].shape, device="cuda", requires_grad=True)
    weight.grad = torch.rand_like(weight)
    kinds: dict[str, Callable[..., Any]] = {
        "Adam": partial(torch.optim.Adam, fused=True),
        "Adagrad": torch.optim.Adagrad,
        "MomentumSGDUpdate": partial(torch.optim.SGD, momentum=0.9, fused=True),
    }
    step: Work = kinds[case.operator]([weight]).step
    return step


def against_torch(case: Case) -> dict[str, float]:
    inputs = [dp.to(x, "cpu" if x.shape == (1,) and x.dtype == np.int64 else "cuda") for x in case.inputs]
    ours = partial(getattr(dp.ops, case.operator), *inputs, outputs=case.outputs, **case.attributes)
    if case.in_torch is None:
        peer = torch_step(case)
    else:
        peer = partial(case.in_torch, *(torch.from_numpy(x).cuda() for x in case.inputs))
        got, want = (result[0] if isinstance(result, tuple) else result for result in (ours(), peer()))
        torch.testing.assert_close(torch.from_dlpack(got), want, rtol=1e-3, atol=1e-3)
    return race(completed({"doppio": ours, "PyTorch": peer}, torch.cuda.synchronize), 0.04)


def against_caffe2(case: Case, caffe2: Caffe2) -> dict[str, float]:
    """Both run the same net, often enough that the trip to Caffe2's process does not count."""
    blobs = {f"in{i}": x for i, x in enumerate(case.inputs)}
    places = case.overwritten + (-1,) * (case.outputs - len(case.overwritten))
    outputs = [f"out{i}" if place < 0 else f"in{place}" for i, place in enumerate(places)]
    net = caffe2.serialize([(case.operator, list(blobs), outputs, case.attributes)])
    runs = 1 + (1 << 22) // case.inputs[0].size
    works = caffe2.side_by_side(net, blobs, runs)
    return {name: seconds / runs for name, seconds in race(works, 0.1, rest=0.02).items()}


def compare(measure: Callable[[Case], dict[str, float]]) -> None:
    ratios = defaultdict(list)
    for size, count in SIZES.items():
        for family in (reductions, norms, lookups, optimisers):
            for case in family(count):
                ratio = report(case.label, measure(case))
                for group in (f"{family.__name__}, {size}", size, "all"):
                    ratios[group].append(ratio)
    for group, values in sorted(ratios.items()):
        print(f"{group}: geometric mean {geometric_mean(values):.2f}x, worst {min(values):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--caffe2", metavar="PYTHON", help="an interpreter with Caffe2; without it the GPU is timed")
    options = parser.parse_args()
    if options.caffe2:
        with Caffe2(options.caffe2) as caffe2:
            compare(partial(against_caffe2, caffe2=caffe2))
    else:
        compare(against_torch)


if __name__ == "__main__":
    main()
