"""The small modules around a training program."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from caffe2_models import fresh_workspace, names, normal, on, start  # noqa: F401
from doppio.caffe2 import brew, core, experiment_util, memonger, net_drawer, workspace
from doppio.caffe2.gradient_checker import GradientChecker
from doppio.caffe2.model_helper import ModelHelper
from support import assert_close

pytestmark = pytest.mark.usefixtures("fresh_workspace")


def residual_model():
    """Layers of changing width, with branches and operators that work in place."""
    model, x = ModelHelper(), "x"
    for index in range(6):
        wide = brew.fc(model, x, f"wide{index}", 3, 4 + index)
        x = model.Add([x, brew.fc(model, brew.tanh(model, wide, wide), f"narrow{index}", 4 + index, 3)], f"sum{index}")
    model.AddGradientOperators([model.AveragedLoss(model.FlattenToVec(x, "flat"), "loss")])
    return model


def written(net):
    return {name for op in net.op for name in op.output}


@pytest.mark.parametrize("share_activations", [False, True])
def test_shared_blobs_give_the_same_gradients(share_activations, device):
    with on(device):
        model = residual_model()
        start(model, x=normal(2, 3))
    gradients = list(model.param_to_grad.values())
    workspace.RunNet(model.net)
    want = workspace.FetchBlobs(gradients)

    shared = memonger.share_grad_blobs(model.net, ["loss"], gradients, "", ["sum2_grad"], share_activations)
    assert len(written(shared)) < len(written(model.Proto())) - (10 if share_activations else 5)
    assert "sum2_grad" in written(shared)
    freeing = memonger.release_blobs_when_used(model.Proto(), ["loss", *gradients])
    for net in shared, freeing:
        for gradient in gradients:
            workspace.FeedBlob(gradient, np.float32([]))
        workspace.CreateNet(net, overwrite=True)
        workspace.RunNet(net.name, 2)
        for gradient, value in zip(gradients, want, strict=True):
            assert_close(workspace.FetchBlob(gradient), value)
    assert sorted(op.input[0] for op in freeing.op if op.type == "Free").count("wide3") == 1


def test_a_chain_needs_two_blobs_beside_what_an_alias_holds():
    net = core.Net("chain")
    x = net.Alias(net.Exp("x", "aliased"), "alias")
    for index in range(5):
        x = net.Exp(x, f"step{index}")
    assert written(memonger.optimize_inference_for_dag(net, ["x"])) == {
        *("aliased", "alias", "__m0_shared", "__m1_shared", "step4")
    }


def edges(graph):
    return sorted((edge.get_source(), edge.get_destination()) for edge in graph.get_edges())


def test_drawing_a_net():
    net = core.Net("net")
    net.Add([net.Exp(net.Relu("x", "x"), "y"), "x"], "z")
    assert len(net_drawer.GetPydotGraph(net).get_nodes()) == 3 + 4
    assert edges(net_drawer.GetPydotGraphMinimal(net.Proto())) == [("op0", "op1"), ("op0", "op2"), ("op1", "op2")]
    assert len(edges(net_drawer.GetPydotGraphMinimal(net.Proto().op, minimal_dependency=True))) == 2


def test_names_stay_text_in_a_drawing():
    ops = [core.CreateOperator("Relu", 'a"];b->c;["', "<b>&lt;:\\", name='"\n')]
    text = net_drawer.GetPydotGraph(ops, 'g"{\\').to_string()
    assert re.findall(r'label="((?:[^"\\]|\\.)*)"', text) == [r"\"\n/Relu (op#0)", r"a\"];b->c;[\"", "<b>&amp;lt;:\\\\"]
    assert text.startswith("digraph g___ {")


def test_drawing_a_plan():
    plan = core.Plan("plan")
    steps = [core.execution_step(name, [core.Net("first"), core.Net("second")]) for name in "ab"]
    plan.AddStep(core.execution_step("both", steps, concurrent_substeps=True))
    assert [(a[4:], b[4:]) for a, b in edges(net_drawer.GetPlanGraph(plan.Proto()))] == [
        tuple(pair) for pair in ("01", "04", "12", "23", "45", "56")
    ]


def test_the_gradient_checker():
    checker, x = GradientChecker(stepsize=1e-2, threshold=1e-2), normal(3, 2)
    agree, gradient, _ = checker.CheckSimple(
        core.CreateOperator("Gather", ["x", "i"], "y"), [x, np.int32([2, 2])], 0, [0]
    )
    assert agree
    assert_close(gradient, x * [[0], [0], [2]])
    too_coarse = GradientChecker(stepsize=2, threshold=1e-2)
    assert not too_coarse.CheckSimple(core.CreateOperator("Exp", "x", "y"), [x], 0, [0])[0]


def test_the_training_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = experiment_util.ModelTrainerLog("run", {"rate": 1})
    log.log(10, 1, {"loss": 2, "accuracy": 0.5})
    log.log(30, 2, {"loss": 1, "accuracy": 0.75})
    arguments, header, _, last = Path(log.filename).read_text().splitlines()
    row = dict(zip(header.split(","), last.split(","), strict=True))
    assert (arguments, row["input_count"], row["accuracy"]) == ("# {'rate': 1}", "20", "0.75")


def test_the_timeout_guard_ends_only_a_stuck_block():
    script = """if True:
        import contextlib, time
        from doppio.caffe2.timeout_guard import CompleteInTimeOrDie
        with contextlib.suppress(KeyError), CompleteInTimeOrDie(0.3):
            raise KeyError
        time.sleep(0.5)
        print("alive", flush=True)
        with CompleteInTimeOrDie(0.01):
            time.sleep(60)
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=30, check=False)
    assert (result.stdout, result.returncode != 0) == ("alive\n", True)
    assert "did not finish a call within 0.01 s" in result.stderr
