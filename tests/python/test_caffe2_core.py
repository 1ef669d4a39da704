"""The builders of operators, nets and plans, and Python operators."""

import copy
import threading

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import caffe2_pb2, context, core, scope, utils, workspace
from support import assert_close, floats

GPU = core.DeviceOption(caffe2_pb2.CUDA, 1)


@pytest.fixture(autouse=True)
def _empty_workspace():
    workspace.ResetWorkspace()


def blobs_of(net):
    return [(op.type, list(op.input), list(op.output)) for op in net.Proto().op]


@pytest.mark.parametrize(
    ("value", "field", "stored"),
    [
        (True, "i", 1),
        (np.int32(3), "i", 3),
        (np.float32(0.5), "f", 0.5),
        ("é", "s", "é".encode()),
        ((1, np.int32(2)), "ints", [1, 2]),
        (range(2), "ints", [0, 1]),
        ([1, 0.5], "floats", [1, 0.5]),
        (np.eye(2), "floats", [1, 0, 0, 1]),
        (np.array([True, False]), "ints", [1, 0]),
        (["a", b"b"], "strings", [b"a", b"b"]),
        (caffe2_pb2.NetDef(name="body"), "n", caffe2_pb2.NetDef(name="body")),
        (GPU, "s", GPU.SerializeToString()),
    ],
)
def test_arguments(value, field, stored):
    argument = utils.MakeArgument("key", value)
    assert argument == caffe2_pb2.Argument(name="key", **{field: stored})
    assert utils.ArgsToDict([argument]) == {"key": stored}


def test_bad_definitions_are_refused():
    net = core.Net("bad")
    with pytest.raises(dp.Error, match='"key" cannot be a list of bytes and int'):
        net.Relu("x", key=[1, "a"])
    with pytest.raises(TypeError, match="got int"):
        net.Relu([3])
    with pytest.raises(AttributeError, match="no operator Rellu; similar: Relu"):
        net.Rellu("x")
    with pytest.raises(dp.Error, match='no blob "y"'):
        net.AddExternalOutput("y")
    assert net.Proto() == caffe2_pb2.NetDef(name=net.Name())


def test_scopes_apply_to_strings_and_not_to_references():
    net = core.Net("scoped")
    with core.NameScope("a"), core.DeviceScope(GPU):
        x = net.Relu(core.BlobReference("x"), "y", random_seed=7)
        with core.NameScope("b"), scope.EmptyDeviceScope():
            z = x.Add("w", "z")
        elsewhere = threading.Thread(target=lambda: net.Relu("x", "x"))
        elsewhere.start()
        elsewhere.join()
    assert blobs_of(net) == [("Relu", ["x"], ["a/y"]), ("Add", ["a/y", "a/b/w"], ["a/b/z"]), ("Relu", ["x"], ["x"])]
    assert net.Proto().op[0].device_option == core.DeviceOption(caffe2_pb2.CUDA, 1, random_seed=7)
    assert not any(op.HasField("device_option") for op in net.Proto().op[1:])
    assert net.external_inputs == ["x", "a/b/w"]
    assert (z.GetNameScope(), z.GetUnscopedName(), {"a/b/z": 1}[z]) == ("a/b/", "z", 1)


def test_a_net_makes_up_names():
    net, other = core.Net("names"), core.Net("names")
    assert other.Name() == "names_1"
    made = [net.Relu("x"), net.Relu("x"), *net.Split("x", 2), net.NextBlob("x"), net.NextBlob("x")]
    assert made == ["names/Relu", "names/Relu_2", "names/Split:0", "names/Split:1", "x_auto_0", "x_auto_1"]
    del net.Proto().op[:]
    assert not net.BlobIsDefined("names/Relu")
    assert copy.deepcopy(net).Proto() == net.Proto()


def test_clones_rename_and_cut():
    net = core.Net("whole")
    net.Relu("x", "a").Mul("w", "b").Tanh([], "c")
    net.Negative("b", "unused")
    part, (result,) = net.ClonePartial("part", {"a": "given"}, ["c"])
    assert blobs_of(part) == [("Mul", ["given", "w"], ["part/b"]), ("Tanh", ["part/b"], ["part/c"])]
    assert (part.external_inputs, result) == (["given", "w"], "part/c")

    body = core.Net("body")
    body.Negative("c", "d")
    net.If("go", [], then_net=body.Proto())
    clone = net.Clone("clone", {"c": "e"}, op_id_mask=[1, 2, 4], update_external_list=True)
    assert (clone.external_inputs, clone.external_outputs) == (["a", "w", "go"], ["e"])
    assert clone.Proto().op[-1].arg[0].n.op[0].input == ["e"]


def test_ssa_counts_versions():
    net = core.Net("versions")
    net.Relu("x", "x").Add("y", "x")
    ssa, versions = core.get_ssa(net)
    assert ssa == [([("x", 0)], [("x", 1)]), ([("x", 1), ("y", 0)], [("x", 2)])]
    assert (versions, core.get_undefined_blobs(ssa)) == ({"x": 2, "y": 0}, {"x", "y"})
    assert core.IR(net.Proto().op).ssa[1][1:] == ({"x": 1, "y": 0}, {"x": 2})


@pytest.mark.parametrize(
    "value", [True, [[1.5], [2]], np.int32([3]), np.int64(2**40), [False], np.array([b"a"], object)]
)
def test_constants(value):
    net = core.Net("constant")
    blob = net.Const(value)
    workspace.RunNetOnce(net)
    np.testing.assert_array_equal(workspace.FetchBlob(blob), value)
    assert workspace.FetchBlob(blob).dtype.kind == np.asarray(value).dtype.kind


def test_a_plan_runs_until_its_blob_says_stop():
    init, loop = core.Net("init"), core.Net("loop")
    counter = utils.BuildUniqueMutexIter(init, loop)
    assert utils.BuildUniqueMutexIter(init, loop) == counter
    stop = loop.GE([counter, init.Const(np.int64([5]))])
    first = core.execution_step("first", init)
    steps = core.execution_step("all", [first, core.execution_step("loop", loop, should_stop_blob=stop)])
    workspace.RunPlan(steps)
    assert workspace.FetchBlob(counter) == [5]
    workspace.RunNet(loop)
    assert workspace.FetchBlob(counter) == [6]
    with pytest.raises(dp.Error, match="already part of a plan"):
        first.SetIter(2)


def test_a_python_operator_fills_any_number_of_outputs(device):
    def split(inputs, outputs, space):
        outputs[0].data[...] += 1
        outputs[1].reshape(inputs[0].shape)
        outputs[1].data[...] = inputs[0].data * space.blobs["factor"].fetch()
        outputs[2].init([2], core.DataType.INT64)

    net = core.Net("python")
    net.Python(split, pass_workspace=True)("x", ["x", "y", "z"])
    if device != "cpu":
        net.RunAllOnGPU()
    space = workspace.C.Workspace()
    space.feed_blob("x", np.float32([1, 2]))
    space.feed_blob("factor", np.float32(3))
    space.run(net)
    assert [space.fetch_blob(name).tolist() for name in "xyz"] == [[2, 3], [6, 9], [0, 0]]
    assert space.fetch_blob("z").dtype == np.int64


def test_a_python_operator_has_the_gradient_that_it_is_given():
    def product(inputs, outputs):
        outputs[0].feed(inputs[0].data * inputs[1].data)

    def slope(inputs, outputs):
        a, _, _, given = inputs
        outputs[0].feed(a.data * given.data)

    net = core.Net("product")
    with core.NameScope("s"):
        y = net.Python(product, slope, grad_input_indices=[1])(["a", "b"], "b").Scale([], "y", scale=2.0)
        gradients = net.AddGradientOperators([y])
    assert "s/a" not in gradients
    workspace.blobs["s/a"], workspace.blobs["s/b"] = a, _ = floats(2, 3)
    workspace.RunNetOnce(net)
    assert_close(workspace.FetchBlob(gradients["s/b"]), 2 * a)

    without = core.CreatePythonOperator(lambda inputs, outputs: 1 / 0, ["s/a"], ["c"])
    with pytest.raises(dp.Error, match="no grad_f"):
        core.GradientRegistry.GetBackwardPass([without], ["c"])
    with pytest.raises(dp.Error, match="ZeroDivisionError"):
        workspace.RunOperatorOnce(without)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32", "int64", "uint8", "bool"])
def test_tensor_messages_hold_arrays(dtype):
    array = np.arange(6).reshape(3, 2).T.astype(dtype)
    message = utils.NumpyArrayToCaffe2Tensor(array, "name")
    assert (message.name, message.dims) == ("name", [2, 3])
    workspace.FeedBlob("x", utils.TryReadProtoWithClass(caffe2_pb2.TensorProto, str(message)))
    np.testing.assert_array_equal(workspace.FetchBlob("x"), array, strict=True)


def test_a_managed_class_knows_its_innermost_instance():
    class Base(context.Managed): ...

    class Derived(Base): ...

    with Base() as outer:
        with Derived() as inner:
            assert Base.current() is inner
        assert (Base.current(), Derived.current(required=False)) == (outer, None)
    with pytest.raises(dp.Error, match="with Base"):
        Base.current()
