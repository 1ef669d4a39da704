"""If, While, Do and ONNXWhile, in a workspace and in a model."""

import numpy as np
import pytest

import doppio as dp
from doppio.caffe2 import workspace
from support import Body, assert_same, counting, device_option, floats, given, net, op, run_python, save_nets


@pytest.fixture(params=["workspace", "model"])
def run(request, device, tmp_path):
    """Runs operators on some blobs, and returns the blobs named in `outputs`."""

    def in_workspace(operators, outputs, **blobs):
        workspace.ResetWorkspace()
        for name, value in blobs.items():
            workspace.FeedBlob(name, value)
        workspace.RunNetOnce(net(*operators, option=device_option(device)))
        return workspace.FetchBlobs(outputs.split())

    def in_model(operators, outputs, **blobs):
        predict, _ = save_nets(tmp_path, net(*operators, inputs=" ".join(blobs), outputs=outputs), b"")
        model = dp.load(predict, device=device, strict=True)
        model.run(blobs)  # which must leave nothing behind for the next call
        return [tensor.numpy() for tensor in model.run(blobs).values()]

    return in_workspace if request.param == "workspace" else in_model


@pytest.mark.parametrize("condition", [True, False])
def test_if_reads_and_writes_the_blobs_around_it(run, condition):
    a, b = floats(3), floats(3)
    branches = {
        "then_net": Body(op("Add", "a b", "y"), op("Negative", "a", "a")),
        "else_net": Body(op("Sub", "a b", "y")),
    }
    y, last_a = run(
        [op("If", "condition", "", **branches), op("Copy", "a", "last_a")], "y last_a", condition=condition, a=a, b=b
    )
    assert_same(y, a + b if condition else a - b)
    assert_same(last_a, -a if condition else a)


@pytest.mark.parametrize("limit", [0, 5])
def test_while_with_a_nested_if(run, limit):
    append_late = op("If", "late", "rows", then_net=Body(op("Append", "rows i", "rows")))
    loop = Body(op("Add", "i one", "i"), op("GT", "i one", "late"), append_late)
    operators = [op("While", "more", "", cond_net=Body(op("LT", "i limit", "more")), loop_net=loop)]
    rows, i = run(operators, "rows i", more=False, i=[0], one=[1], limit=[limit], rows=[-1])
    assert (rows.tolist(), i.tolist()) == ([-1, *range(2, limit + 1)], [limit])


def test_do_renames_and_keeps_its_own_blobs(run):
    body = Body(op("Negative", "p", "x"), op("Add", "x x", "q"))
    do = op("Do", "x scope", "y scope", net=body, inner_blobs=["p", "q"], outer_blobs_idx=[0, 1])
    y, x = run([op("CreateScope", "", "scope"), do], "y x", x=counting(3))
    assert (y.tolist(), x.tolist()) == ([0, -2, -4], [0, 1, 2])


def scanning(shape, **limits):
    body = Body(op("Add", "x step", "x"), op("LT", "i stop", "go"), inputs="i go x", outputs="go x x i")
    return op("ONNXWhile", "trips go start", "last scan indices", body=body, **limits), {
        "start": np.zeros(shape, np.float32),
        "step": np.float32(1),
    }


@pytest.mark.parametrize(("shape", "scan_shape"), [((2, 3), (3, 2, 3)), ((), (3,)), ((1, 2), (3, 2))])
@pytest.mark.parametrize(
    ("limits", "trips", "stop"),
    [({"has_trip_count": 1}, 3, 0), ({"has_cond": 1}, 0, 2), ({"has_trip_count": 1, "has_cond": 1}, 9, 2)],
)
def test_onnx_while_carries_scans_and_reads_outer_blobs(run, shape, scan_shape, limits, trips, stop):
    loop, blobs = scanning(shape, **limits)
    last, scan, indices = run([loop], "last scan indices", trips=trips, go=True, stop=stop, **blobs)
    assert_same(last, np.full(shape, 3, np.float32))
    assert scan.shape == scan_shape
    assert scan.reshape(3, -1).mean(1).tolist() == [1, 2, 3]
    assert indices.tolist() == [0, 1, 2]


def test_onnx_while_with_no_iterations(run):
    loop, blobs = scanning((2,), has_cond=1)
    last, scan = run([loop], "last scan", trips=9, go=False, stop=0, **blobs)
    assert last.tolist() == [0, 0]
    assert_same(scan, np.int32([]))


def test_onnx_while_is_a_function_too(device):
    body = Body(op("Add", "a b", "c"), inputs="i go a b", outputs="go b c c")
    *_, scan = dp.ops.ONNXWhile(5, True, [1], [1], body=body, has_trip_count=1, device=device)
    assert (scan.device, scan.tolist()) == (device, [2, 3, 5, 8, 13])
    with pytest.raises(dp.Error, match="only in a net"):
        dp.ops.If(True, then_net=body)


@pytest.mark.parametrize(
    ("operator", "message"),
    [
        (
            op("If", "x", "y", then_net=Body(op("Copy", "go", "y"))),
            r"the condition must be one bool or integer, got float32\[1, 2\]",
        ),
        (
            op("If", "go", "y", then_net=Body(op("Softmax", "x", "y", axis=5))),
            r'\(If -> "y"\): net "net": operator 0 \(Softmax -> "y"\): axis 5',
        ),
        (op("If", "go", "y", then_net=Body(op("Foo", "x", "y"))), "unsupported operators: Foo"),
        (
            op(
                "ONNXWhile",
                "go go x",
                "y s",
                has_cond=1,
                body=Body(op("Tile", "x", "x", tiles=2, axis=1), inputs="i c x", outputs="c x x"),
            ),
            r"changed from float32\[1, 4\] to float32\[1, 8\]",
        ),
    ],
    ids=["condition", "inner", "unsupported", "scan"],
)
def test_errors_name_their_place(run, operator, message):
    with pytest.raises(dp.Error, match=message):
        run([operator], "y", x=floats(1, 2), go=True)


def test_a_model_does_not_let_a_body_change_its_weights(tmp_path, device):
    predict = net(op("If", "go", "", then_net=Body(op("Add", "w w", "w"))), op("Copy", "w", "y"), outputs="y")
    model = dp.load(*save_nets(tmp_path, predict, net(given("w", np.float32([1])))), device=device)
    assert [model.run({"go": go})["y"].item() for go in (True, True, False)] == [2, 2, 1]


def test_ctrl_c_ends_an_endless_loop(device):
    endless = net(op("While", "go", "", loop_net=Body(op("Copy", "go", "go"))), option=device_option(device))
    script = f"""
        import os, signal, threading
        from doppio.caffe2 import workspace
        signal.signal(signal.SIGINT, signal.default_int_handler)
        workspace.FeedBlob("go", True)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            workspace.RunNetOnce({endless!r})
        except KeyboardInterrupt:
            print(workspace.FetchBlob("go"))
    """
    assert run_python(script) == "True\n"
