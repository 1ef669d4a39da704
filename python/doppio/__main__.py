"""The `doppio` command, a program that the package holds."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    # Python ignores this signal, which the program would inherit, and then fail loudly in a pipe to `head`.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).parent / "bin" / "doppio", ["doppio", *sys.argv[1:]])


if __name__ == "__main__":
    main()
