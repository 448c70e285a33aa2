"""Caffe2's observers by name, and its benchmark of a net."""

from __future__ import annotations

import time
from collections import Counter, defaultdict

from .._errors import InvalidArgument
from .._observers import Observer, Span
from ._workspaces import Net


class TimeObserver(Observer):
    """Times are in milliseconds."""

    def __init__(self) -> None:
        self.runs: list[float] = [0, 0.0]
        self.steps: defaultdict[int, list[float]] = defaultdict(lambda: [0, 0.0])
        self.types: dict[int, str] = {}

    def stop(self, span: Span) -> None:
        tally = self.runs if span.kind == "run" else self.steps[span.position]
        tally[0] += 1
        tally[1] += span.seconds * 1000
        self.types[span.position] = span.op

    def average_time(self) -> float:
        """Of a run of the net."""
        return self.runs[1] / max(self.runs[0], 1)

    def operator_times(self) -> list[float]:
        return [total / count for _, (count, total) in sorted(self.steps.items())]

    def average_time_children(self) -> float:
        """Of a run of one operator."""
        return sum(self.operator_times()) / max(len(self.steps), 1)

    def debug_info(self) -> str:
        return f"A run takes {self.average_time():.6f} ms."


class RunCountObserver(Observer):
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def stop(self, span: Span) -> None:
        self.counts[span.kind] += 1

    def debug_info(self) -> str:
        return f"Operators have run {self.counts['step']} times."


def make_observer(name: str) -> Observer:
    kinds = {kind.__name__: kind for kind in (TimeObserver, RunCountObserver)}
    if name not in kinds:
        raise InvalidArgument(f"found the observer {name!r}; expected {' or '.join(kinds)}")
    return kinds[name]()


def benchmark(net: Net, warmup_runs: int, main_runs: int, run_individual: bool) -> list[float]:
    if warmup_runs < 0 or main_runs < 1:
        raise InvalidArgument(
            f"found {warmup_runs} and {main_runs} runs; expected at least 0 and 1"
        )
    for _ in range(warmup_runs):
        net.run()
    start = time.perf_counter()
    for _ in range(main_runs):
        net.run()
    whole = (time.perf_counter() - start) * 1000 / main_runs
    print(f"{net.name}: {whole:.6f} ms a run, {1000 / whole:.1f} runs a second")
    if not run_individual:
        return [whole]

    timer = net.attach(TimeObserver())
    try:
        for _ in range(main_runs):
            net.run()
    finally:
        net.detach(timer)
    times = timer.operator_times()
    by_type: defaultdict[str, float] = defaultdict(float)
    for position, milliseconds in enumerate(times):
        by_type[timer.types[position]] += milliseconds
    for op_type in sorted(by_type, key=by_type.__getitem__, reverse=True):
        print(f"{by_type[op_type]:12.6f} ms {by_type[op_type] / (sum(times) or 1):6.1%}  {op_type}")
    return [whole, *times]
