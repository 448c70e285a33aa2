"""Times a GPU back end at batch 1 against ONNX Runtime's CUDA provider, or else PyTorch (Linux).

A run goes from NumPy arrays to NumPy arrays, so it includes the copies. The method is that of
versus.py. With f32 the peer may not use TF32; with bf16 it may. There is no peer on OpenCL, so for
that back end the peer runs on the CPU, and the ratio says nothing of a GPU.

ratio = the peer's median / Tazza's median. On CUDA its floor is 1.0, and its target 1.5.
The exit status is 1 if Tazza fails, is wrong, or leaves a step to another back end.
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import dataclass

import graphs
import versus
import workloads
from versus import Absent, Run, require

NAMES = ["resnet50", "mobilenet_v2", "minilm"]


@dataclass(frozen=True)
class Job(versus.Job):
    backend: str

    @property
    def cuda_device(self) -> int | None:
        kind, _, number = self.backend.partition(":")
        return int(number or 0) if kind == "cuda" else None


class Tazza(versus.Tazza):
    def open(self, job: Job) -> Run:
        session = self.module.InferenceSession(
            job.file, threads=job.threads, precision=job.precision, backends=[job.backend]
        )
        return lambda feeds: session.run(None, feeds)


class OnnxRuntime(versus.OnnxRuntime):
    def open(self, job: Job) -> Run:
        if job.cuda_device is None:
            return super().open(job)
        provider = "CUDAExecutionProvider"
        if provider not in self.module.get_available_providers():
            raise Absent("this build has no CUDA provider")
        if hasattr(self.module, "preload_dlls"):
            self.module.preload_dlls()
        settings = {"device_id": job.cuda_device, "use_tf32": int(job.precision != "f32")}
        session = self.module.InferenceSession(job.file, providers=[(provider, settings)])
        if provider not in session.get_providers():
            raise Absent("its CUDA provider does not start")
        session.disable_fallback()
        return lambda feeds: session.run(None, feeds)


class PyTorch:
    def __init__(self) -> None:
        self.module = require("torch")
        self.version = self.module.__version__

    def open(self, job: Job) -> Run:
        import torch_graph

        torch = self.module
        torch.set_num_threads(job.threads)
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = job.precision != "f32"
        torch.backends.cuda.matmul.allow_tf32 = job.precision != "f32"
        if job.cuda_device is not None:
            torch.cuda.set_device(job.cuda_device)
        return torch_graph.Model(
            job.file, job.inputs[0], "cpu" if job.cuda_device is None else "cuda"
        )


# Each engine's process imports this file too.
PEERS = {"onnxruntime": OnnxRuntime, "pytorch": PyTorch}
versus.ENGINES.update(PEERS, tazza=Tazza)


def choose_peer(job: Job, names: list[str]) -> str | None:
    for name in names:
        worker = versus.Worker()
        try:
            if version := worker.ask("load", name):
                worker.ask("start", job)
                where = "the CPU" if job.cuda_device is None else job.backend
                print(f"The peer is {name} {version}, on {where}.")
                return name
            print(f"{name} is not installed.")
        except versus.Failure as failure:
            print(f"{name} is no peer here: {failure}")
        finally:
            worker.close()
    return None


def job_for(name: str, args: argparse.Namespace) -> Job:
    work = workloads.from_graph(graphs, name, batch=1, stretch=1, vary=False)
    return Job(str(work.file), work.inputs, 1, args.precision, False, args.backend)


def compare(name: str, engines: list[str], args: argparse.Namespace) -> versus.Row:
    job = job_for(name, args)
    expected = list(map(versus.OnnxRuntime().open(job), job.inputs))
    trials = {engine: versus.Trial() for engine in engines}
    versus.measure_warm(job, trials, expected, args.seconds)
    limit = versus.LIMITS[args.precision]
    scores = {engine: versus.score(trial, limit) for engine, trial in trials.items()}
    return versus.Row(name, job.threads, limit, scores, versus.ratio(scores, "median_ms"), None)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("names", metavar="NAME", nargs="*", help=f"of graphs.py (default: {', '.join(NAMES)})")
    add("--backend", default="cuda", help="such as cuda:1 or opencl (default: cuda)")
    add("--peer", choices=list(PEERS), help="default: the first that works")
    add("--precision", choices=["f32", "bf16"], default="f32")
    add("--seconds", type=float, default=2.0, help="for each engine in each row (default: 2)")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in graphs.GRAPHS]:
        parser.error(f"unknown: {', '.join(unknown)}; choose from {', '.join(graphs.GRAPHS)}")
    peer = choose_peer(job_for("mlp", args), [args.peer] if args.peer else list(PEERS))
    engines = ["tazza", peer] if peer else ["tazza"]
    print(f"{args.backend}, {args.precision}; ms: median / min")
    print(versus.line("graph", "threads", engines, ["ratio", "error"]), flush=True)
    rows = []
    for name in args.names or NAMES:
        rows.append(compare(name, engines, args))
        versus.print_row(rows[-1], cold=False)
    mean = versus.show(versus.geometric_mean(rows, "ratio"), ".2f")
    print(versus.line("geometric mean", "", [""] * len(engines), [mean]))
    return int(any(row.engines["tazza"].status != "ok" for row in rows))


if __name__ == "__main__":
    sys.exit(main())
