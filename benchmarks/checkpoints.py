"""Save and Load of 1 GB in a minidb, beside Caffe2. The file is read from the page cache."""

import argparse
import os
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from caffe2_peer import Caffe2
from doppio.caffe2 import workspace
from timing import Work, race, report

BYTES, BLOBS = 10**9, 25


def durably(save: Work, path: Path) -> None:
    save()
    with path.open() as file:
        os.fsync(file.fileno())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--caffe2", metavar="PYTHON", required=True, help="an interpreter with Caffe2")
    parser.add_argument("--folder", help="where to write; by default the temporary folder")
    options = parser.parse_args()
    blobs = {f"w{i}": np.random.default_rng().random(BYTES // BLOBS // 4, np.float32) for i in range(BLOBS)}
    for name, array in blobs.items():
        workspace.FeedBlob(name, array)
    with Caffe2(options.caffe2) as caffe2, tempfile.TemporaryDirectory(dir=options.folder) as folder:

        def net(kind: str, file: str) -> bytes:
            ports = (list(blobs), []) if kind == "Save" else ([], list(blobs))
            return caffe2.serialize(
                [(kind, *ports, {"db": f"{folder}/{file}", "db_type": "minidb", "absolute_path": 1})]
            )

        ours, theirs = partial(workspace.RunNetOnce, net("Save", "ours")), caffe2.net(b"", net("Save", "theirs"), blobs)
        report("Save; only doppio's is on the disk", race({"doppio": ours, "Caffe2": theirs}, 4), BYTES)
        flushed = partial(durably, theirs, Path(folder, "theirs"))
        report("Save, to the disk", race({"doppio": ours, "Caffe2": flushed}, 4), BYTES)
        ours, theirs = partial(workspace.RunNetOnce, net("Load", "theirs")), caffe2.net(b"", net("Load", "ours"), {})
        report("Load of the other's file", race({"doppio": ours, "Caffe2": theirs}, 4), BYTES)


if __name__ == "__main__":
    main()
