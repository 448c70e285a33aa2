"""Times Tazza beside MindSpore on the networks of tests/mindir/nets.py.

MindSpore exports each one, and then runs the cell itself, compiled in graph mode for the input's
fixed shape. Tazza runs the file, whose sizes may be dynamic. Each has a process of its own, with as
many threads for kernels. They take turns in short rounds, and an engine's time is the median of its
best round.

ratio = MindSpore's time / Tazza's, so above 1 Tazza is faster. A model whose results differ by more
than 1e-4 of the largest has no ratio, and makes the exit status 1.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path += [str(TESTS / "mindir"), str(TESTS / "python")]
ANSWER = "seconds: "  # MindSpore prints things of its own


def median_time(run: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def serve(stem: Path, threads: int) -> None:
    """MindSpore's side: exports a network, and times a round for each line that it is sent."""
    import export
    import mindspore as ms
    import nets

    ms.set_context(mode=ms.GRAPH_MODE)
    ms.device_context.cpu.op_tuning.threads_num(threads)
    make, runs = (nets.LARGE | nets.SMALL)[stem.name]
    cell = export.export(make, runs, stem)
    inputs = [ms.Tensor(x) for x in runs[0]]
    for line in sys.stdin:
        print(f"{ANSWER}{median_time(lambda: cell(*inputs).asnumpy(), float(line))}", flush=True)


def ask(peer: subprocess.Popen[str], seconds: float) -> float:
    assert peer.stdin and peer.stdout
    print(seconds, file=peer.stdin, flush=True)
    for line in peer.stdout:
        if line.startswith(ANSWER):
            return float(line.removeprefix(ANSWER))
    sys.exit("MindSpore failed; name a Python that has it with --python")


def compare(stem: Path, arguments: argparse.Namespace) -> bool:
    from mindir_runs import stored_runs

    import tazza

    command = [arguments.python, __file__, f"--serve={stem}", f"--threads={arguments.threads}"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:
        ask(peer, 0)
        model = stem.with_suffix(".mindir")
        inputs, (expected,) = stored_runs(model)[0][0]
        session = tazza.InferenceSession(model, threads=arguments.threads)
        feeds = {port.name: x for port, x in zip(session.get_inputs(), inputs, strict=True)}
        error = np.abs(session.run(None, feeds)[0] - expected).max() / np.abs(expected).max()
        if not error <= 1e-4:
            print(f"{stem.name:16}wrong results")
            return False
        rounds = []
        for _ in range(arguments.rounds):
            theirs = ask(peer, arguments.seconds)
            time.sleep(0.1)  # its threads spin for a while
            rounds.append(
                [theirs, median_time(lambda: session.run(None, feeds), arguments.seconds)]
            )
    theirs, ours = np.min(rounds, axis=0) * 1e3
    print(f"{stem.name:16}{theirs:14.2f}{ours:10.2f}{theirs / ours:7.2f}{error:9.0e}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=["resnet18", "mobilenet_v2", "encoder"])
    parser.add_argument("--python", default=sys.executable, help="one that has MindSpore")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.2, help="of each engine's round")
    parser.add_argument("--serve", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve(arguments.serve, arguments.threads)
        return 0
    print(f"{'model':16}{'MindSpore ms':>14}{'Tazza ms':>10}{'ratio':>7}{'error':>9}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        right = [compare(Path(folder, name), arguments) for name in arguments.names]
    return int(not all(right))


if __name__ == "__main__":
    sys.exit(main())
