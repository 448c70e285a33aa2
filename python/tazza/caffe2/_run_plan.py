"""Runs a PlanDef: loops and threads around the nets of a workspace."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from .._errors import InvalidArgument, InvalidType
from . import caffe2_pb2


class _Plan:
    def __init__(self, proto: caffe2_pb2.PlanDef) -> None:
        self.definitions = {net.name: net for net in proto.network}
        self.nets: weakref.WeakSet[Any] = weakref.WeakSet()
        self.lock = threading.Lock()
        self.errors: list[BaseException] = []

    def fail(self, error: BaseException) -> None:
        """The first error is the plan's, and stops all its threads."""
        self.errors.append(error)
        with self.lock:
            nets = list(self.nets)
        for net in nets:
            net.cancel()

    def create_net(self, workspace: Any, name: str) -> Any:
        if name not in self.definitions:
            raise InvalidArgument(f'a step runs the net "{name}", which its plan does not have')
        net = workspace.create_net(self.definitions[name], overwrite=True)
        with self.lock:
            self.nets.add(net)
        return net

    def start(self, work: Callable[[], object]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self.fail(error)

        thread = threading.Thread(target=guarded, name="tazza.plan")
        thread.start()
        return thread

    def run_together(self, works: Sequence[Callable[[], object]]) -> None:
        threads = [self.start(work) for work in works]
        try:
            for thread in threads:
                thread.join()
        except BaseException as interrupt:
            self.fail(interrupt)
            raise

    @contextmanager
    def reporting(self, reports: Sequence[tuple[float, Callable[[], object]]]) -> Iterator[None]:
        """Does each report every so many seconds, and once more at the end."""
        over = threading.Event()

        def repeat(seconds: float, report: Callable[[], object]) -> None:
            while not over.wait(seconds):
                report()
            report()

        threads = [self.start(partial(repeat, *report)) for report in reports]
        try:
            yield
        finally:
            over.set()
            for thread in threads:
                thread.join()


class _Step:
    """A step whose nets have been created."""

    def __init__(self, plan: _Plan, workspace: Any, proto: caffe2_pb2.ExecutionStep) -> None:
        if proto.network and proto.substep:
            raise InvalidArgument(f'step "{proto.name}" has both nets and substeps')
        self.plan, self.workspace, self.proto = plan, workspace, proto
        self.reports: list[tuple[float, Callable[[], object]]] = []
        self.parts: list[Callable[[], object]] = []
        for name in proto.network:
            self.parts.append(plan.create_net(workspace, name).run)
        for substep in proto.substep:
            if substep.run_every_ms:
                self.reports.append(
                    (substep.run_every_ms / 1000, _prepare(plan, workspace, substep))
                )
            else:
                self.parts.append(_prepare(plan, workspace, substep))
        if proto.report_net:
            report = plan.create_net(workspace, proto.report_net)
            self.reports.append((proto.report_interval, report.run))

    def should_stop(self) -> bool:
        name = self.proto.should_stop_blob
        if self.plan.errors or not name:
            return bool(self.plan.errors)
        flag = self.workspace.create_blob(name).get()
        if flag is not None and (getattr(flag, "dtype", None) != "bool" or flag.size != 1):
            raise InvalidType(f'should_stop_blob "{name}": found {flag!r}; expected one bool')
        return bool(flag)

    def run_round(self) -> bool:
        """False if the step is to stop."""
        instances = max(self.proto.num_concurrent_instances, 1)
        if self.proto.substep and (self.proto.concurrent_substeps or instances > 1):
            self.plan.run_together(self.parts * instances)
            return not self.should_stop()
        for part in self.parts:
            part()
            if self.should_stop():
                return False
        return True

    def run(self) -> None:
        rounds: Any = range(self.proto.num_iter if self.proto.HasField("num_iter") else 1)
        if self.proto.should_stop_blob and not self.proto.only_once:
            rounds = itertools.count()
        with self.plan.reporting(self.reports):
            for _ in rounds:
                if not self.run_round():
                    break


def _prepare(plan: _Plan, workspace: Any, proto: caffe2_pb2.ExecutionStep) -> Callable[[], None]:
    if proto.create_workspace:
        return lambda: _Step(plan, type(workspace)(workspace), proto).run()
    return _Step(plan, workspace, proto).run


def run(workspace: Any, proto: caffe2_pb2.PlanDef) -> None:
    plan = _Plan(proto)
    for step in proto.execution_step:
        try:
            _prepare(plan, workspace, step)()
        except Exception as error:
            plan.fail(error)
        if plan.errors:
            raise plan.errors[0]
