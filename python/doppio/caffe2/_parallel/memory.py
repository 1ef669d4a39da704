"""Ways for the replicas of a model to need less memory."""

from collections.abc import Iterable

from doppio.caffe2 import memonger
from doppio.caffe2._parallel.editing import set_operators
from doppio.caffe2._parallel.replicas import Replicas


def share_params(replicas: Replicas) -> None:
    """Has all replicas read the first one's parameters, and forgets the others."""
    model = replicas.model
    masters = {str(param): str(replicas.master_of(param)) for param in model.params if not replicas.is_master(param)}
    for net in model.param_init_net, model.net:
        set_operators(net, (op for op in net.Proto().op if masters.keys().isdisjoint(op.output)))
        for names in net.Proto().external_input, *(op.input for op in net.Proto().op):
            names[:] = [masters.get(name, name) for name in names]
    for params in model.params, model.weights, model.biases:
        params[:] = filter(replicas.is_master, params)
    model.param_to_grad = {param: grad for param, grad in model.param_to_grad.items() if replicas.is_master(param)}


def share_gradient_blobs(replicas: Replicas, kept: Iterable[object] = (), activations: bool = False) -> None:
    model, kept = replicas.model, list(kept)
    for device, losses in replicas.losses.items():
        prefix = replicas.scope(device)
        shared = memonger.share_grad_blobs(
            model.net,
            losses,
            set(model.param_to_grad.values()),
            prefix,
            dont_share_blobs={f"{prefix}{name}" for name in kept},
            share_activations=activations,
        )
        set_operators(model.net, shared.op)


def free_used_blobs(replicas: Replicas, kept: Iterable[object]) -> None:
    names = {str(blob) for name in kept for blob in replicas.everywhere(name)}
    set_operators(replicas.model.net, memonger.release_blobs_when_used(replicas.model.Proto(), names).op)
