"""Measure what decides how far data-parallel training scales, and work out the rest.

    python bench/cluster.py [NAME...]

Times the steps of `tazza train` on one rank and on two, and all-reduce between two ranks, through
shared memory and through TCP. Every rank has one thread, and all are on this machine.
Needs Open MPI, and what training.py needs.
"""

from __future__ import annotations

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

COMMAND = os.environ.get("TAZZA", str(Path(__file__).resolve().parents[1] / "build/tazza"))
MPIRUN = "mpirun --allow-run-as-root --oversubscribe -n 2 --mca pml ob1".split()
LOOPBACK = "--mca oob_tcp_if_include lo --mca btl_tcp_if_include lo".split()
TRANSPORTS = {"shared memory": "self,vader", "TCP": "self,tcp"}
BUCKET_BYTES = 4 << 20
# Bytes a second, and seconds for one message: what such links are sold as, not measurements.
LINKS = {
    "1 Gbit/s": (1e9 / 8, 50e-6),
    "10 Gbit/s": (1e10 / 8, 25e-6),
    "100 Gbit/s": (1e11 / 8, 2e-6),
}


@dataclass
class Workload:
    batch: int
    steps: int  # in an epoch
    sample: dict[str, tuple[int, ...]]


WORKLOADS = {
    "lenet": Workload(64, 300, {"x": (1, 28, 28)}),
    "resnet18": Workload(8, 3, {"x": (3, 224, 224)}),
    "minilm": Workload(8, 2, {"ids": (128,), "mask": (128,)}),
}


def launcher(transport: str) -> list[str]:
    return [*MPIRUN, *LOOPBACK, "--mca", "btl", TRANSPORTS[transport]]


def time_all_reduce() -> None:
    """One rank's part. It goes through Caffe2's operator, which shares the command's code."""
    from tazza.caffe2 import core, workspace

    workspace.RunOperatorOnce(core.CreateOperator("MPICreateCommonWorld", [], "world"))
    net = core.Net("sum")
    workspace.FeedBlob("x", np.zeros(1, np.float32))
    net.MPIAllreduce(["world", "x"], "x")
    workspace.CreateNet(net)
    for size, repeats in (4, 1000), (BUCKET_BYTES, 10):
        workspace.FeedBlob("x", np.zeros(size // 4, np.float32))
        times = []
        for _ in range(7):
            start = time.perf_counter()
            workspace.RunNet(net, repeats)
            times.append((time.perf_counter() - start) / repeats)
        if os.environ["OMPI_COMM_WORLD_RANK"] == "0":
            print(statistics.median(times))


def make_files(name: str, folder: Path) -> None:
    import training_models

    work, rng = WORKLOADS[name], np.random.default_rng(0)
    for ranks in 1, 2:
        count = work.batch * work.steps * ranks
        makers = {
            "x": lambda shape: rng.standard_normal(shape, np.float32),
            "ids": lambda shape: rng.integers(0, 30000, shape),
            "mask": lambda shape: np.ones(shape, np.int64),
        }
        feeds = {key: makers[key]((count, *shape)) for key, shape in work.sample.items()}
        np.savez(folder / f"{name}-{ranks}.npz", **feeds, labels=rng.integers(0, 10, count))
    if not (model := folder / f"{name}.onnx").exists():
        training_models.export(name, {key: value[:2] for key, value in feeds.items()}, model)


def time_step(name: str, folder: Path, transport: str | None) -> tuple[float, int]:
    """Seconds in the best of a few epochs, and the number of parameters."""
    work, data = WORKLOADS[name], folder / f"{name}-{2 if transport else 1}.npz"
    words = [COMMAND, "train", folder / f"{name}.onnx", "--data", data, "-o", folder / "out.onnx"]
    words += f"--batch {work.batch} --epochs 3 --threads 1 --training-mode".split()
    words += ["--checkpoint-every", "1000000"]
    text = subprocess.check_output(
        [*launcher(transport), *words] if transport else words, text=True
    )
    seconds = min(map(float, re.findall(r"([\d.]+) s$", text, re.MULTILINE)))
    return seconds / work.steps, int(text.split()[0])


def efficiency(ranks: int, compute: float, size: int, link: str, floor: float) -> float:
    """`floor` is the time for each byte that two ranks need even with no wire between them."""
    speed, latency = LINKS[link]
    buckets = math.ceil(size / BUCKET_BYTES)
    carrying = 2 * (ranks - 1) / ranks * size * (1 / speed + floor)
    waiting = (2 * (ranks - 1) * buckets + (buckets + 2) * math.log2(ranks)) * latency
    return compute / (compute + carrying + waiting)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKLOADS))
    parser.add_argument("--folder", type=Path, help="keeps the models and data, for another run")
    parser.add_argument("--as-rank", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_rank:
        time_all_reduce()
        return

    per_byte = {}
    for transport in TRANSPORTS:
        words = [*launcher(transport), sys.executable, __file__, "--as-rank"]
        least, bucket = map(float, subprocess.check_output(words).split())
        per_byte[transport] = bucket / BUCKET_BYTES
        print(f"{transport}: sums 4 bytes in {least * 1e6:.1f} us, 4 MiB in {bucket * 1e3:.2f} ms")

    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.folder or Path(temporary)
        for name in arguments.names or WORKLOADS:
            if not (folder / f"{name}-2.npz").exists():
                make_files(name, folder)
            compute, parameters = time_step(name, folder, None)
            size = 4 * parameters
            print(f"\n{name}, batch {WORKLOADS[name].batch}: {size / 1e6:.2f} MB of gradients")
            print(f"  one rank: {compute * 1e3:.1f} ms a step")
            for transport in TRANSPORTS:
                found, _ = time_step(name, folder, transport)
                expected = compute + size * per_byte[transport]
                print(f"  two, {transport}: {found * 1e3:.1f} ms (predicted {expected * 1e3:.1f})")
            for link in LINKS:
                shares = {
                    n: efficiency(n, compute, size, link, per_byte["TCP"]) for n in (2, 8, 64, 512)
                }
                print(f"  {link}:", ", ".join(f"{n} ranks {e:.0%}" for n, e in shares.items()))


if __name__ == "__main__":
    main()
