"""Runs numbered cases in workers that may crash or hang, and reports those that misbehave."""

import argparse
import ctypes
import faulthandler
import math
import multiprocessing
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SECONDS_PER_CASE = 20
SPARE_MEMORY = 1 << 30
UNCLEAR = re.compile(
    r"(?<!it is a )std::(?!mutex|atomic)|vector::|basic_string|_M_|::at\b|bad_|infer gave"
    r"|cuda[A-Z]|CUDA|CUDNN|CUBLAS|illegal|misaligned"
)


def assert_clear(error):
    assert not UNCLEAR.search(str(error)), f"an unclear error: {error}"


def limit_memory(spare=SPARE_MEMORY):
    """Beyond what is mapped now, which under a sanitizer is terabytes."""
    mapped = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (mapped + spare, resource.RLIM_INFINITY))


class Progress(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in ("number", "cases", "results", "faults"))


@dataclass
class Campaign:
    check: Callable[[int], bool]
    describe: Callable[[int], object]
    prepare: Callable[[], object]
    stop: int
    step: int
    deadline: float

    def report(self, progress, problem):
        progress.faults += 1
        print(f"{progress.number}: {self.describe(progress.number)!s:.700}\n    {problem:.700}", flush=True)

    def work(self, progress):
        self.prepare()
        limit_memory()
        os.chdir(tempfile.mkdtemp(dir="."))
        while progress.number < self.stop and time.monotonic() < self.deadline:
            faulthandler.dump_traceback_later(SECONDS_PER_CASE, exit=True)
            progress.cases += 1
            try:
                progress.results += self.check(progress.number)
            except AssertionError as problem:
                self.report(progress, " ".join(str(problem).split()))
            progress.number += self.step

    def supervise(self, progress):
        """Starts a new worker after each one that dies."""
        while True:
            worker = multiprocessing.Process(target=self.work, args=(progress,))
            worker.start()
            worker.join()
            if worker.exitcode == 0:
                return
            self.report(progress, f"it ends with status {worker.exitcode}")
            progress.number += self.step


def main(description, check, describe, prepare=lambda: None):
    """`check` asserts what must hold for a case, and returns whether it had a result. `prepare` starts a worker."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("cases", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop sooner, after this time")
    options = parser.parse_args()
    multiprocessing.set_start_method("fork")
    jobs = [multiprocessing.RawValue(Progress, options.first + job) for job in range(options.jobs)]
    campaign = Campaign(
        check, describe, prepare, options.first + options.cases, options.jobs, time.monotonic() + options.seconds
    )
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        supervisors = [multiprocessing.Process(target=campaign.supervise, args=(job,)) for job in jobs]
        for supervisor in supervisors:
            supervisor.start()
        for supervisor in supervisors:
            supervisor.join()
    cases, results, faults = (sum(getattr(job, name) for job in jobs) for name in ("cases", "results", "faults"))
    print(f"{cases} cases, {results} with results, {faults} faults")
    sys.exit(faults > 0 or any(supervisor.exitcode for supervisor in supervisors))


def share_with_results(fuzzer, cases):
    """Runs a fuzzer's first cases, of which none may misbehave."""
    done = subprocess.run([sys.executable, Path(__file__).with_name(fuzzer), cases], capture_output=True, check=False)
    assert done.returncode == 0, (done.stdout + done.stderr[-10_000:]).decode(errors="replace")
    made, with_results = map(int, re.search(rb"(\d+) cases, (\d+) with results", done.stdout).groups())
    assert made == int(cases)
    return with_results / made
