"""Times a training step in Tazza beside PyTorch, and compares their peak memory.

A step is the forward pass, cross-entropy, the backward pass and the update, called from Python.
Both engines start from the same weights. Each has a process of its own, and they take turns in
short rounds; an engine's time is the median of its best round. Its memory is how far the process's
peak rose above what its imports took.

ratio = PyTorch's / Tazza's, so above 1 Tazza is better. A net whose first losses differ between the
engines has no ratio, and makes the exit status 1.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

Feeds = dict[str, np.ndarray]
Step = Callable[[], float]
CHECKED_STEPS = 3
TOLERANCE = 5e-3


@dataclass(frozen=True)
class Job:
    net: str
    batch: int
    shape: tuple[int, ...]
    optimizer: str
    rate: float
    threads: int = 1
    training_mode: bool = True

    def data(self) -> tuple[Feeds, np.ndarray]:
        rng, shape = np.random.default_rng(0), (self.batch, *self.shape)
        labels = rng.integers(0, 10, self.batch)
        if self.net != "minilm":
            return {"x": rng.standard_normal(shape, np.float32)}, labels
        lengths = rng.integers(shape[1] // 2, shape[1] + 1, (self.batch, 1))
        mask = (np.arange(shape[1]) < lengths).astype(np.int64)
        return {"ids": rng.integers(1, 30522, shape), "mask": mask}, labels


JOBS = {
    job.net: job
    for job in (
        Job("lenet", 64, (1, 28, 28), "adam", 1e-3),
        Job("resnet18", 8, (3, 224, 224), "sgd", 1e-4),
        Job("minilm", 8, (128,), "adamw", 2e-5),
        Job("mobilenet_v2", 8, (3, 224, 224), "sgd", 1e-5),
        Job("mlp", 128, (784,), "adam", 1e-4),
        Job("lstm", 32, (64, 128), "adam", 1e-3),
    )
}
USUAL = ["lenet", "resnet18", "minilm"]


def load_tazza(job: Job, file: Path) -> Callable[[], Step]:
    import tazza

    def start() -> Step:
        feeds, labels = job.data()
        trainer = tazza.Trainer(
            file,
            loss="cross_entropy",
            optimizer=job.optimizer,
            lr=job.rate,
            threads=job.threads,
            training_mode=job.training_mode,
            **({"momentum": 0.9} if job.optimizer == "sgd" else {}),
        )
        return lambda: trainer.step(feeds, labels)

    return start


def load_torch(job: Job, _file: Path) -> Callable[[], Step]:
    import torch
    import torch._dynamo  # which the first optimiser would import
    import training_models

    if job.net == "minilm":
        import transformers.models.bert.modeling_bert  # noqa: F401
    torch.set_num_threads(job.threads)

    def start() -> Step:
        feeds, labels = job.data()
        inputs, target = list(map(torch.from_numpy, feeds.values())), torch.from_numpy(labels)
        net = training_models.build(job.net).train(job.training_mode)
        adam = torch.optim.AdamW if job.optimizer == "adamw" else torch.optim.Adam
        optimizer = (
            torch.optim.SGD(net.parameters(), job.rate, momentum=0.9)
            if job.optimizer == "sgd"
            else adam(net.parameters(), job.rate)
        )

        def step() -> float:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(net(*inputs), target)
            loss.backward()
            optimizer.step()
            return float(loss.item())

        return step

    return start


def mebibytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def serve(engine: str, job: Job, file: Path, pipe: Connection) -> None:
    """Sends the first losses; then, for each duration received, a time and the peak memory."""
    start = (load_tazza if engine == "tazza" else load_torch)(job, file)
    before = mebibytes("VmRSS")
    step = start()
    pipe.send([step() for _ in range(CHECKED_STEPS)])
    while seconds := pipe.recv():
        times: list[float] = []
        while sum(times) < seconds:
            begin = time.perf_counter()
            step()
            times.append(time.perf_counter() - begin)
        pipe.send((statistics.median(times), mebibytes("VmHWM") - before))


def export(job: Job, file: Path) -> None:
    import training_models

    training_models.export(job.net, replace(job, batch=2).data()[0], file)


def compare(job: Job, file: Path, rounds: int, seconds: float) -> float | None:
    """Prints a row, and gives the ratio of the times."""
    pipes, workers, losses = [], [], []
    for engine in ("torch", "tazza"):
        ours, theirs = multiprocessing.Pipe()
        workers.append(
            multiprocessing.Process(target=serve, args=(engine, job, file, theirs), daemon=True)
        )
        workers[-1].start()
        theirs.close()
        pipes.append(ours)
        losses.append(ours.recv())
    agree = np.allclose(*losses, rtol=TOLERANCE, atol=0)
    times, peaks = [np.inf] * 2, [0.0] * 2
    for _ in range(rounds if agree else 0):
        for i, pipe in enumerate(pipes):
            time.sleep(0.05)  # until the other's threads have stopped spinning
            pipe.send(seconds)
            median, peaks[i] = pipe.recv()
            times[i] = min(times[i], median)
    for pipe, worker in zip(pipes, workers, strict=True):
        pipe.send(0)
        worker.join()
    row = f"{job.net:<13}{job.batch:>6}{job.threads:>8}"
    if not agree:
        print(f"{row}  WRONG: PyTorch's losses are {losses[0]}, and Tazza's {losses[1]}")
        return None
    row += f"{times[0] * 1e3:>12.2f}{times[1] * 1e3:>10.2f}{times[0] / times[1]:>7.2f}"
    print(f"{row}{peaks[0]:>13.0f}{peaks[1]:>11.0f}{peaks[0] / peaks[1]:>7.2f}", flush=True)
    return times[0] / times[1]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("nets", nargs="*", help=f"of {', '.join(JOBS)}; by default the first three")
    add("--threads", type=int, nargs="+", default=[1, 2])
    add("--batch", type=int, help="instead of each net's own")
    add("--size", type=int, help="the side of an ImageNet picture, or the length of a text")
    add("--frozen", action="store_true", help="BatchNorm keeps its stored statistics")
    add("--rounds", type=int, default=3)
    add("--seconds", type=float, default=0.5, help="of each round")
    add("--models", type=Path, help="a folder in which to keep the exported files")
    args = parser.parse_args()
    if unknown := set(args.nets) - set(JOBS):
        parser.error(f"there is no net {', '.join(sorted(unknown))}")
    return args


def job_for(net: str, args: argparse.Namespace) -> Job:
    job = replace(JOBS[net], batch=args.batch or JOBS[net].batch, training_mode=not args.frozen)
    if args.size and net == "minilm":
        return replace(job, shape=(args.size,))
    if args.size and job.shape[0] == 3:
        return replace(job, shape=(3, args.size, args.size))
    return job


def main() -> int:
    args = parse_arguments()
    multiprocessing.set_start_method("spawn")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    print("net           batch threads  PyTorch ms  Tazza ms  ratio  PyTorch MiB  Tazza MiB  ratio")
    ratios: dict[int, list[float | None]] = {threads: [] for threads in args.threads}
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.models or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for job in (job_for(net, args) for net in args.nets or USUAL):
            file = folder / f"{job.net}_{job.shape[-1]}.onnx"
            if not file.exists():
                with multiprocessing.Pool(1) as pool:
                    pool.apply(export, (job, file))
            for threads, found in ratios.items():
                found.append(
                    compare(replace(job, threads=threads), file, args.rounds, args.seconds)
                )
    for threads, found in ratios.items():
        if None not in found:
            mean = statistics.geometric_mean(filter(None, found))
            print(f"geometric mean of the time ratios, {threads} thread(s): {mean:.2f}")
    return int(any(None in found for found in ratios.values()))


if __name__ == "__main__":
    sys.exit(main())
