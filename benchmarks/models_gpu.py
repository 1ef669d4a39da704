"""Whole models on a GPU, beside torch.compile with freezing and CUDA graphs.

Each case has a process. They all compile at once, and then have the machine one at a time, to tune and to be timed.
"""

import argparse
import gc
import itertools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import doppio as dp
from saved_net import SavedNet
from timing import geometric_mean, race, relative_error, report

Case = tuple[str, int, Path]


def compiled_port(port: Any, before_first_run: Any) -> Any:
    import torch
    from torch._inductor.compile_fx import compile_fx

    def backend(graph: Any, example: Any) -> Any:
        compiled = compile_fx(graph, example, config_patches={"triton.cudagraphs": True})
        before_first_run()
        return compiled

    return torch.compile(port, backend=backend, fullgraph=True, dynamic=False)


def compare(case: Case, wait_for_turn: Any) -> dict[str, float]:
    """Prints a row, and returns how many times faster doppio is."""
    import torch

    from torch_port import Port

    precision, batch, folder = case
    net = SavedNet(folder)
    arrays = net.inputs(batch)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision != "fp32"
    dtype = {"fp16": torch.float16, "bf16": torch.bfloat16}.get(precision, torch.float32)
    port = Port(net, arrays, dtype, channels_last=precision != "fp32").cuda()
    tensors = [torch.from_numpy(array).cuda() for array in port.inputs.values()]
    compiled = compiled_port(port, wait_for_turn)
    compiled(*tensors)
    # The port interprets a net, so it has more guards to check than a module that was written for one.
    torch.compiler.set_stance(skip_guard_eval_unsafe=True)
    # New values, so that agreement shows that both sides compute.
    for name, array in net.inputs(batch).items():
        arrays[name][...] = array

    model = net.load(device="cuda", precision=precision)
    on_device = dp.to(arrays, "cuda")

    def ours_from_host() -> Any:
        return model.run(arrays)[model.outputs[0]].numpy()

    def theirs_from_host() -> Any:
        for tensor, array in zip(tensors, port.inputs.values(), strict=True):
            tensor.copy_(torch.from_numpy(array))
        return compiled(*tensors).cpu().numpy()

    error = relative_error(ours_from_host(), theirs_from_host())
    races = {
        "on the device": race(
            {
                "doppio": lambda: (model.run(on_device), torch.cuda.synchronize()),
                "torch.compile": lambda: (compiled(*tensors), torch.cuda.synchronize()),
            }
        ),
        "NumPy to NumPy": race({"doppio": ours_from_host, "torch.compile": theirs_from_host}),
    }
    print(f"{folder.name} differs by {error:.0e}")
    return {kind: report(f"{folder.name}, {precision}, batch {batch}, {kind}", times) for kind, times in races.items()}


def in_turn(everyone: Any, machine: Any, case: Case) -> dict[str, float]:
    import torch

    try:
        with ExitStack() as turn:
            row = compare(case, lambda: (everyone.wait(), turn.enter_context(machine)))
            torch.compiler.reset()
            gc.collect()
            torch.cuda.empty_cache()
            dp.empty_cache()
    except BaseException:
        everyone.abort()
        raise
    everyone.wait()  # a process that ends keeps a core busy
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with predict_net.pb, init_net.pb and inputs.npz")
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--precisions", nargs="+", default=["fp32", "tf32", "fp16"])
    options = parser.parse_args()
    os.environ.update(TORCHINDUCTOR_FREEZING="1", TORCHINDUCTOR_COMPILE_THREADS="1")
    cases: list[Case] = list(itertools.product(options.precisions, options.batches, options.folders))
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(cases), context) as pool:
        rows = list(pool.map(partial(in_turn, manager.Barrier(len(cases)), manager.Lock()), cases))
    for kind in rows[0]:
        for precision, batch in itertools.product(options.precisions, options.batches):
            ratios = [row[kind] for case, row in zip(cases, rows, strict=True) if case[:2] == (precision, batch)]
            print(f"{kind}, {precision}, batch {batch}: {geometric_mean(ratios):.2f}x, and at least {min(ratios):.2f}x")


if __name__ == "__main__":
    main()
