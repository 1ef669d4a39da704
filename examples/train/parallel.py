"""Trains the net of train.py in several processes, to an accuracy of at least 95%.

    ./dev build && mpirun -n 2 ./dev python examples/train/parallel.py FOLDER [--steps 300] [--gpu]

Each rank reads its own shard of the pictures, and their batches together are those of train.py. If a rank dies, the job
ends with an error, and the same command goes on from the last checkpoint.
"""

from pathlib import Path
from typing import Any

import train

from doppio.caffe2 import data_parallel_model, workspace
from doppio.caffe2.model_helper import ModelHelper

JOB = data_parallel_model.mpi_rendezvous()
RANK, RANKS = JOB["shard_id"], JOB["num_shards"]


def main(folder: Path, steps: int, gpu: bool) -> None:
    def add_forward(model: ModelHelper, loss_scale: float) -> list[Any]:
        loss = train.add_loss(model, reader, train.BATCH // RANKS)
        return [model.Scale(loss, "scaled_loss", scale=loss_scale)]

    model = ModelHelper("train")
    model.param_init_net.Proto().device_option.random_seed = 1
    reader = model.CreateDB("reader", db=str(folder / "pictures.minidb"), db_type="minidb")
    device = RANK % max(workspace.NumCudaDevices(), 1) if gpu else 0
    data_parallel_model.Parallelize(
        model,
        lambda model: None,
        add_forward,
        optimizer_builder_fun=train.add_optimizer,
        devices=[device],
        cpu_device=not gpu,
        rendezvous=JOB,
    )
    if RANK == 0:
        train.prepare(folder)
    data_parallel_model.Synchronize(model)

    # Each rank saves its reader's place. If one died before it had saved, the rest comes from rank 0 all the same.
    state = [*sorted(data_parallel_model.GetCheckpointParams(model), key=str), reader]
    checkpoint = folder / f"checkpoint_{RANK}_of_{RANKS}.minidb"
    workspace.RunNetOnce(model.param_init_net)
    train.resume(state, checkpoint)
    data_parallel_model.FinalizeAfterCheckpoint(model)
    train.run_steps(model, f"{'gpu' if gpu else 'cpu'}_{device}/loss", steps, state, checkpoint)

    if RANK == 0:
        for param in model.params:
            workspace.FeedBlob(data_parallel_model.stripBlobName(param), workspace.FetchBlob(param))
        train.deliver(folder)


if __name__ == "__main__":
    main(**vars(train.parse_arguments(__doc__)))
