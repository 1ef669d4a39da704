"""Runs a Caffe2 program on doppio."""

import argparse
import runpy
import sys
from pathlib import Path

from doppio.caffe2 import install, workspace
from doppio.caffe2._old_names import restore_old_names


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m doppio.caffe2", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module's name")
    parser.add_argument("--precision", choices=["fp32", "tf32"], default="fp32", help="of products on a GPU")
    parser.add_argument("--sources", metavar="FOLDER", help="a caffe2 folder, for the modules that doppio lacks")
    parser.add_argument("program", nargs=argparse.PARSER, help="a script, and its arguments")
    options = parser.parse_args()
    program = options.program[0]
    if not options.is_module and not Path(program).exists():
        parser.error(f"{program} does not exist")

    install(options.sources)
    workspace.SetPrecision(options.precision)
    restore_old_names()
    sys.argv = options.program
    if options.is_module:
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        if not sys.flags.safe_path:
            sys.path[0] = str(Path(program).resolve().parent)
        runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
