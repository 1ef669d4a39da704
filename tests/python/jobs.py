"""Runs a function of a test module in several processes, under mpirun."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RANK = int(os.getenv("OMPI_COMM_WORLD_RANK", "0"))
# Any user, any number of cores, and no network but the loopback.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "btl", "self,vader", "--mca", "btl_vader_single_copy_mechanism", "none"]
MPIRUN += ["--mca", "oob_tcp_if_include", "lo", "--mca", "odls_base_sigkill_timeout", "0"]

needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI's mpirun")


def mpirun(*arguments, ranks=2):
    """Runs Python in each rank. mpirun's own limit ends a job that hangs, with the status 110."""
    folders = [str(Path(__file__).parent), *os.getenv("PYTHONPATH", "").split(os.pathsep)]
    result = subprocess.run(
        [*MPIRUN, "--timeout", "120", "-n", str(ranks), sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, folders)), "OMP_NUM_THREADS": "1"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode != 110, f"the job hung\n{result.stderr}"
    return result


def launch(function, *arguments, ranks=2):
    module = function.__module__
    return mpirun("-c", f"import {module}; {module}.{function.__name__}(*{arguments!r})", ranks=ranks)


def run_on_ranks(function, *arguments, ranks=2):
    result = launch(function, *arguments, ranks=ranks)
    assert result.returncode == 0, result.stderr
