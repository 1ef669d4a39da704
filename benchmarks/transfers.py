"""Host-device transfers beside PyTorch and CuPy: wall time from Python, to completion."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import cupy
import numpy as np
import safetensors.torch
import torch

import doppio as dp
from timing import Work, completed, race, report

KIB, MIB = 1 << 10, 1 << 20
RNG = np.random.default_rng()

# Every library uses the default stream here, so one call waits for them all, at one price.
finish = cupy.cuda.Stream.null.synchronize


def random_array(shape: Any, dtype: Any = np.float32) -> Any:
    if np.dtype(dtype).kind == "u":
        return RNG.integers(0, 256, shape, dtype=dtype)
    return RNG.random(shape, dtype=np.float32).astype(dtype, copy=False)


def compare(label: str, payload_bytes: int, **contestants: Work) -> None:
    report(label, race(completed(contestants, finish)), payload_bytes)


def size_name(size: int) -> str:
    return f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB"


def pageable(size: int) -> None:
    host = random_array(size // 4)
    host_torch = torch.from_numpy(host)
    ours, theirs, cupys = dp.to(host, "cuda"), host_torch.cuda(), cupy.asarray(host)
    name = size_name(size)
    compare(
        f"{name} up",
        size,
        doppio=lambda: dp.to(host, "cuda"),
        torch=lambda: host_torch.to("cuda", non_blocking=True),
        cupy=lambda: cupy.asarray(host),
    )
    compare(
        f"{name} up, into an array",
        size,
        doppio=lambda: dp.copy(ours, host),
        torch=lambda: theirs.copy_(host_torch, non_blocking=True),
        cupy=lambda: cupys.set(host),
    )
    compare(f"{name} down", size, doppio=ours.numpy, torch=theirs.cpu, cupy=cupys.get)
    compare(
        f"{name} down, into an array",
        size,
        doppio=lambda: dp.copy(host, ours),
        torch=lambda: host_torch.copy_(theirs),
        cupy=lambda: cupys.get(out=host),
    )


def torch_tensors(size: int) -> None:
    host = torch.from_numpy(random_array(size // 4))
    gpu = host.cuda()
    label = f"{size_name(size)} torch tensor"
    compare(f"{label} up", size, doppio=lambda: dp.to(host, "cuda"), torch=lambda: host.to("cuda", non_blocking=True))
    compare(f"{label} down", size, doppio=lambda: dp.to(gpu, "cpu"), torch=gpu.cpu)


def pinned(size: int) -> None:
    host, gpu = dp.full(size, 1, "uint8", pinned=True), dp.empty(size, "uint8", "cuda")
    host_torch = torch.ones(size, dtype=torch.uint8).pin_memory()
    gpu_torch = host_torch.cuda()
    compare(
        f"{size_name(size)} pinned up",
        size,
        doppio=lambda: dp.copy(gpu, host, non_blocking=True),
        torch=lambda: gpu_torch.copy_(host_torch, non_blocking=True),
    )
    compare(
        f"{size_name(size)} pinned down",
        size,
        doppio=lambda: dp.copy(host, gpu, non_blocking=True),
        torch=lambda: host_torch.copy_(gpu_torch, non_blocking=True),
    )


def conversions() -> None:
    wide = random_array(32 * MIB, np.float64)
    wide_torch = torch.from_numpy(wide)
    compare(
        "32M float64 up as float32",
        wide.nbytes,
        doppio=lambda: dp.to(wide, "cuda", "float32"),
        torch=lambda: wide_torch.to("cuda", torch.float32),
        torch_on_gpu=lambda: wide_torch.cuda().float(),
        cupy=lambda: cupy.asarray(wide).astype(np.float32),
    )
    halves = torch.rand(64 * MIB, device="cuda").half()
    ours, cupys = dp.asarray(halves).clone(), cupy.from_dlpack(halves)
    compare(
        "64M float16 down as float32",
        4 * ours.size,
        doppio=lambda: ours.to("cpu", "float32"),
        torch=lambda: halves.to("cpu", torch.float32),
        torch_on_gpu=lambda: halves.float().cpu(),
        cupy=lambda: cupys.astype(np.float32).get(),
    )
    images = random_array((256, 224, 224, 3), np.uint8)
    images_torch = torch.from_numpy(images)
    compare(
        "256x224x224x3 uint8 up as NCHW float32",
        images.nbytes,
        doppio=lambda: dp.to(images.transpose(0, 3, 1, 2), "cuda", "float32"),
        torch=lambda: images_torch.cuda().permute(0, 3, 1, 2).to(torch.float32, memory_format=torch.contiguous_format),
        cupy=lambda: cupy.asarray(images).transpose(0, 3, 1, 2).astype(np.float32, order="C"),
    )


def columns(width: int, count: int) -> None:
    part = random_array((8192, width))[:, :count]
    part_torch = torch.from_numpy(part)
    compare(
        f"{count} columns of 8192x{width} up",
        part.nbytes,
        doppio=lambda: dp.to(part, "cuda"),
        torch=lambda: part_torch.to("cuda", non_blocking=True),
        cupy=lambda: cupy.asarray(part),
    )


def many_small() -> None:
    arrays = [random_array(KIB) for _ in range(1000)]
    tensors = [torch.from_numpy(array) for array in arrays]
    peers: dict[str, Work] = {
        "torch": lambda: [tensor.to("cuda", non_blocking=True) for tensor in tensors],
        "cupy": lambda: [cupy.asarray(array) for array in arrays],
    }
    compare("1000 arrays of 4 KiB up", 4000 * KIB, doppio=lambda: dp.to(arrays, "cuda"), **peers)
    compare("1000 torch tensors of 4 KiB up", 4000 * KIB, doppio=lambda: dp.to(tensors, "cuda"), **peers)


def checkpoint() -> None:
    block = random_array((4096, 4096), np.float16)
    tensors = {f"layer{i}.{name}": value for i in range(120) for name, value in (("w", block), ("b", block[0]))}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        dp.save_tensors(path, tensors)
        compare(
            "4 GB safetensors, page cache to GPU",
            path.stat().st_size,
            doppio=lambda: dp.load_tensors(path, "cuda"),
            safetensors=lambda: safetensors.torch.load_file(path, "cuda"),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-files", action="store_true", help="skip the case that writes 4 GB")
    options = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, {dp.num_threads()} threads")
    for size in (4 * KIB, 64 * KIB, 256 * KIB, MIB, 16 * MIB, 256 * MIB):
        pageable(size)
    for size in (4 * KIB, MIB, 64 * MIB):
        torch_tensors(size)
    for size in (MIB, 256 * MIB):
        pinned(size)
    conversions()
    for width in (8192, 8100):
        for count in (width // 2, 17, 3, 1):
            columns(width, count)
    many_small()
    if not options.no_files:
        checkpoint()


if __name__ == "__main__":
    main()
