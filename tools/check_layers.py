"""Checks that each layer of src/doppio includes only those before it, and that libraries stay in their layers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "src" / "doppio"
LAYERS = ["base", "device", "kernels", "tensor", "dnn", "op", "formats", "input", "video", "cluster", "ops"]
LAYERS += ["graph", "exec"]
FRONT_ENDS = ["python", "cli"]
LIBRARY_HOMES = {
    r"google/protobuf/|.*\.pb\.h": "formats/",
    r"oneapi/": "dnn/cpu/",
    r"hwy/(?!contrib/sort/)": "(dnn|ops/segments)/cpu/",
    r"hwy/contrib/sort/": "kernels/cpu/ranking.cc",
    r"regex$": "formats/regex.h",
    r"cudnn|cublas": "dnn/cuda/",
    r"cub/": "kernels/cuda/cub.cu",
    r"lmdb|leveldb/": "formats/db/",
    r"libav|libsw": "video/ffmpeg/",
    r"opencv": "video/opencv/",
    r"mpi\.h": "cluster/mpi/",
    r"nanobind/": "python/",
}


def allowed_folders(folder: str) -> list[str]:
    if folder in LAYERS:
        return LAYERS[: LAYERS.index(folder) + 1]
    return [*LAYERS, folder, "doppio.h"] if folder in [*FRONT_ENDS, "doppio.h"] else []


def violations(name: str, source: str) -> Iterator[str]:
    for header in re.findall(r'^#include ["<](.+)[">]', source, re.MULTILINE):
        if header.startswith("doppio/") and header.split("/")[1] not in allowed_folders(name.split("/")[0]):
            yield f"{name} includes {header}, which is in a later layer"
        for pattern, home in LIBRARY_HOMES.items():
            if re.match(pattern, header) and not re.match(home, name):
                yield f"{name} includes {header}, which belongs in {home}"


def main() -> int:
    files = [path for path in sorted(SOURCES.rglob("*")) if path.is_file()]
    found = [line for path in files for line in violations(str(path.relative_to(SOURCES)), path.read_text())]
    print("\n".join(found) or f"{len(files)} files keep to their layers")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
