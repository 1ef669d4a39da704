"""Runs a net in real Caffe2, which needs its own interpreter: once for each batch size read from standard input."""

import os
import sys
from pathlib import Path


def main() -> None:
    folder, input_name, threads = sys.argv[1:]
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = threads

    import numpy as np
    from caffe2.proto import caffe2_pb2
    from caffe2.python import workspace

    net = caffe2_pb2.NetDef.FromString(Path(folder, "predict_net.pb").read_bytes())
    net.name = "peer"
    workspace.RunNetOnce(Path(folder, "init_net.pb").read_bytes())
    batch = None
    for line in sys.stdin:
        if int(line) != batch:
            batch = int(line)
            workspace.FeedBlob(input_name, np.random.default_rng().random((batch, 3, 224, 224), dtype=np.float32))
            workspace.CreateNet(net, overwrite=True)
        workspace.RunNet(net.name)
        print("done", flush=True)


if __name__ == "__main__":
    main()
