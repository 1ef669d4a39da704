"""The builders of ExecutionStep and PlanDef messages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self, TypeAlias

from doppio import _core
from doppio.caffe2 import caffe2_pb2
from doppio.caffe2._blobs import Blob, ScopedName
from doppio.caffe2._messages import as_name
from doppio.caffe2._net import Net, unique_name

Work: TypeAlias = "ExecutionStep | Net | Sequence[Work] | None"


def get_net_name(netlike: Net | caffe2_pb2.NetDef | str) -> str:
    return netlike.name if isinstance(netlike, caffe2_pb2.NetDef) else str(netlike)


class _HoldsNets:
    def __init__(self) -> None:
        self._nets: dict[str, Net] = {}

    def _hold(self, net: Net) -> bool:
        """Whether it is new."""
        is_new = net.Name() not in self._nets
        if self._nets.setdefault(net.Name(), net) is not net:
            raise _core.Error(f'two nets are called "{net}"')
        return is_new

    def Nets(self) -> list[Net]:
        return list(self._nets.values())

    def get_all_attributes(self, name: str) -> list[Any]:
        return [value for net in self._nets.values() for value in net.get_attributes(name)]


class ExecutionStep(_HoldsNets):
    """Runs nets, or other steps, so many times or until a blob is true."""

    _names_used: ClassVar[set[str]] = set()

    def __init__(self, name: str | None, nets: Net | Iterable[Net] | None = None, num_iter: int | None = None) -> None:
        super().__init__()
        self._step = caffe2_pb2.ExecutionStep(name=name or unique_name("step", self._names_used), num_iter=num_iter)
        self._substeps: list[ExecutionStep] = []
        self._is_copied = False
        for net in [nets] if isinstance(nets, Net) else dict.fromkeys(nets or ()):
            self.AddNet(net)

    def _editable(self) -> caffe2_pb2.ExecutionStep:
        if self._is_copied:
            raise _core.Error(f'step "{self}" is already part of a plan or a step, which would not see the change')
        return self._step

    def _copy_into(self, steps: Any) -> bool:
        """An empty step is left out."""
        self._is_copied = True
        if self.HasNets() or self.HasSubsteps():
            steps.append(self._step)
        return self.HasNets() or self.HasSubsteps()

    def _net_names(self) -> Iterator[str]:
        for substep in self._substeps:
            yield from substep._net_names()
        yield from self._step.network
        if self._step.report_net:
            yield self._step.report_net

    def Name(self) -> str:
        return self._step.name

    def __str__(self) -> str:
        return self._step.name

    def Proto(self) -> caffe2_pb2.ExecutionStep:
        return self._step

    def HasNets(self) -> bool:
        return bool(self._step.network)

    def HasSubsteps(self) -> bool:
        return bool(self._step.substep)

    def Substeps(self) -> list[ExecutionStep]:
        return self._substeps

    def get_net(self, name: str) -> Net:
        return self._nets[name]

    def AddNet(self, net: Net) -> Self:
        if self.HasSubsteps():
            raise _core.Error(f'step "{self}" cannot have both nets and substeps')
        self._editable().network.append(net.Name())
        self._hold(net)
        return self

    def AddSubstep(self, substep: ExecutionStep) -> Self:
        if self.HasNets():
            raise _core.Error(f'step "{self}" cannot have both nets and substeps')
        if substep._copy_into(self._editable().substep):
            self._substeps.append(substep)
            for net in substep.Nets():
                self._hold(net)
        return self

    def SetIter(self, num_iter: int) -> None:
        self._editable().num_iter = num_iter

    def SetShouldStopBlob(self, should_stop_blob: Blob) -> None:
        self._editable().should_stop_blob = as_name(should_stop_blob)

    def SetOnlyOnce(self, only_once: bool) -> None:
        self._editable().only_once = only_once

    def SetConcurrentSubsteps(self, concurrent_substeps: bool) -> None:
        self._editable().concurrent_substeps = concurrent_substeps

    def SetNumConcurrentInstances(self, num_concurrent_instances: int) -> None:
        self._editable().num_concurrent_instances = num_concurrent_instances

    def SetCreateWorkspace(self, create_workspace: bool) -> None:
        self._editable().create_workspace = create_workspace

    def RunEveryMillis(self, interval: int) -> None:
        """Runs the step that often while its siblings run, and once after them."""
        self._editable().run_every_ms = interval

    def SetReportNet(self, report_net: Net, report_interval: int) -> None:
        """The interval is in seconds."""
        self._editable().report_net = report_net.Name()
        self._step.report_interval = report_interval
        self._hold(report_net)


class Plan(_HoldsNets):
    """Steps to run in order. It copies a net as the net is when its step is added."""

    def __init__(self, name_or_step: str | ExecutionStep) -> None:
        super().__init__()
        self._plan = caffe2_pb2.PlanDef(name=str(name_or_step))
        self._steps: list[ExecutionStep] = []
        if isinstance(name_or_step, ExecutionStep):
            self.AddStep(name_or_step)

    def __str__(self) -> str:
        return self._plan.name

    def Proto(self) -> caffe2_pb2.PlanDef:
        return self._plan

    def Steps(self) -> list[ExecutionStep]:
        return self._steps

    def AddNets(self, nets: Iterable[Net]) -> None:
        self._plan.network.extend([net.Proto() for net in nets if self._hold(net)])

    def AddStep(self, step: ExecutionStep) -> None:
        if step._copy_into(self._plan.execution_step):
            self._steps.append(step)
            self.AddNets(map(step.get_net, step._net_names()))


def execution_step(
    default_name: str | None,
    steps_or_nets: Work,
    num_iter: int | None = None,
    report_net: Net | None = None,
    report_interval: int | None = None,
    concurrent_substeps: bool | None = None,
    should_stop_blob: Blob | None = None,
    only_once: bool | None = None,
    num_concurrent_instances: int | None = None,
    create_workspace: bool = False,
    run_every_ms: int | None = None,
) -> ExecutionStep:
    """A step that runs `num_iter` times, or once, or until `should_stop_blob` is true after a net or substep."""
    if should_stop_blob is not None and num_iter is not None:
        raise _core.Error("give one of num_iter and should_stop_blob")
    step = ExecutionStep(default_name, num_iter=1 if should_stop_blob is None and num_iter is None else num_iter)
    step.Proto().MergeFrom(
        caffe2_pb2.ExecutionStep(
            should_stop_blob=None if should_stop_blob is None else as_name(should_stop_blob),
            only_once=only_once,
            concurrent_substeps=concurrent_substeps,
            num_concurrent_instances=num_concurrent_instances,
            create_workspace=create_workspace or None,
            run_every_ms=run_every_ms or None,
        )
    )
    if report_net is not None:
        if report_interval is None:
            raise _core.Error("a report_net needs a report_interval")
        step.SetReportNet(report_net, report_interval)

    if not isinstance(steps_or_nets, ExecutionStep | Net | list | tuple | None):
        raise _core.Error(f"a step runs nets or steps, got {type(steps_or_nets).__name__}")
    parts = [steps_or_nets] if isinstance(steps_or_nets, ExecutionStep | Net) else steps_or_nets or []
    only_nets = all(isinstance(part, Net) for part in parts)
    for part in parts:
        step.AddNet(part) if only_nets and isinstance(part, Net) else step.AddSubstep(to_execution_step(part))
    return step


def scoped_execution_step(name: str | None, *args: Any, **kwargs: Any) -> ExecutionStep:
    return execution_step(name and ScopedName(name), *args, **kwargs)


def to_execution_step(step_or_nets: Work, default_name: str | None = None) -> ExecutionStep:
    return step_or_nets if isinstance(step_or_nets, ExecutionStep) else execution_step(default_name, step_or_nets)
