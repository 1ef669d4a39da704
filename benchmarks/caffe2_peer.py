"""Real Caffe2, which needs its own interpreter. Run as a script, this is the process that a `Caffe2` object drives."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import IO, Any, cast

from operator_cases import Case
from timing import median_time


class Refused(Exception):
    """Caffe2 raised an error, or crashed."""


class Caffe2:
    def __init__(self, python: str) -> None:
        self._python = python
        self._start()

    def _start(self) -> None:
        import doppio as dp

        threads = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(dp.num_threads()))
        self._process = subprocess.Popen(
            [self._python, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | threads
        )

    def __enter__(self) -> Caffe2:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def _ask(self, *request: object) -> Any:
        requests = cast(IO[bytes], self._process.stdin)
        pickle.dump(request, requests, protocol=4)
        requests.flush()
        try:
            reply = pickle.load(cast(IO[bytes], self._process.stdout))
        except EOFError:
            self._start()
            reply = RuntimeError("it crashed")
        if isinstance(reply, RuntimeError):
            raise Refused(reply)
        return reply

    def net(self, init: bytes, net: bytes, blobs: dict[str, Any], iterations: int = 1) -> Callable[[], object]:
        # As plain data, because pickled arrays do not load in an older NumPy.
        self._ask(
            "load", init, net, {name: (array.tobytes(), array.dtype.name, array.shape) for name, array in blobs.items()}
        )
        return lambda: self._ask("run", iterations)

    def side_by_side(self, net: bytes, blobs: dict[str, Any], runs: int) -> dict[str, Callable[[], object]]:
        """So many runs of a net from `serialize`, in doppio's workspace and in Caffe2's."""
        from doppio.caffe2 import workspace

        workspace.ResetWorkspace()
        for name, array in blobs.items():
            workspace.FeedBlob(name, array)
        workspace.CreateNet(net)
        return {"doppio": lambda: workspace.RunNet("peer", runs), "Caffe2": self.net(b"", net, blobs, runs)}

    def median_time(self, net: bytes, blobs: dict[str, Any], init: bytes = b"", seconds: float = 0.03) -> float:
        self.net(init, net, blobs)
        return cast(float, self._ask("time", seconds))

    def sizes(self, names: list[str]) -> list[int]:
        return cast(list[int], self._ask("sizes", names))

    def serialize(self, operators: list[tuple[str, list[str], list[str], dict[str, Any]]]) -> bytes:
        return cast(bytes, self._ask("serialize", operators))

    def operator(self, case: Case) -> Callable[[], object]:
        blobs = {f"in{i}": array for i, array in enumerate(case.inputs)}
        outputs = [f"out{i}" for i in range(case.outputs)] if case.operator != "NanCheck" else ["in0"]
        return self.net(b"", self.serialize([(case.operator, list(blobs), outputs, case.attributes)]), blobs)


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    import numpy as np
    from caffe2.proto import caffe2_pb2
    from caffe2.python import core, workspace

    def load(init: bytes, serialized: bytes, blobs: dict[str, Any]) -> None:
        workspace.ResetWorkspace()
        workspace.RunNetOnce(init)
        for name, (data, dtype, shape) in blobs.items():
            workspace.FeedBlob(name, np.frombuffer(data, dtype).reshape(shape))
        net = caffe2_pb2.NetDef.FromString(serialized)
        net.name = "peer"
        workspace.CreateNet(net)

    def serialize(operators: list[Any]) -> Any:
        built = [
            core.CreateOperator(kind, inputs, outputs, **arguments) for kind, inputs, outputs, arguments in operators
        ]
        return caffe2_pb2.NetDef(name="peer", op=built).SerializeToString()

    actions: dict[str, Callable[..., object]] = {
        "load": load,
        "serialize": serialize,
        "sizes": lambda names: [np.size(workspace.FetchBlob(name)) for name in names],
        "run": lambda count: workspace.RunNet("peer", count),
        "time": lambda seconds: median_time(lambda: workspace.RunNet("peer"), seconds),
    }
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        action, *arguments = pickle.load(sys.stdin.buffer)
        try:
            reply = actions[action](*arguments)
        except RuntimeError as error:
            reply = RuntimeError(str(error))
        pickle.dump(reply, replies, protocol=4)
        replies.flush()


if __name__ == "__main__":
    serve()
