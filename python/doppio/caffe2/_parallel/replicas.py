"""The copies of a model: one for each device of each rank, under a name scope such as gpu_0/."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

from doppio._core import Error
from doppio.caffe2 import caffe2_pb2, core, scope, utils, workspace
from doppio.caffe2._parallel.editing import argument
from doppio.caffe2.core import BlobReference
from doppio.caffe2.model_helper import ModelHelper

Result = TypeVar("Result")
Rendezvous = Mapping[str, Any]
# The names of one blob in the replicas of this process, with the first device's first.
Group = list[BlobReference]

DEFAULT_TIMEOUT_SEC = 300


class Replicas:
    def __init__(
        self,
        model: ModelHelper,
        prefix: str,
        devices: Iterable[int] | None,
        rendezvous: Rendezvous | None = None,
        timeout_sec: float = DEFAULT_TIMEOUT_SEC,
    ) -> None:
        on_gpu = prefix == "gpu"
        if devices is None:
            devices = range(workspace.NumCudaDevices() if on_gpu else len(os.sched_getaffinity(0)))
        self.model, self.prefix, self.devices, self.timeout_sec = model, prefix, list(devices), timeout_sec
        if not self.devices or len(set(self.devices)) < len(self.devices):
            raise Error(f"a model needs one or more distinct devices, got the {prefix.upper()}s {self.devices}")
        self.device_type = caffe2_pb2.CUDA if on_gpu else caffe2_pb2.CPU
        self.rendezvous = rendezvous
        self.rank: int = rendezvous["shard_id"] if rendezvous else 0
        self.ranks: int = rendezvous["num_shards"] if rendezvous else 1
        self.count = len(self.devices) * self.ranks
        self.init_nets = [model.param_init_net]
        # They run once after each series of steps.
        self.closing_nets: list[core.Net] = []
        self.losses: dict[int, Any] = {}

    @staticmethod
    def of(model: ModelHelper) -> "Replicas":
        """A program that does not call Parallelize may set a model's `_devices` and `_device_type` itself."""
        known = vars(model)
        if replicas := known.get("_replicas"):
            return replicas  # type: ignore[no-any-return]
        on_gpu = known.get("_device_type") == caffe2_pb2.CUDA
        return Replicas(model, known.get("_device_prefix", "gpu" if on_gpu else "cpu"), model.GetDevices())

    def build(
        self,
        add_input: Callable[[Any], object],
        add_forward: Callable[[Any, float], Any],
        net_type: str,
        threads_per_device: int,
    ) -> None:
        """Adds the input and the forward pass of each replica."""
        model, around = self.model, scope.CurrentDeviceScope()
        if around is not None and around.device_type != caffe2_pb2.CPU:
            raise Error("a model is parallelized outside any GPU's device scope")
        # Programs read these.
        vars(model).update(_devices=self.devices, _device_type=self.device_type, _device_prefix=self.prefix)
        vars(model).update(_rendezvous=self.rendezvous, _replicas=self)
        model.Proto().type = net_type
        model.Proto().num_workers = len(self.devices) * threads_per_device

        def add_replica(model: ModelHelper) -> Any:
            add_input(model)
            return add_forward(model, 1 / self.count)

        self.losses = self.for_each(add_replica)
        model.Validate()
        if self.rendezvous and self.rendezvous.get("shard_readers"):
            self._shard_readers()

    def add_gradients(self) -> None:
        seeds = {}
        for device, losses in self.losses.items():
            if not isinstance(losses, list) or not all(isinstance(loss, BlobReference) for loss in losses):
                raise Error(f"for training, the forward pass must return a list of its losses' blobs, not {losses!r}")
            for loss in losses:
                seed = self.model.net.ConstantFill(loss, loss + "_grad", value=1.0, device_option=self.option(device))
                seeds[str(loss)] = str(seed)
        self.model.AddGradientOperators(seeds)

    def for_each(self, build: Callable[[Any], Result]) -> dict[int, Result]:
        """Calls `build(model)` in the device scope and the name scope of each replica."""
        results = {}
        for device in self.devices:
            with core.DeviceScope(self.option(device)), core.NameScope(self.scope(device)[:-1]):
                results[device] = build(self.model)
        return results

    # Names

    def scope(self, device: int) -> str:
        return f"{self.prefix}_{device}/"

    def option(self, device: int) -> Any:
        return core.DeviceOption(self.device_type, device)

    def device_of(self, blob: object) -> int | None:
        """None for a blob that all the replicas of this process share."""
        return next((device for device in self.devices if str(blob).startswith(self.scope(device))), None)

    def is_master(self, blob: object) -> bool:
        return self.device_of(blob) in (None, self.devices[0])

    def option_of(self, blob: object) -> Any:
        device = self.device_of(blob)
        return core.DeviceOption(caffe2_pb2.CPU) if device is None else self.option(device)

    def everywhere(self, name: object) -> Group:
        return [BlobReference(f"{self.scope(device)}{name}") for device in self.devices]

    def copies_of(self, blob: object) -> Group:
        return [BlobReference(str(blob))] if self.device_of(blob) is None else self.everywhere(without_scope(blob))

    def master_of(self, blob: object) -> BlobReference:
        return self.copies_of(blob)[0]

    def groups(self, blobs: Iterable[object]) -> list[Group]:
        found: dict[BlobReference, Group] = {}
        for name in dict.fromkeys(map(str, blobs)):
            found.setdefault(self.master_of(name), []).append(BlobReference(name))
        return [sorted(group, key=lambda blob: not self.is_master(blob)) for group in found.values()]

    def state(self) -> list[Group]:
        """What the replicas must have in common: parameters, and tensors that are initialised for them or trained."""
        written = {blob for op in self.model.Proto().op for blob in op.output}
        initialised = [
            blob
            for op in self.model.InitProto().op
            if not op.type.startswith(("Create", "Start")) and "String" not in op.type
            for blob in op.output
            if self.device_of(blob) is not None or blob in written
        ]
        return self.groups([*self.model.GetAllParams(""), *initialised])

    # Other ranks

    @cached_property
    def world(self) -> BlobReference:
        """The one that the model's init net makes."""
        return self._connect(self.model.param_init_net, f"{self.model.net.Name()}/common_world", self.timeout_sec)

    @contextmanager
    def meeting(self, timeout_sec: float) -> Iterator[tuple[core.Net, BlobReference]]:
        """A net with a common world of its own, which runs once at the end."""
        net = core.Net("meeting")
        world = self._connect(net, "meeting/common_world", timeout_sec)
        yield net, world
        net.DestroyCommonWorld(world, world)
        workspace.RunNetOnce(net)

    def _connect(self, net: core.Net, name: str, timeout_sec: float) -> BlobReference:
        world = BlobReference(name)
        net.CreateCommonWorld([], world, size=self.ranks, rank=self.rank, timeout_ms=round(1000 * timeout_sec))
        return world

    def _shard_readers(self) -> None:
        shard = {"num_shards": self.ranks, "shard_id": self.rank}
        for op in self.model.InitProto().op:
            if op.type == "CreateDB" and all(argument(op, name) is None for name in shard):
                op.arg.extend(utils.MakeArgument(name, value) for name, value in shard.items())


def without_scope(blob: object) -> str:
    return str(blob).split("/", 1)[-1]
