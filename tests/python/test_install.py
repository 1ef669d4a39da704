"""What the package loads, and when. tools/check-install tests an installed tree."""

import subprocess
import sys

import doppio as dp
from support import PROGRAM, run_python


def test_import_loads_no_heavy_library():
    script = """
        import re, sys, doppio
        libraries = re.findall("libcud|libcublas|libav|libopencv|libmpi", open("/proc/self/maps").read())
        print("numpy" in sys.modules, libraries)
    """
    assert run_python(script) == "False []\n"


def test_every_public_name_is_found():
    assert all(getattr(dp, name) for name in dir(dp))
    assert not hasattr(dp, "nonesuch")


def test_the_package_runs_the_command():
    assert subprocess.check_output([sys.executable, "-m", "doppio", "--version"], text=True) == f"{dp.__version__}\n"


def test_a_missing_module_says_what_to_install(tmp_path):
    # Modules are sought beside this library.
    library = tmp_path / "libdoppio_tensor.so"
    library.symlink_to(PROGRAM.parents[1] / "lib" / library.name)
    script = f"""
        import ctypes
        ctypes.CDLL({str(library)!r})
        import doppio as dp
        try:
            next(iter(dp.video.clips({__file__!r})))
        except dp.Error as error:
            print(error)
    """
    assert "install libavformat-dev" in run_python(script)
