"""Permutes and conversions within one device, beside PyTorch and NumPy."""

import argparse
from typing import Any

import numpy as np
import torch

import doppio as dp
from timing import Work, geometric_mean, race, report

# The first size is scaled so that every case has about the same bytes.
PERMUTES = [
    ((8192, 8192), (1, 0)),
    ((8191, 8193), (1, 0)),
    ((64, 1024, 1024), (0, 2, 1)),
    ((400, 400, 400), (2, 1, 0)),
    ((448, 224, 224, 3), (0, 3, 1, 2)),
    ((448, 3, 224, 224), (0, 2, 3, 1)),
    ((80, 256, 56, 56), (0, 2, 3, 1)),
    ((64, 1024, 16, 64), (0, 2, 1, 3)),
    ((32, 48, 28, 28, 56), (4, 0, 3, 2, 1)),
    ((32, 16, 16, 24, 20, 16), (5, 3, 1, 4, 0, 2)),
]
CONVERSIONS = [
    ("float32", "float16"),
    ("float16", "float32"),
    ("float32", "bfloat16"),
    ("float64", "float32"),
    ("uint8", "float32"),
    ("float32", "int32"),
    ("int64", "int32"),
]
WIDTHS = {"uint8": 1, "float16": 2, "float32": 4}
GPU_REPEATS = 10


def random_tensor(shape: tuple[int, ...], dtype: str, device: str) -> Any:
    return (torch.rand(shape, device=device) * 100).to(getattr(torch, dtype))


def on_gpu(work: Work) -> Work:
    def repeated() -> None:
        for _ in range(GPU_REPEATS):
            work()
        torch.cuda.synchronize()

    return repeated


def gpu_permute(shape: tuple[int, ...], axes: tuple[int, ...], dtype: str, compiled: bool) -> dict[str, float]:
    source = random_tensor((shape[0] * 4 // WIDTHS[dtype], *shape[1:]), dtype, "cuda")
    view, plain = source.permute(axes), torch.empty_like(source)
    ours = dp.asarray(source).clone().permute(axes)
    if not torch.equal(torch.from_dlpack(ours.contiguous()), view):
        raise AssertionError("wrong result")
    contestants: dict[str, Work] = {
        "doppio": ours.contiguous,
        "eager": view.contiguous,
        "copy": lambda: plain.copy_(source),
    }
    if compiled:
        torch.compiler.reset()
        function = torch.compile(lambda x: x.permute(axes).contiguous(), dynamic=False)
        contestants["compile"] = lambda: function(source)
    times = race({name: on_gpu(work) for name, work in contestants.items()}, seconds=0.02)
    ratios = {name: time / times["doppio"] for name, time in times.items() if name != "doppio"}
    rate = 2 * source.nbytes * GPU_REPEATS / times["doppio"] / 1e12
    columns = "  ".join(f"{name} {ratio:.2f}x" for name, ratio in ratios.items())
    print(f"{dtype:<8}{tuple(source.shape)!s:<27}{axes!s:<19}{rate:.2f} TB/s  {columns}", flush=True)
    return ratios


def cpu_copy(label: str, source: Any, dtype: str) -> float:
    target = torch.empty(source.shape, dtype=getattr(torch, dtype))
    ours_target, ours_source = dp.asarray(target), dp.asarray(source)
    contestants: dict[str, Work] = {
        "doppio": lambda: dp.copy(ours_target, ours_source),
        "torch": lambda: target.copy_(source),
    }
    if dtype != "bfloat16":
        numpy_target, numpy_source = target.numpy(), source.numpy()
        contestants["numpy"] = lambda: np.copyto(numpy_target, numpy_source, casting="unsafe")
    return report(label, race(contestants, seconds=0.05), source.nbytes + target.nbytes)


def cpu_cases(shrink: int) -> list[float]:
    ratios = []
    for dtype in WIDTHS:
        for shape, axes in PERMUTES:
            sizes = (max(shape[0] // shrink, 2), *shape[1:])
            ratios.append(
                cpu_copy(
                    f"{dtype} {sizes} {axes}".replace(", ", ","),
                    random_tensor(sizes, dtype, "cpu").permute(axes),
                    dtype,
                )
            )
    for source, target in CONVERSIONS:
        count = (1 << 26) // shrink
        ratios.append(cpu_copy(f"{count} {source} to {target}", random_tensor((count,), source, "cpu"), target))
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which is slow to start")
    options = parser.parse_args()
    if options.device == "cpu":
        torch.set_num_threads(dp.num_threads())
        print(f"{dp.num_threads()} threads")
        ratios = cpu_cases(shrink=4) + cpu_cases(shrink=128)
        print(f"geometric mean {geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")
        return
    rows = [gpu_permute(shape, axes, dtype, not options.no_compile) for dtype in WIDTHS for shape, axes in PERMUTES]
    for name in rows[0]:
        ratios = [row[name] for row in rows]
        print(f"against {name}: geometric mean {geometric_mean(ratios):.2f}x, worst {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
