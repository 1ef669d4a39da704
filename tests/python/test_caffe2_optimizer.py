"""The optimisers, against their rules in NumPy."""

import numpy as np
import pytest

import doppio as dp
from caffe2_models import fresh_workspace, names, normal, on, start  # noqa: F401
from doppio.caffe2 import brew, core, optimizer, workspace
from doppio.caffe2.model_helper import ModelHelper
from doppio.caffe2.modeling.initializers import Initializer, PseudoFP16Initializer
from doppio.caffe2.optimizer_context import UseOptimizer
from support import assert_close, assert_same

pytestmark = pytest.mark.usefixtures("fresh_workspace")

START = normal(4, 3)
ROWS = np.int64([3, 0])
RATE = 0.1


def bowl(sparse=False, initializer=Initializer):
    """A loss of half the squares of w, or of some rows, whose gradient is w."""
    model = ModelHelper()
    w = model.create_param("w", [4, 3], initializer("GivenTensorFill", values=START), "WEIGHT")
    chosen = model.Gather([w, "rows"], "chosen") if sparse else model.Copy(w, "chosen")
    model.AddGradientOperators({chosen: chosen})
    return model


def trained(model, steps=4, rows=ROWS):
    start(model, rows=rows)
    workspace.RunNet(model.net, steps)
    return workspace.FetchBlob("w")


# Each rule takes the gradient, two states that it may change, and the step's number from 1. It returns the descent.


def momentum(g, a, b, t):
    a[:] = 0.9 * a + RATE * g
    return a


def nesterov(g, a, b, t):
    return 0.9 * momentum(g, a, b, t) + RATE * g


def adagrad(g, a, b, t):
    a += g * g
    return RATE * g / (np.sqrt(a) + 1e-4)


def row_wise_adagrad(g, a, b, t):
    a += np.mean(g * g, 1, keepdims=True)
    return RATE * g / (np.sqrt(a) + 1e-4)


def adadelta(g, a, b, t):
    a += 0.05 * (g * g - a)
    step = np.sqrt((b + 1e-4) / (a + 1e-4)) * g
    b += 0.05 * (step * step - b)
    return RATE * step


def adam(g, a, b, t):
    a += 0.1 * (g - a)
    b += 0.001 * (g * g - b)
    t += 1  # as in Caffe2, where the counter advances before Adam reads it
    return RATE * np.sqrt(1 - 0.999**t) / (1 - 0.9**t) * a / (np.sqrt(b) + 1e-8)


def rms_prop(g, a, b, t):
    a += 0.1 * (g * g - a)
    return RATE * g / np.sqrt(a + 1e-5)


EITHER = [
    ("sgd", {}, lambda g, a, b, t: RATE * g),
    ("sgd", {"policy": "step", "stepsize": 2, "gamma": 0.5}, lambda g, a, b, t: RATE * 0.5 ** (t // 2) * g),
    ("sgd", {"max_gradient_norm": 0.5}, lambda g, a, b, t: RATE * 0.5 * g / np.linalg.norm(g)),
    ("sgd", {"momentum": 0.9, "nesterov": False}, momentum),
    ("sgd", {"momentum": 0.9}, nesterov),
    ("adagrad", {}, adagrad),
    ("adadelta", {}, adadelta),
    ("adam", {}, adam),
]


@pytest.mark.parametrize(
    ("sparse", "kind", "options", "rule"),
    [
        *((sparse, *case) for case in EITHER for sparse in (False, True)),
        (False, "sgd", {"lars": 1.0}, lambda g, a, b, t: RATE * g / 2),
        (False, "rms_prop", {}, rms_prop),
        (True, "adagrad", {"rowWise": True}, row_wise_adagrad),
    ],
)
def test_an_optimizer_follows_its_rule(sparse, kind, options, rule, device):
    with on(device):
        model = bowl(sparse)
    getattr(optimizer, f"build_{kind}")(model, RATE, **options)
    want, rows = START.astype(np.float64), ROWS if sparse else slice(None)
    a, b = np.zeros((2, *want[rows].shape))
    for t in range(1, 5):
        want[rows] -= rule(want[rows], a, b, t)
    assert_close(trained(model), want)


def test_repeated_rows_are_summed_before_the_update(device):
    with on(device):
        model = bowl(sparse=True)
    optimizer.build_adagrad(model, RATE, sparse_dedup_aggregator="sum")
    trained(model, steps=1, rows=np.int64([2, 2]))
    assert_close(workspace.FetchBlob("w_squared_sum")[2], (2 * START[2]) ** 2)


def test_weight_decay_and_an_injected_rate(device):
    with on(device):
        model = bowl()
    optimizer.add_weight_decay(model, 0.5)
    optimizer.build_sgd(model, RATE, allow_lr_injection=True)
    assert_close(trained(model, steps=1), START * 0.85)
    optimizer.set_lr_injection(2)
    workspace.RunNet(model.net)
    assert_close(workspace.FetchBlob("w"), START * 0.85 * 0.7)


def test_steps_too_small_for_float16_add_up_in_the_copy(device):
    with on(device):
        model = bowl(initializer=PseudoFP16Initializer)
    optimizer.build_multi_precision_sgd(model, 1e-4)
    assert_same(trained(model, steps=100), workspace.FetchBlob("w_fp32").astype(np.float16))
    assert_close(workspace.FetchBlob("w_fp32"), START * (1 - 1e-4) ** 100, 1e-4)


def test_state_has_the_names_of_caffe2s_checkpoints():
    optimizer.reset_optimizer_instance_count()
    model = ModelHelper()
    with UseOptimizer({"BIAS": optimizer.AdagradOptimizer()}), core.NameScope("net"):
        y = brew.fc(model, "x", "y", 2, 2)
    model.AddGradientOperators([y])
    state = optimizer.build_adam(model, RATE).get_auxiliary_parameters()
    assert names(state.local + state.shared) == ["net/y_w_first_moment", "net/y_w_second_moment", "optimizer_iteration"]
    assert [(op.type, op.output[0]) for op in model.Proto().op[-5:]] == [
        ("AtomicIter", "optimizer_iteration"),
        ("LearningRate", "AdamOptimizer_0_lr_cpu"),
        ("Adam", "net/y_w"),
        ("LearningRate", "AdagradOptimizer_0_lr_cpu"),
        ("Adagrad", "net/y_b"),
    ]


@pytest.mark.parametrize(
    ("sparse", "mistake", "message"),
    [
        (False, lambda m: optimizer.build_sgd(m, -1), "0 or more, not -1"),
        (False, lambda m: optimizer.build_adam(m, 1, enableRAdam=True), "option enableRAdam"),
        (False, lambda m: optimizer.build_adagrad(m, 1, rowWise=True), 'dense gradient, which "w" has'),
        (True, lambda m: optimizer.build_rms_prop(m, 1), "RMSProp does not take a sparse gradient"),
        (True, lambda m: optimizer.add_weight_decay(m, 1), "weight decay does not take a sparse gradient"),
    ],
)
def test_mistakes(sparse, mistake, message):
    with pytest.raises(dp.Error, match=message):
        mistake(bowl(sparse))


def test_the_updates_follow_a_model_that_is_moved_afterwards():
    model = bowl()
    optimizer.build_sgd(model, RATE, momentum=0.9)
    model.RunAllOnGPU()
    trained(model)
    assert {workspace.C.Workspace.current.handle.tensor(name).device for name in ("w", "w_momentum")} == {"cuda:0"}
