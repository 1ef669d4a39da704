"""dp.to on nests, and dp.prefetch."""

import collections
import dataclasses
import itertools
import os
import threading
import types

import numpy as np
import pytest

import doppio as dp
from support import assert_same, counting, floats, run_python

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Sample:
    image: object
    name: str


def test_a_nest_keeps_its_containers_and_other_values():
    a = floats(2)
    nest = {
        "list": [a, (a, 3, None)],
        "pair": Pair(a, "text"),
        "ordered": collections.OrderedDict(b=a, a=1.5),
        "default": collections.defaultdict(list, x=[a]),
        "proxy": types.MappingProxyType({"x": a}),
        "user": collections.UserDict(x=a),
        "sample": Sample(a, "cat"),
        "scalar": np.float32(2),
        "words": np.array(["a"]),
    }
    moved = dp.to(nest, "cuda")
    assert [(key, type(value)) for key, value in moved.items()] == [(key, type(value)) for key, value in nest.items()]
    assert (moved["list"][1][1:], moved["pair"].right, moved["sample"].name) == ((3, None), "text", "cat")
    assert moved["default"].default_factory is list
    for tensor in (
        moved["list"][1][0],
        moved["pair"].left,
        moved["ordered"]["b"],
        moved["proxy"]["x"],
        moved["user"]["x"],
        moved["sample"].image,
    ):
        assert tensor.device == "cuda:0"
        assert_same(tensor, a)
    assert nest["user"]["x"] is nest["list"][0] is a


def test_dtype_converts_only_the_floats_of_a_nest():
    moved = dp.to([floats(2, dtype=np.float64), counting(2)], "cuda", dtype="float16")
    assert [tensor.dtype for tensor in moved] == ["float16", "int32"]
    assert dp.to(counting(2), "cuda", dtype="float16").dtype == "float16"


@pytest.mark.parametrize("non_blocking", [False, True])
def test_thousands_of_arrays_go_there_and_back(non_blocking):
    rng = np.random.default_rng(0)
    arrays = [
        rng.integers(0, 100, (rng.integers(0, 60), 50)).astype(dtype)[:, ::step].T
        for dtype in ("uint8", "float64", "int16")
        for step in (1, -3)
        for _ in range(400)
    ]
    arrays.insert(77, counting(500, 500))
    dp.empty_cache()
    dp.zeros(1, device="cuda")
    before = dp.memory_stats()["cuda:0"]["system_allocations"]
    moved = dp.to(arrays, "cuda", "float32", non_blocking)
    assert dp.memory_stats()["cuda:0"]["system_allocations"] - before < 10
    for got, want in zip(dp.to(moved, "cpu", "float64", non_blocking), arrays, strict=True):
        assert_same(got, want)


def test_packed_tensors_are_independent():
    first, second = dp.to([counting(64), counting(64)], "cuda")
    first.extend(64)
    first[...] = -1
    assert_same(second, counting(64))


def test_prefetch_copies_an_array_that_the_iterable_reuses(device):
    def batches():
        reused = np.zeros(1000, np.float64)
        for step in range(20):
            reused[:] = step
            yield {"x": reused, "step": step}

    received = list(dp.prefetch(batches(), device, dtype="float32"))
    assert [batch["step"] for batch in received] == list(range(20))
    for batch in received:
        assert batch["x"].device == device
        assert_same(batch["x"], np.full(1000, batch["step"], np.float32))
    same_dtype = list(dp.prefetch(batches(), device))
    assert [batch["x"][0].item() for batch in same_dtype] == list(range(20))


def test_prefetch_raises_the_iterables_error_after_its_batches():
    def batches():
        yield floats(2)
        raise KeyError("bad record")

    stream = dp.prefetch(batches(), "cuda")
    assert next(stream).shape == (2,)
    with pytest.raises(KeyError, match="bad record"):
        next(stream)


def test_prefetch_runs_depth_ahead_and_stops_on_break():
    drawn = []
    reached = threading.Event()

    def batches():
        for step in itertools.count():
            drawn.append(step)
            if step == 3:
                reached.set()
            yield floats(2)

    for _ in dp.prefetch(batches(), "cuda", depth=3):
        assert reached.wait(30)
        break
    assert drawn == [0, 1, 2, 3]
    assert "doppio-prefetch" not in [thread.name for thread in threading.enumerate()]


def test_prefetch_checks_its_arguments_at_once():
    with pytest.raises(dp.Error, match="depth"):
        dp.prefetch([], "cuda", depth=0)
    with pytest.raises(dp.Error, match="unknown device"):
        dp.prefetch([], "gpu")


def test_the_interpreter_exits_with_a_prefetch_still_open():
    script = """
        import itertools, numpy as np, doppio as dp
        stream = dp.prefetch(itertools.repeat(np.ones(1 << 22)), "cuda")
        print(next(stream).shape)
    """
    assert run_python(script) == "(4194304,)\n"


def test_what_is_not_numeric_passes_through_but_prefetch_copies_it():
    others = {"objects": np.array([{}, None]), "dates": np.zeros(1, "M8[s]"), "environment": os.environ}
    assert all(dp.to(others, "cuda")[key] is value for key, value in others.items())

    def batches():
        reused = np.array(["a"])
        for reused[0] in "abc":
            yield {"label": reused}

    assert [batch["label"][0] for batch in list(dp.prefetch(batches(), "cuda"))] == ["a", "b", "c"]
