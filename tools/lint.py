"""Runs every linter. With --fix, the formatters and ruff change the files."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def main() -> int:
    fix = sys.argv[1:] == ["--fix"]
    patterns = [
        f"{folder}/**/*.{suffix}" for folder in ("src", "tests", "examples") for suffix in ("h", "cc", "cu", "cuh")
    ]
    cpp_files = [str(path) for pattern in patterns for path in ROOT.glob(pattern)]
    commands = [
        ["clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"]), *cpp_files],
        ["ruff", "format", *([] if fix else ["--check"])],
        ["ruff", "check", *(["--fix"] if fix else [])],
        ["mypy"],
        [sys.executable, "tools/check_layers.py"],
        [sys.executable, "tools/tidy.py"],
    ]
    return max(subprocess.run(command, cwd=ROOT, check=False).returncode != 0 for command in commands)


if __name__ == "__main__":
    sys.exit(main())
