"""Random calls of every operator: a valid one, with a few changes that its schema suggests."""

import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

import doppio as dp
from doppio.caffe2 import caffe2_pb2, workspace
from operator_examples import EXAMPLES
from stored import numbered, record
from support import NUMPY_DTYPES, counting, floats
from test_every_operator import BUILT_IN, backward, differentiable

SMALL = [0, 0, 1, 1, -1, -1, 2, -2, 3, 4, 5, 7, 12, 13, 100]
HUGE = [2**31 - 1, 2**31, -(2**31), 2**32, 2**32 + 1, 2**40, 2**62, 2**63 - 1, -(2**63)]
REALS = [0.0, -0.0, 1.0, -1.0, 0.5, -3.0, 100.0, 1e-30, 3e9, 1e19, 3e38, -3e38, np.inf, -np.inf, np.nan, np.nan]
SIZES = [0, 0, 1, 1, 2, 3, 8, 17, 33]
LARGEST_INPUT = 20_000


@dataclass(frozen=True)
class Call:
    name: str
    inputs: list  # arrays, and the calls that make other objects
    attributes: dict

    def __str__(self):
        def shown(x):
            return str(x) if isinstance(x, Call) else f"{x.dtype}{list(x.shape)}={{{' '.join(map(str, x.flat[:4]))}}}"

        return (
            f"{self.name}({', '.join([*map(shown, self.inputs), *(f'{k}={v!r}' for k, v in self.attributes.items())])})"
        )


def _value_of(argument):
    (value,) = [value for field, value in argument.ListFields() if field.name != "name"] or [[]]
    return value if isinstance(value, int | float | bytes) else list(value)


def _gradient_calls(name, example):
    """What the example's backward steps are given."""
    both, _, seeded = backward(name, example, "cpu")
    workspace.ResetWorkspace()
    for i, array in enumerate(example.inputs):
        workspace.FeedBlob(f"in{i}", array)
    forward, *steps = caffe2_pb2.NetDef.FromString(both).op
    workspace.RunOperatorOnce(forward)
    for i in seeded:
        workspace.FeedBlob(f"weights{i}", workspace.FetchBlob(f"out{i}") / 2)
    for step in steps:
        if step.type not in EXAMPLES:
            attributes = {each.name: _value_of(each) for each in step.arg if each.name in attribute_types(step.type)}
            yield Call(step.type, workspace.FetchBlobs(step.input), attributes | {"outputs": len(step.output)})
        workspace.RunOperatorOnce(step)


def _calls_with_objects():
    mutex, counter, count = Call("CreateMutex", [], {}), Call("CreateCounter", [], {"init_count": 2}), np.int64([3])
    queue = Call("CreateBlobsQueue", [], {"capacity": 2, "num_blobs": 1})
    rows, image = floats(3, 2), counting(6, 8, 3, dtype=np.uint8)
    database = numbered(Path("images.db").resolve(), [record(image, np.int32([label])) for label in range(3)])
    reader = Call("CreateDB", [], {"db": str(database), "db_type": "minidb"})
    framing = {"crop_size": 4, "video_res_type": 1, "short_edge": 5, "color_jitter": 1, "color_lighting": 1}
    return [
        counter,
        queue,
        *(Call(name, [counter], {}) for name in ["CheckCounterDone", "CountDown", "CountUp", "RetrieveCount"]),
        Call("ResetCounter", [counter], {"init_count": 1}),
        Call("Iter", [count], {}),
        Call("AtomicIter", [mutex, count], {}),
        Call("AtomicAppend", [mutex, rows, rows], {}),
        Call("ReservoirSampling", [rows, np.array(3), rows, mutex], {"num_to_collect": 4}),
        Call("EnqueueBlobs", [queue, rows], {}),
        Call("SafeEnqueueBlobs", [queue, rows], {}),
        Call("TensorProtosDBInput", [reader], {"batch_size": 2, "outputs": 2}),
        Call("VideoInput", [reader], {"batch_size": 2, "length_rgb": 1, "image_as_input": 1, **framing}),
    ]


@cache
def valid_calls():
    """By operator. One with no example gets a guess. Those that would start MPI get none.

    Files are made in the working directory.
    """
    calls = _calls_with_objects()
    for name, examples in EXAMPLES.items():
        for example in examples:
            if all(array.size <= LARGEST_INPUT for array in example.inputs):
                calls.append(Call(name, example.inputs, example.attributes))
                calls += _gradient_calls(name, example) if differentiable(name, example) else []
    by_name = {name: [] for name in BUILT_IN if "CommonWorld" not in name}
    for call in calls:
        by_name[call.name].append(call)
    return [found or [Call(name, [floats(3, 2)], {})] for name, found in by_name.items()]


@cache
def attribute_types(name):
    return dict(re.findall(r"^- (\w+) \(([^;)]+)", getattr(dp.ops, name).__doc__, re.MULTILINE))


def _integer(rng):
    return rng.choice(SMALL if rng.random() < 0.55 else HUGE)


def _list(rng, old, draw):
    values = list(old) if isinstance(old, list) and rng.random() < 0.7 else [draw() for _ in range(rng.randrange(5))]
    if values:
        values[rng.randrange(len(values))] = draw()
    return rng.choice([values, values, values, [draw()] * len(values), values[1:], values * 2, values * 7])


def _attribute(rng, kind, old):
    draws = {
        "int": lambda: _integer(rng),
        "bool": lambda: rng.randrange(2),
        "float": lambda: rng.choice(REALS),
        "string": lambda: rng.choice(["", "x", "C", "NHWC", "step", "mean", "é" * 300]),
        "dtype": lambda: rng.choice([*range(-1, 15), "bfloat16"]),
    }
    if kind in ("any", "net") or rng.random() < 0.02:
        kind = rng.choice(["int", "float", "string", "ints", "floats", "strings"])
    if kind in draws:
        return draws[kind]()
    if kind[:-1] in draws:
        alike = old and isinstance(old, list) and type(old[0]) is type(draws[kind[:-1]]())
        return _list(rng, old if alike else None, draws[kind[:-1]])
    return rng.choice(kind.split(", "))


def _change_attribute(rng, call):
    types = attribute_types(call.name)
    given = [name for name in call.attributes if name in types]
    if not types:
        return _change_values(rng, call)
    name = rng.choice(given if given and rng.random() < 0.4 else list(types))
    others = {key: value for key, value in call.attributes.items() if key != name}
    changed = {} if rng.random() < 0.05 else {name: _attribute(rng, types[name], call.attributes.get(name))}
    return replace(call, attributes=others | changed)


def _with_arrays(call, change):
    return replace(call, inputs=[change(x) if isinstance(x, np.ndarray) else x for x in call.inputs])


def _with_one_array(rng, call, change):
    inputs = list(call.inputs)
    for i in rng.sample(range(len(inputs)), min(len(inputs), 1)):
        inputs[i] = change(inputs[i]) if isinstance(inputs[i], np.ndarray) else np.float32([1, 2])
    return replace(call, inputs=inputs)


def _resized(array, shape):
    """Repeats or cuts the elements. Only an empty array gets a huge size."""
    span = np.prod([max(size, 1) for size in shape], dtype=float)
    return np.resize(array, shape) if span <= (2**56 if 0 in shape else LARGEST_INPUT) else array


def _change_shape(rng, call):
    def change(x):
        at, shape, size = rng.randrange(max(x.ndim, 1)), list(x.shape), rng.choice(SIZES)
        before, after = shape[:at], shape[at + 1 :]
        ranks = [[], [x.size], before + after, [*before, size, *shape[at:]], shape + [1] * (12 - x.ndim)]
        return _resized(x, rng.choice([*ranks, shape[::-1], *[[*before, size, *after]] * 4]))

    return _with_one_array(rng, call, change)


def _change_size_everywhere(rng, call):
    """This mostly keeps the inputs consistent, so it reaches the kernels."""
    sizes = sorted({size for x in call.inputs for size in getattr(x, "shape", ())})
    new = rng.choice([[rng.choice(SIZES)]] * 5 + [[0, rng.choice([2**31, 2**40])]])
    changes = dict(zip(rng.sample(sizes, min(len(sizes), len(new))), new, strict=False))
    return _with_arrays(call, lambda x: _resized(x, [changes.get(size, size) for size in x.shape]))


def _change_dtype(rng, call):
    kind = rng.choice("fffi")
    alike = ["float16", "float32", "float64"] if kind == "f" else ["int32", "int64"]
    dtype = rng.choice(alike if rng.random() < 0.5 else [*NUMPY_DTYPES, "object"])

    def change(x):
        if dtype == "object":
            return np.full(x.shape, b"word", object)
        return (np.zeros(x.shape, np.uint8) if x.dtype == object else x).astype(dtype)

    if rng.random() < 0.3:
        return _with_one_array(rng, call, change)
    return _with_arrays(call, lambda x: change(x) if x.dtype.kind == kind else x)


def _change_values(rng, call):
    def change(x):
        if x.size == 0 or x.dtype == object:
            return x
        changed = x.copy()
        for _ in range(rng.choice([1, 1, 2])):
            value = rng.choice(REALS) if x.dtype.kind == "f" else _integer(rng)
            changed.flat[rng.randrange(x.size) if rng.random() < 0.7 else slice(None)] = np.array(value).astype(x.dtype)
        return changed

    return _with_one_array(rng, call, change)


def _change_arity(rng, call):
    if rng.random() < 0.4:
        return replace(call, attributes=call.attributes | {"outputs": rng.randrange(1, 7)})
    extra = rng.choice([*call.inputs, counting(3), np.array(_integer(rng)), np.float32([1, 2, 3])])
    return replace(call, inputs=rng.choice([call.inputs[:-1], [*call.inputs, extra]]))


CHANGES = {
    _change_attribute: 6,
    _change_values: 4,
    _change_size_everywhere: 3,
    _change_shape: 3,
    _change_dtype: 2,
    _change_arity: 1,
}


def mutated(rng, call):
    with np.errstate(all="ignore"):
        for change in rng.choices(list(CHANGES), CHANGES.values(), k=rng.choice([1, 1, 1, 2, 2, 3])):
            call = change(rng, call)
    return call
