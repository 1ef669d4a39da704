"""Ending a process that is stuck."""

import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_GRACE_SECONDS = 10


@contextmanager
def CompleteInTimeOrDie(timeout_secs: float) -> Iterator[None]:
    """If the block takes longer, prints all stacks and interrupts the process, which is aborted if it does not end."""
    timer = _start_timer(timeout_secs)
    try:
        yield
    finally:
        timer.cancel()


def EuthanizeIfNecessary(timeout_secs: float = 120) -> None:
    """The same for the rest of the program."""
    _start_timer(timeout_secs)


def _start_timer(seconds: float) -> threading.Timer:
    timer = threading.Timer(seconds, _end_process, [seconds])
    timer.daemon = True
    timer.start()
    return timer


def _end_process(seconds: float) -> None:
    print(f"process {os.getpid()} did not finish a call within {seconds} s", file=sys.stderr, flush=True)
    faulthandler.dump_traceback(file=2)
    os.kill(os.getpid(), signal.SIGINT)
    threading.Event().wait(_GRACE_SECONDS)
    os.abort()
