"""`import caffe2` on doppio, and the message classes. The alias changes the process, so it is tried in children."""

import ast
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import descriptor_pool, text_format

from doppio.caffe2 import caffe2_pb2, metanet_pb2


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)


def output_of(*arguments):
    done = python(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_script_gets_the_same_modules_its_arguments_and_its_neighbours(tmp_path):
    (tmp_path / "neighbour.py").write_text("SIZE = 3")
    (tmp_path / "program.py").write_text("""
import sys, numpy as np, neighbour
import caffe2.python.predictor.predictor_exporter as exporter
from caffe2.proto import caffe2_pb2
from caffe2.python import core, workspace
from caffe2.python.modeling.initializers import Initializer
import doppio.caffe2 as own

assert (core, workspace, caffe2_pb2) == (own.core, own.workspace, own.caffe2_pb2)
assert exporter is own.predictor.predictor_exporter and Initializer is own.modeling.initializers.Initializer
workspace.RunOperatorOnce(core.CreateOperator("ConstantFill", [], "x", shape=[neighbour.SIZE], value=2.0))
print(__name__, *sys.argv[1:], workspace.FetchBlob("x").astype(np.int).sum())
""")
    printed = output_of("-m", "doppio.caffe2", tmp_path / "program.py", "--precision", "-m")
    assert printed == ["__main__", "--precision", "-m", "6"]


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ("from caffe2.python import schema", "caffe2.python.schema"),
        ("import caffe2.python.onnx.frontend", "caffe2.python.onnx"),
        ("import caffe2.python.modeling.nothing", "caffe2.python.modeling.nothing"),
        ("from caffe2.proto import core", "caffe2.proto.core"),
    ],
)
def test_a_module_that_is_absent_is_named(statement, name):
    done = python("-c", f"import doppio.caffe2; doppio.caffe2.install(); {statement}")
    assert done.stderr.splitlines()[-1] == f"ModuleNotFoundError: doppio has no counterpart of {name}"


def test_absent_modules_can_come_from_caffe2s_sources(tmp_path):
    (tmp_path / "python/models").mkdir(parents=True)
    (tmp_path / "python/core.py").write_text("raise SystemExit('doppio has its own')")
    (tmp_path / "python/models/__init__.py").touch()
    (tmp_path / "python/models/tiny.py").write_text("from caffe2.python import core; print(core.__name__)")
    command = ["-m", "doppio.caffe2", "--sources", tmp_path, "-m", "caffe2.python.models.tiny"]
    assert output_of(*command) == ["doppio.caffe2.core"]


def test_the_workspace_needs_no_protobuf():
    program = """
import sys; sys.modules["google"] = None
import numpy as np
from doppio.caffe2 import workspace
workspace.ResetWorkspace()
workspace.FeedBlob("x", np.float32([-2]))
workspace.RunNetOnce(b"\\x12\\x0b\\n\\x01x\\x12\\x01y\\x22\\x03Abs")
print(workspace.FetchBlob("y")[0])
try:
    from doppio.caffe2 import core
except ImportError as error:
    print(error)
"""
    printed = output_of("-c", program)
    assert (printed[0], printed[-3:]) == ("2.0", ["pip", "install", "protobuf"])


def test_messages_stay_out_of_the_default_pool_and_pickle():
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName(caffe2_pb2.NetDef.DESCRIPTOR.full_name)
    net = text_format.Parse('op { type: "Relu" device_option { device_type: 1 } }', caffe2_pb2.NetDef())
    assert net.op[0].device_option.device_type == caffe2_pb2.CUDA == caffe2_pb2.PROTO_CUDA
    for message in [metanet_pb2.NetsMap(key="k", value=net), net.op[0]]:
        assert pickle.loads(pickle.dumps(message)) == message


@pytest.mark.parametrize("module", [caffe2_pb2, metanet_pb2])
def test_the_stubs_list_every_message_and_field(module):
    stub = ast.parse(Path(module.__file__).with_suffix(".pyi").read_text())
    listed = {
        each.name: {line.target.id for line in each.body if isinstance(line, ast.AnnAssign)}
        for each in stub.body
        if isinstance(each, ast.ClassDef) and each.name != "_Message"
    }
    messages = {
        name: value.DESCRIPTOR
        for name, value in vars(module).items()
        if name in module.DESCRIPTOR.message_types_by_name
    }
    assert listed == {
        name: {*each.fields_by_name, *each.enum_types_by_name, *each.enum_values_by_name}
        for name, each in messages.items()
    }
