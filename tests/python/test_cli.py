"""The doppio command."""

import json
import os
import subprocess

import numpy as np
import pytest

from support import PROGRAM, assert_close, net, op, save_nets
from test_model import IMAGE, INIT, PREDICT, expected


@pytest.fixture
def doppio(tmp_path):
    save_nets(tmp_path, PREDICT, INIT)
    np.save(tmp_path / "a=b c.npy", IMAGE.astype(np.float64))
    np.savez(tmp_path / "inputs.npz", data=IMAGE)
    (tmp_path / "empty.pb").touch()

    def run(*arguments):
        return subprocess.run([PROGRAM, *arguments], cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


RUN = ["run", "predict_net.pb", "--init", "init_net.pb"]


@pytest.mark.parametrize("given", ["data=a=b c.npy", "a=b c.npy", "inputs.npz"])
def test_run(doppio, tmp_path, given, device):
    result = doppio(*RUN, "--input", given, "--output", "out.npz", "--device", device)
    assert result.stdout.startswith("prob float32[2, 5]: "), result.stderr
    with np.load(tmp_path / "out.npz") as saved:
        assert_close(saved["prob"], expected(IMAGE))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (RUN, "predict_net.pb: missing input: data"),
        ([*RUN, "--input", "data=inputs.npz"], "inputs.npz: it is not a .npy file"),
        ([*RUN, "--input", "absent.npz"], "absent.npz: cannot open it"),
        ([*RUN, "--input", "inputs.npz", "--input", "inputs.npz"], "given twice"),
        ([*RUN, "--input", "inputs.npz", "--output", "no/such/out.npz"], "out.npz: cannot write it"),
        ([*RUN, "--device", "gpu"], 'unknown device "gpu"'),
        (["run", "inputs.npz"], "inputs.npz: it is truncated, or not a serialized Caffe2 net"),
        ([*RUN, "--precision", "fp16"], "fp16"),
        ([*RUN, "--device", "cuda", "--precision", "fp16", "--no-optimize"], "fp16"),
        (["run", "predict_net.pb", "--init", "empty.pb"], "empty.pb: it holds no net"),
        (["ops", "Foo"], "operator Foo is not supported"),
    ],
)
def test_errors_go_to_stderr_with_a_failing_status(doppio, arguments, message):
    result = doppio(*arguments)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_inspect(doppio):
    result = doppio("inspect", "predict_net.pb", "--init", "init_net.pb", "--device", "cuda")
    assert result.returncode == 0
    assert "inputs:  data\noutputs: prob\nweights: 4\n" in result.stdout
    assert ["Conv", "1", "cuda:0", "use_cudnn"] in [line.split() for line in result.stdout.splitlines()]


def test_inspect_lists_every_problem_at_once(doppio, tmp_path):
    (tmp_path / "bad.pb").write_bytes(net(op("Foo", "x", "a"), op("LRN", "a", "b"), op("Bar", "b", "c")))
    result = doppio("inspect", "bad.pb")
    assert result.returncode == 1
    assert 'operator 1 (LRN -> "b"): attribute "size" is required' in result.stdout
    assert "unsupported operators: Bar, Foo" in result.stdout


def test_inspect_draws_the_graph_with_names_as_text(doppio, tmp_path):
    (tmp_path / "odd.pb").write_bytes(net(op("Relu", "x", 'a"\\n'), op("Tanh", 'a"\\n', "y")))
    drawn = doppio("inspect", "odd.pb", "--dot").stdout
    assert drawn.startswith("digraph ")
    assert r'operator0 -> operator1 [label="a\"\\n"];' in drawn


@pytest.mark.parametrize("given", [["--input", "inputs.npz"], ["--shape", ",".join(map(str, IMAGE.shape))]])
def test_bench(doppio, tmp_path, given, device):
    result = doppio("bench", *RUN[1:], *given, "--device", device, "--seconds", "0.01", "--trace", "trace.json")
    assert "FusedConv x 1" in result.stdout, result.stderr
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {event["name"]: event.get("dur") for event in events}["0 FusedConv"] > 0


@pytest.mark.usefixtures("doppio")
def test_progress_on_a_terminal_is_erased_before_the_results(tmp_path):
    screen, terminal = os.openpty()
    command = [PROGRAM, "bench", *RUN[1:], "--input", "inputs.npz", "--seconds", "0.6"]
    subprocess.run(command, cwd=tmp_path, stdout=terminal, stderr=terminal, check=True)
    os.write(terminal, b"the end")
    shown = b""
    while not shown.endswith(b"the end"):
        shown += os.read(screen, 4096)
    os.close(terminal)
    os.close(screen)
    assert b"doppio: timing: " in shown
    assert b" of 10\r\x1b[Krun " in shown


def test_ops_and_devices(doppio):
    assert "cpu, cuda Conv(X, filter, [bias]) -> Y\n" in doppio("ops").stdout
    assert "- group (int; default 1): " in doppio("ops", "Conv").stdout
    listing = doppio("devices").stdout
    assert listing.startswith("cpu: ")
    assert "\ncuda:0: " in listing
