"""Runs clang-tidy on each C++ file of the build whose inputs have changed since it last passed."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build" / "out"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "doppio", "tidy")


def fingerprint(command: list[str]) -> str:
    """Covers the checks, the tools' versions, and the project's files that the compiler reads."""
    output = command.index("-o")
    rule = subprocess.check_output([*command[:output], *command[output + 2 :], "-MM"], cwd=BUILD, text=True)
    sources = [Path(BUILD, name) for name in shlex.split(rule.replace("\\\n", " "))[1:]]
    digest = hashlib.sha256()
    for path in [ROOT / ".clang-tidy", ROOT / "requirements-build.txt", ROOT / "requirements-dev.txt", *sources]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def check(entry: dict[str, str]) -> bool:
    compiler = shlex.split(entry["command"])
    mark = PASSED / fingerprint(compiler)
    if mark.exists():
        return True
    # clang must read the build's own C++ library. It has no omp.h here, and cannot parse one attribute of GCC's.
    gcc = Path(subprocess.check_output([compiler[0], "-print-libgcc-file-name"], text=True).strip()).parent
    flags = [f"--gcc-install-dir={gcc}", f"-idirafter{gcc}/include", "-D__malloc__(...)=", "-w"]
    command = ["clang-tidy", "--quiet", "-p", str(BUILD), *(f"--extra-arg={flag}" for flag in flags), entry["file"]]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        mark.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    ours = [
        entry
        for entry in entries
        if entry["file"].endswith(".cc") and ROOT / "build" not in Path(entry["file"]).parents
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(check, ours))
    print(f"clang-tidy: {passed} of {len(ours)} files pass")
    return 0 if passed == len(ours) else 1


if __name__ == "__main__":
    sys.exit(main())
