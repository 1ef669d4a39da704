"""Moving the next batches while the consumer works on this one."""

import contextlib
import os
import queue
import sys
import threading
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from doppio import _core
from doppio._nest import arrays_in, move

_JOIN_SECONDS = 1.0


def _torch_tensors(nest: object) -> list[Any]:
    torch = sys.modules.get("torch")
    return [array for array in arrays_in(nest) if isinstance(array, torch.Tensor)] if torch else []


@dataclass
class _Arrival:
    batch: Any = None
    torch_event: Any = None
    error: BaseException | None = None

    def deliver(self) -> Any:
        """doppio's tensors order their own use. torch's must be told about the side stream."""
        if self.error:
            raise self.error
        if self.torch_event is not None:
            consumer = sys.modules["torch"].cuda.current_stream(self.torch_event.device)
            consumer.wait_event(self.torch_event)
            for tensor in _torch_tensors(self.batch):
                tensor.record_stream(consumer)
        return self.batch


class _Worker(threading.Thread):
    def __init__(self, batches: Iterator[Any], device: str, dtype: object, depth: int) -> None:
        super().__init__(name="doppio-prefetch", daemon=True)
        self.arrivals: queue.SimpleQueue[_Arrival | None] = queue.SimpleQueue()
        self.room = threading.Semaphore(depth)
        self._batches = batches
        self._device = device
        self._dtype = dtype
        self._stream = _core.Stream(device)
        self._torch_stream: Any = None
        self._moving = threading.Lock()
        self._stopped = False

    def run(self) -> None:
        try:
            self.room.acquire()
            for batch in self._batches:
                with self._moving:
                    if self._stopped:
                        return
                    self.arrivals.put(self._move(batch))
                del batch
                self.room.acquire()
                if self._stopped:
                    return
            self.arrivals.put(None)
        except BaseException as error:
            self.arrivals.put(_Arrival(error=error))

    def stop(self) -> None:
        with self._moving:
            self._stopped = True
        self.room.release()

    def _move(self, batch: Any) -> _Arrival:
        tensors = _torch_tensors(batch) if self._device != "cpu" else []
        with contextlib.ExitStack() as scopes:
            scopes.enter_context(self._stream)
            if tensors:
                cuda = sys.modules["torch"].cuda
                self._torch_stream = self._torch_stream or cuda.Stream(self._device)
                if any(tensor.is_cuda for tensor in tensors):
                    self._torch_stream.wait_stream(cuda.current_stream(self._device))
                scopes.enter_context(cuda.stream(self._torch_stream))
            # Always a copy, because the iterable may fill the same arrays again while the consumer still has these.
            moved = move(batch, self._device, self._dtype, non_blocking=False, always_copy=True)
        if any(tensor.is_cuda for tensor in tensors):
            self._torch_stream.synchronize()
        return _Arrival(moved, self._torch_stream.record_event() if tensors else None)


def _consume(worker: _Worker) -> Generator[Any, None, None]:
    process = os.getpid()
    worker.start()
    try:
        while (arrival := worker.arrivals.get()) is not None:
            worker.room.release()
            yield arrival.deliver()
            if os.getpid() != process:
                raise _core.Error("a prefetch cannot go on in a forked process, which lacks its thread")
    finally:
        if worker.is_alive() and worker is not threading.current_thread():
            worker.stop()
            worker.join(_JOIN_SECONDS)  # an iterable that blocks must not hold up a `break`


def prefetch(
    iterable: Iterable[Any], device: object, dtype: object = None, depth: int = 2
) -> Generator[Any, None, None]:
    """Yields `to(batch, device, dtype)` for each batch, while a thread moves up to `depth` more on its own stream.

    An error of the iterable is raised after the batches that came before it. Leaving the loop stops the thread.
    """
    if depth < 1:
        raise _core.Error(f"depth must be at least 1, got {depth}")
    return _consume(_Worker(iter(iterable), _core.device_name(device), dtype, depth))
