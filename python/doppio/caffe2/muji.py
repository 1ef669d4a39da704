"""Device options, and a sum over GPUs, for programs that build their replicas themselves."""

from collections.abc import Sequence
from typing import Any

from doppio._core import Error
from doppio.caffe2 import caffe2_pb2, core


def OnGPU(gpu_id: int) -> Any:
    return core.DeviceOption(caffe2_pb2.CUDA, gpu_id)


def OnCPU() -> Any:
    return core.DeviceOption(caffe2_pb2.CPU)


def Allreduce(
    net: core.Net, blobs: Sequence[Any], reduced_affix: str = "_reduced", gpu_indices: Sequence[int] | None = None
) -> list[core.BlobReference]:
    """Gives each blob's GPU the sum of them all, under the blob's name with the affix."""
    gpus = range(len(blobs)) if gpu_indices is None else gpu_indices
    if not blobs or len(gpus) != len(blobs):
        raise Error(f"Allreduce needs one or more blobs and a GPU for each, got {len(blobs)} and {len(gpus)}")
    sums = net.NCCLAllreduce(list(blobs), [blob + reduced_affix for blob in blobs], device_option=OnGPU(gpus[0]))
    return list(sums) if len(blobs) > 1 else [sums]


# Caffe2 has one for each topology. The copy engine needs none.
Allreduce2 = Allreduce4 = Allreduce4Group2 = Allreduce8 = AllreduceFallback = Allreduce
