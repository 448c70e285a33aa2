"""Plan and ExecutionStep: build a PlanDef, which says in what order and how often nets run."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from . import caffe2_pb2
from ._blob_reference import BlobReference, ScopedName
from ._checks import expect
from ._net import Net, claim_name, variants


class ExecutionStep:
    """Runs either nets or other steps. It cannot change once a plan or a step has taken it."""

    _step_names_used: ClassVar[set[str]] = set()

    def __init__(
        self, name: str, nets: Net | Iterable[Net] | None = None, num_iter: int | None = None
    ) -> None:
        name = claim_name(variants(name or "step", "_", 1), ExecutionStep._step_names_used)
        self._step = caffe2_pb2.ExecutionStep(name=name, num_iter=num_iter)
        self._nets: dict[str, Net] = {}
        self._substeps: list[ExecutionStep] = []
        self._taken = False
        listed: Iterable[Net] | None = [nets] if isinstance(nets, Net) else nets
        for net in listed or ():
            self.AddNet(net)

    def Name(self) -> str:
        return str(self._step.name)

    def __str__(self) -> str:
        return self.Name()

    def Proto(self) -> caffe2_pb2.ExecutionStep:
        return self._step

    def HasNets(self) -> bool:
        return bool(self._step.network)

    def HasSubsteps(self) -> bool:
        return bool(self._step.substep)

    def Nets(self) -> list[Net]:
        """Its own nets and those of its substeps."""
        return list(self._nets.values())

    def get_net(self, name: str) -> Net:
        return self._nets[name]

    def Substeps(self) -> list[ExecutionStep]:
        return self._substeps

    def _set(self, **fields: object) -> None:
        expect(not self._taken, f"step {self} is already part of a plan or of another step")
        self._step.MergeFrom(caffe2_pb2.ExecutionStep(**fields))

    def SetIter(self, num_iter: int) -> None:
        self._set(num_iter=num_iter)

    def SetCreateWorkspace(self, create_workspace: bool) -> None:
        self._set(create_workspace=create_workspace)

    def SetNumConcurrentInstances(self, num_concurrent_instances: int) -> None:
        self._set(num_concurrent_instances=num_concurrent_instances)

    def SetOnlyOnce(self, only_once: bool) -> None:
        self._set(only_once=only_once)

    def SetShouldStopBlob(self, should_stop_blob: BlobReference) -> None:
        """Repeats the step until this blob is true."""
        self._set(should_stop_blob=str(should_stop_blob))

    def RunEveryMillis(self, interval: int) -> None:
        """Runs the step on a timer for as long as its siblings run, and once more at their end."""
        self._set(run_every_ms=interval)

    def SetReportNet(self, report_net: Net, report_interval: int) -> None:
        """Runs a net every so many seconds while the step runs, and once more at its end."""
        self._set(report_net=report_net.Name(), report_interval=report_interval)
        self._nets[report_net.Name()] = report_net

    def SetConcurrentSubsteps(self, concurrent_substeps: bool) -> None:
        expect(not self.HasNets(), f"step {self} has nets, so it cannot have substeps")
        self._set(concurrent_substeps=concurrent_substeps)

    def AddSubstep(self, substep: ExecutionStep) -> ExecutionStep:
        expect(not self.HasNets(), f"step {self} has nets, so it cannot have substeps")
        if substep.HasNets() or substep.HasSubsteps():
            self._set(substep=[substep.Proto()])
            self._nets.update(substep._nets)
            self._substeps.append(substep)
        substep._taken = True
        return self

    def AddNet(self, net: Net) -> ExecutionStep:
        expect(not self.HasSubsteps(), f"step {self} has substeps, so it cannot have nets")
        expect(isinstance(net, Net), f"found {type(net).__name__}; expected a Net")
        self._set(network=[net.Name()])
        self._nets[net.Name()] = net
        return self

    def get_all_attributes(self, name: str) -> list[Any]:
        return [item for net in self.Nets() for item in net.get_attributes(name)]


class Plan:
    """Steps that workspace.RunPlan runs in turn."""

    def __init__(self, name_or_step: str | ExecutionStep) -> None:
        if not isinstance(name_or_step, (str, ExecutionStep)):
            raise ValueError(f"found {name_or_step!r}; expected a name or an ExecutionStep")
        self._plan = caffe2_pb2.PlanDef(name=str(name_or_step))
        self._nets: dict[str, Net] = {}
        self._steps: list[ExecutionStep] = []
        if isinstance(name_or_step, ExecutionStep):
            self.AddStep(name_or_step)

    def __str__(self) -> str:
        return str(self._plan.name)

    def Proto(self) -> caffe2_pb2.PlanDef:
        return self._plan

    def Nets(self) -> list[Net]:
        return list(self._nets.values())

    def Steps(self) -> list[ExecutionStep]:
        return self._steps

    def AddNets(self, nets: Iterable[Net]) -> None:
        for net in nets:
            if net.Name() not in self._nets:
                self._nets[net.Name()] = net
                self._plan.network.append(net.Proto())

    def AddStep(self, step: ExecutionStep) -> None:
        expect(isinstance(step, ExecutionStep), f"found {step!r}; expected an ExecutionStep")
        step._taken = True
        if step.HasNets() or step.HasSubsteps():
            self._plan.execution_step.append(step.Proto())
            self._steps.append(step)
            self.AddNets(step.Nets())

    def get_all_attributes(self, name: str) -> list[Any]:
        return [item for net in self.Nets() for item in net.get_attributes(name)]

    @classmethod
    def create_from_proto(cls, plan_proto: caffe2_pb2.PlanDef) -> Plan:
        plan = cls(plan_proto.name)
        plan._plan = copy.deepcopy(plan_proto)
        plan._nets = {proto.name: Net(proto) for proto in plan_proto.network}
        for name, net in plan._nets.items():
            net.Proto().name = name  # the steps refer to it

        def rebuild(proto: caffe2_pb2.ExecutionStep) -> ExecutionStep:
            step = ExecutionStep(proto.name, [plan._nets[name] for name in proto.network])
            for substep in proto.substep:
                step.AddSubstep(rebuild(substep))
            step._step.CopyFrom(proto)
            return step

        plan._steps = [rebuild(proto) for proto in plan_proto.execution_step]
        return plan


def execution_step(
    default_name: str,
    steps_or_nets: ExecutionStep | Net | Sequence[Any] | None,
    num_iter: int | None = None,
    report_net: Net | None = None,
    report_interval: int | None = None,
    concurrent_substeps: bool | None = None,
    should_stop_blob: BlobReference | None = None,
    only_once: bool | None = None,
    num_concurrent_instances: int | None = None,
    create_workspace: bool = False,
    run_every_ms: int | None = None,
) -> ExecutionStep:
    """A step that runs `num_iter` times, by default once, or until `should_stop_blob` is true."""
    expect(should_stop_blob is None or num_iter is None, "give num_iter or should_stop_blob")
    step = ExecutionStep(default_name)
    if should_stop_blob is None:
        step.SetIter(1 if num_iter is None else num_iter)
    else:
        step.SetShouldStopBlob(should_stop_blob)
    step._set(
        concurrent_substeps=concurrent_substeps,
        only_once=only_once,
        num_concurrent_instances=num_concurrent_instances,
        create_workspace=create_workspace or None,
        run_every_ms=run_every_ms or None,
    )
    if report_net is not None:
        expect(report_interval is not None, "report_net needs a report_interval")
        step.SetReportNet(report_net, report_interval or 0)
    parts = [steps_or_nets] if isinstance(steps_or_nets, (ExecutionStep, Net)) else steps_or_nets
    if not isinstance(parts or [], (list, tuple)):
        raise ValueError(f"found {parts!r}; expected a step, a net, or a list of them")
    only_nets = all(isinstance(part, Net) for part in parts or ())
    for part in parts or ():
        if only_nets and isinstance(part, Net):
            step.AddNet(part)
        else:
            step.AddSubstep(to_execution_step(part))
    return step


def to_execution_step(step_or_nets: Any, default_name: str | None = None) -> ExecutionStep:
    if isinstance(step_or_nets, ExecutionStep):
        return step_or_nets
    return execution_step(default_name or "", step_or_nets)


def scoped_execution_step(name: str, *args: Any, **kwargs: Any) -> ExecutionStep:
    return execution_step(name and ScopedName(name), *args, **kwargs)
