"""Timing that all the benchmarks share."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping

import numpy as np

Work = Callable[[], object]


def _sample(work: Work, seconds: float) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return times


def median_time(work: Work, seconds: float = 0.03) -> float:
    return race({"work": work}, seconds, rounds=1)["work"]


def race(contestants: Mapping[str, Work], seconds: float = 0.15, rounds: int = 2, rest: float = 0) -> dict[str, float]:
    """The median wall time of each, after warming up. They take turns, so that drift meets them all.

    `rest` is a pause before each turn, in which the spinning threads of the last contestant go to sleep.
    """
    times: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, work in contestants.items():
            if sum(times[name]) > 4 * seconds:
                continue
            time.sleep(rest)
            for _ in range(2):
                if _sample(work, 0)[0] > seconds:
                    break
            times[name] += _sample(work, seconds / rounds)
    return {name: statistics.median(samples) for name, samples in times.items()}


def completed(contestants: Mapping[str, Work], finish: Work) -> dict[str, Work]:
    """Each followed by a wait for the device."""

    def then_finish(work: Work) -> Work:
        return lambda: (work(), finish())

    return {name: then_finish(work) for name, work in contestants.items()}


def relative_error(got: object, want: object) -> float:
    ours, theirs = np.ravel(np.asarray(got)), np.ravel(np.asarray(want))
    return float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def report(label: str, times: Mapping[str, float], payload_bytes: int = 0) -> float:
    """Prints a row, and returns how many times faster doppio is than the best of the others."""
    ours = times["doppio"]
    peer = min((name for name in times if name != "doppio"), key=lambda name: times[name])
    rate = f"{payload_bytes / ours / 1e9:7.1f} GB/s" if payload_bytes else ""
    ratio = times[peer] / ours
    print(f"{label:<46} {duration(ours):>10} {rate} {ratio:6.2f}x {peer} ({duration(times[peer])})", flush=True)
    return ratio


def geometric_mean(values: Iterable[float]) -> float:
    return math.exp(statistics.fmean(math.log(value) for value in values))
