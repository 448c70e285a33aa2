"""Times tazza.caffe2 side by side with real Caffe2, and checks its results.

Both run the same code, each in a process of its own with the same number of threads. They take
turns in short rounds, and the one that waits is suspended.

ratio = Caffe2's median / Tazza's median, so above 1 Tazza is faster.
error = max|got - expected| / max|expected|, expected from Caffe2; for pictures, in steps of a byte.
The result of a training net, from caffe2_training.py, is its loss in the second step.
A result past the limit gets no ratio. The exit status is 1 then, or if a ratio is below its floor.

Real Caffe2 is part of PyTorch 1.10:
    micromamba create -p DIR -c conda-forge 'pytorch=1.10.*=cpu*' 'protobuf<3.21' 'numpy<1.24' \\
        future six
The nets are those of github.com/caffe2/models: models/style_crayon/ has init_net.pb and
predict_net.pb, and graphs/NAME/ has predict_net.pb.
"""

from __future__ import annotations

import argparse
import importlib
import json
import math
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PACKAGES = {"caffe2": "caffe2.python", "tazza": "tazza.caffe2"}
INPUTS = {
    "resnet50": (1, 3, 224, 224),
    "squeezenet": (1, 3, 227, 227),
    "shufflenet": (1, 3, 224, 224),
    "style_crayon": (1, 192, 288, 4),
}
ONE_OPERATOR = "RunOperatorOnce"
TRAINING, TRAINED = "training", ("lenet", "resnet20", "perceptron", "ranker")
FLOORS = {"resnet50": 1.5, "relu": 1.0} | dict.fromkeys(TRAINED, 1.0)
FLOAT_LIMIT, BYTE_LIMIT = 1e-4, 1
ROUNDS = 5


# ---- In an engine's process ----


def prepare(package, folder, way):
    """A function that does one run, and one that gives its result."""
    core, workspace = (importlib.import_module(f"{package}.{m}") for m in ("core", "workspace"))
    workspace.ResetWorkspace()
    if way == TRAINING:
        workspace.RunNetOnce((folder / "init_net.pb").read_bytes())
        workspace.CreateNet((folder / "train_net.pb").read_bytes())
        return lambda: workspace.RunNet(folder.name), lambda: workspace.FetchBlob("loss")
    x = np.load(folder / "input.npy")
    if way == ONE_OPERATOR:
        workspace.FeedBlob("x", x)
        op = core.CreateOperator("Relu", "x", "y")
        return lambda: workspace.RunOperatorOnce(op), lambda: workspace.FetchBlob("y")
    init, net = ((folder / f"{name}_net.pb").read_bytes() for name in ("init", "predict"))
    proto = core.caffe2_pb2.NetDef.FromString(net)
    first = proto.op[0].input[0]
    if way == "Predictor":
        predictor = workspace.Predictor(init, net)

        def run():
            return predictor.run({first: x})[0]

    else:
        workspace.RunNetOnce(init)
        workspace.CreateNet(proto, input_blobs=[first])

        def run():
            workspace.FeedBlob(first, x)
            workspace.RunNet(proto.name)
            return workspace.FetchBlob(proto.external_output[0])

    return run, run


def describe_build():
    import torch
    from caffe2.python import workspace

    options = workspace.C.get_build_options()
    target = re.search(r"-march=(\S+)", options["CXX_FLAGS"])
    kernels = [name[10:] for name in options if name.startswith("PERF_WITH_") and options[name]]
    return (
        f"PyTorch {torch.__version__}, compiled for {target[1] if target else 'the baseline'}; "
        f"perfkernels for {', '.join(kernels) or 'nothing more'}; products by "
        f"{options['BLAS_INFO']}, which picks its instructions at run time; "
        f"MKL-DNN {'on' if workspace.C.use_mkldnn else 'off'}"
    )


def time_calls(run, seconds):
    """Seconds for each call, from batches that are long enough to hide the clock."""
    samples, batch, end = [], 1, time.perf_counter() + seconds
    while not samples or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(batch):
            run()
        elapsed = time.perf_counter() - start
        if elapsed < 1e-4:
            batch *= 2
        else:
            samples.append(elapsed / batch)
    return samples


def serve(engine):
    """Answers each line of JSON with one."""
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    run = None
    for line in sys.stdin:
        request, answer = json.loads(line), None
        if "way" in request:
            folder = Path(request["folder"])
            run, result = prepare(PACKAGES[engine], folder, request["way"])
            run(), run()
            np.save(folder / f"{engine}.npy", result())
        else:
            answer = time_calls(run, request["seconds"]) if request else describe_build()
        print(json.dumps(answer), file=answers, flush=True)


# ---- In the first process ----


class Engine:
    def __init__(self, name, python, threads):
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
        self.name = name
        self.log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            [python, __file__, "--serve", name],
            env=os.environ | limits,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
        )

    def ask(self, **request):
        self.process.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            self.log.seek(0)
            sys.exit(f"{self.name} failed:\n{self.log.read()}")
        self.process.send_signal(signal.SIGSTOP)
        return json.loads(line)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()


def filter_count(weight):
    """A predict net does not say how wide its layers are, so these are the papers' widths."""
    if match := re.search(r"res(\d)_\d+_branch(\w+)_w", weight):
        return (16 if match[2] in ("2a", "2b") else 64) << int(match[1])
    if match := re.search(r"fire(\d)/(squeeze|expand)", weight):
        return (16 if match[2] == "squeeze" else 64) * (int(match[1]) // 2)
    if match := re.search(r"gconv(\d)_(\d+)", weight):
        block = int(match[2]) // (2 if match[1] == "1" else 1)
        return 112 if block == 0 else 136 if block < 5 else 272 if block < 13 else 544
    return {"conv1_w": 64, "conv3_0_w": 24, "conv10_w": 1000, "pred_w": 1000}[Path(weight).name]


def random_weights(net, random):
    """An init net whose weights keep the activations, and so the softmax, in range."""
    from tazza.caffe2 import core, utils

    init = core.Net("init")
    channels = {net.op[0].input[0]: 3}
    for op in net.op:
        arguments = utils.ArgsToDict(op.arg)
        width, weights = channels[op.input[0]], []
        if op.type in ("Conv", "FC"):
            shape = [width // arguments.get("group", 1)]
            shape += [arguments["kernel"]] * 2 if op.type == "Conv" else []
            width = filter_count(op.input[1])
            deviation = math.sqrt(1.5 / math.prod(shape))
            weights = [random.normal(0, deviation, [width, *shape]), random.normal(0, 0.1, width)]
        elif op.type == "SpatialBN":
            ranges = (0.5, 1), (-0.1, 0.1), (-0.1, 0.1), (0.8, 1.2)
            weights = [random.uniform(low, high, width) for low, high in ranges]
        elif op.type == "Concat":
            width = sum(channels[name] for name in op.input)
        for name, values in zip(op.input[1:], weights, strict=False):
            init.Const(values, name, np.float32)
        channels[op.output[0]] = width
    return init.Proto()


def write_case(name, data, folder):
    from tazza.caffe2 import caffe2_pb2

    random = np.random.default_rng(0)
    if name == "relu":
        np.save(folder / "input.npy", random.standard_normal((2, 3), np.float32))
        return
    if name in TRAINED:
        from caffe2_training import training_nets

        init, net = training_nets(name, random)
        net.name = name
        (folder / "init_net.pb").write_bytes(init.SerializeToString())
        (folder / "train_net.pb").write_bytes(net.SerializeToString())
        return
    trained = name == "style_crayon"
    source = data / ("models" if trained else "graphs") / name
    net = caffe2_pb2.NetDef.FromString((source / "predict_net.pb").read_bytes())
    if trained:
        init = (source / "init_net.pb").read_bytes()
        x = random.integers(0, 256, INPUTS[name], np.uint8)
    else:
        init = random_weights(net, random).SerializeToString()
        x = random.standard_normal(INPUTS[name], np.float32)
    read = {blob for op in net.op for blob in op.input}
    net.external_input[:] = [blob for blob in net.external_input if blob in read]
    net.name = name
    (folder / "init_net.pb").write_bytes(init)
    (folder / "predict_net.pb").write_bytes(net.SerializeToString())
    np.save(folder / "input.npy", x)


def find_error(folder):
    """The error, and whether it is within the limit."""
    got, expected = (np.load(folder / f"{engine}.npy") for engine in ("tazza", "caffe2"))
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return math.inf, False
    error = np.abs(got.astype(np.float64) - expected).max()
    if expected.dtype == np.uint8:
        return error, error <= BYTE_LIMIT
    error /= np.abs(expected).max()
    return error, error <= FLOAT_LIMIT


def compare(engines, name, way, folder, threads, seconds):
    """Prints a row, and tells whether it passes."""
    samples = {engine.name: [] for engine in engines}
    for engine in engines:
        engine.ask(folder=str(folder), way=way)
    for _ in range(ROUNDS):
        for engine in engines:
            samples[engine.name] += engine.ask(seconds=seconds / ROUNDS)
    theirs, ours = (statistics.median(samples[engine]) for engine in ("caffe2", "tazza"))
    error, right = find_error(folder)
    floor = FLOORS.get(name, 0)
    verdict = f"{theirs / ours:6.2f}" if right else " WRONG"
    if right and theirs / ours < floor:
        verdict += f"  below the floor of {floor}"
    times = f"{theirs * 1e3:11.4f}{ours * 1e3:11.4f}"
    print(f"{name:14}{way:17}{threads:7}{times}{error:9.1e}{verdict}", flush=True)
    return right and theirs / ours >= floor


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    names = [*INPUTS, "relu", *TRAINED]
    parser.add_argument("--caffe2", required=True, metavar="PYTHON", help="real Caffe2's Python")
    parser.add_argument("--data", required=True, type=Path, help="holds models/ and graphs/")
    parser.add_argument("--nets", nargs="+", choices=names, default=names)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, len(os.sched_getaffinity(0))])
    parser.add_argument("--seconds", type=float, default=2, help="for each engine in each row")
    options = parser.parse_args()

    passed, counts = True, list(dict.fromkeys(options.threads))
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.nets:
            Path(scratch, name).mkdir()
            write_case(name, options.data, Path(scratch, name))
        for threads in counts:
            with (
                Engine("caffe2", options.caffe2, threads) as theirs,
                Engine("tazza", sys.executable, threads) as ours,
            ):
                if threads == counts[0]:
                    print(f"Caffe2: {theirs.ask()}")
                    print(f"{'net':14}{'run by':17}threads  Caffe2 ms   Tazza ms    error ratio")
                for name in options.nets:
                    other_way = TRAINING if name in TRAINED else ONE_OPERATOR
                    for way in ["Predictor", "RunNet"] if name in INPUTS else [other_way]:
                        case = name, way, Path(scratch, name), threads, options.seconds
                        passed &= compare([theirs, ours], *case)
    return 0 if passed else 1


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        del sys.path[0]  # or `import caffe2` would find this file
        serve(sys.argv[2])
    else:
        sys.exit(main())
