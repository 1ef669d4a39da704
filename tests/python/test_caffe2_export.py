"""The exporters, and the example that trains, resumes and exports."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import doppio as dp
from caffe2_models import feed, fresh_workspace, normal, on, start  # noqa: F401
from doppio.caffe2 import brew, caffe2_pb2, core, workspace
from doppio.caffe2.model_helper import ModelHelper
from doppio.caffe2.predictor import mobile_exporter, predictor_exporter, predictor_py_utils
from doppio.caffe2.predictor_constants import predictor_constants
from support import assert_close, assert_same, save_nets

pytestmark = pytest.mark.usefixtures("fresh_workspace")

EXAMPLE = Path(__file__).parents[2] / "examples/train/train.py"


@pytest.fixture
def model():
    """One that has run, and whose last operator works in place."""
    model = ModelHelper()
    brew.tanh(model, brew.fc(model, "x", "y", 3, 2), "y")
    start(model, x=normal(4, 3))
    workspace.RunNet(model.net)
    return model


@pytest.mark.parametrize("kind", ["minidb", "lmdb"])
def test_a_predictor_in_a_database(model, kind, device, tmp_path):
    path, want = str(tmp_path / "predictor"), workspace.FetchBlob("y")
    export = predictor_exporter.PredictorExportMeta(model.net, model.params, ["x"], ["y"], shapes={"x": [1, 3]})
    predictor_exporter.save_to_db(kind, path, export)
    workspace.ResetWorkspace()

    with on(device), core.NameScope("elsewhere"):
        net = predictor_exporter.prepare_prediction_net(path, kind)
    assert_same(workspace.FetchBlob("x"), np.zeros((1, 3), np.float32))
    feed(x=normal(4, 3))
    workspace.RunNet(net)
    assert_close(workspace.FetchBlob("y"), want)
    meta = predictor_exporter.load_from_db(path, kind)
    assert predictor_py_utils.GetBlobs(meta, predictor_constants.PARAMETERS_BLOB_TYPE) == ["y_w", "y_b"]


def test_mistakes_in_a_predictor(model):
    with pytest.raises(dp.Error, match=r"\['y_w'\] are also inputs"):
        predictor_exporter.PredictorExportMeta(model.net, model.params, ["y_w"], ["y"])
    with pytest.raises(dp.Error, match='the shape of "z"'):
        predictor_exporter.get_meta_net_def(predictor_exporter.PredictorExportMeta(model.net, [], ["x"], ["z"]))


def test_a_predictor_as_two_nets(model, tmp_path):
    init_net, predict_net = mobile_exporter.Export(workspace, model.net, model.params)
    assert (predict_net.external_input[0], list(predict_net.external_output)) == ("x", ["y"])
    loaded = dp.load(*save_nets(tmp_path, predict_net.SerializeToString(), init_net.SerializeToString()))
    assert_close(loaded.run({"x": normal(4, 3)})["y"], workspace.FetchBlob("y"))


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "int64", "float32"])
def test_an_array_as_an_operator(dtype, shape):
    array, net = np.asarray(abs(normal(*shape)) * 9).astype(dtype), caffe2_pb2.NetDef()
    mobile_exporter.add_tensor(net, "array", array)
    workspace.RunNetOnce(net)
    assert_same(workspace.FetchBlob("array"), array)


def run_example(folder, *options):
    return subprocess.check_output([sys.executable, EXAMPLE, folder, *options], text=True, timeout=120)


@pytest.mark.parametrize("options", [[], ["--gpu"]], ids=["cpu", "gpu"])
def test_the_example_learns_and_resumes(options, tmp_path):
    printed = run_example(tmp_path / "straight", *options)
    assert float(re.search(r"new pictures: ([\d.]+)%", printed)[1]) >= 95

    run_example(tmp_path / "resumed", "--steps=270", *options)
    assert "resuming after step 270" in run_example(tmp_path / "resumed", *options)
    straight, resumed = (np.load(tmp_path / name / "predictions.npz") for name in ("straight", "resumed"))
    # A real GPU may sum in another order in each run.
    assert_close(resumed["probabilities"], straight["probabilities"], 0.05 if options else 0)
