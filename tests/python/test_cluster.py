"""Several ranks under Open MPI's mpirun, all on this machine."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import tazza
from support import BUILD, COMMAND
from train_command import (
    PLAIN,
    X,
    Y,
    assert_weights,
    epoch_lines,
    numpy_sgd,
    save_arrays,
    save_linear,
    save_network,
    start,
    train,
    wait_for_epoch,
    weights_of,
)

needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun") and (BUILD / "libtazza-mpi.so").exists()),
    reason="Open MPI is not installed",
)
# Shared memory only; and ranks that wait give way, since there may be fewer CPUs than ranks.
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca plm isolated --mca pml ob1"
    " --mca btl self,vader --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo"
    " --mca mpi_yield_when_idle 1 --mca odls_base_sigkill_timeout 0"
).split()


def mpirun(ranks, *words, status=0, program=COMMAND):
    words = [*MPIRUN, "-n", str(ranks), program, *map(str, words)]
    done = subprocess.run(
        words, capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL
    )
    assert done.returncode == status, done.stderr
    return done


@needs_mpi
def test_two_ranks_give_the_weights_of_one_with_the_doubled_batch(tmp_path):
    model = save_network(tmp_path)
    words = (*save_arrays(tmp_path), "--lr", 0.05, "--clip-norm", 0.5, "--val-split", 0.2)
    expected, alone = train(model, *words, "--batch", 8)
    done = mpirun(2, "train", model, *words, "--batch", 4, "-o", tmp_path / "two.onnx")
    assert np.abs(expected["w1"] - weights_of(model)["w1"]).max() > 0.5
    assert_weights(weights_of(tmp_path / "two.onnx"), expected, 2e-5)
    numbers = [re.findall(r"\d+\.\d+", " ".join(epoch_lines(d.stdout))) for d in (done, alone)]
    assert len(numbers[0]) == 30
    np.testing.assert_allclose(*np.array(numbers, float), rtol=2e-3)


@needs_mpi
def test_ranks_resume_what_another_number_of_ranks_began(tmp_path):
    model = save_linear(tmp_path)
    words = (*save_arrays(tmp_path), *PLAIN, "--resume")
    train(model, *words, "--batch", 6, "--epochs", 1)
    done = mpirun(3, "train", model, *words, "--batch", 2, "-o", tmp_path / "out.onnx")
    assert len(epoch_lines(done.stdout)) == 1
    assert_weights(weights_of(tmp_path / "out.onnx"), numpy_sgd(X, Y, batch=6))


@needs_mpi
@pytest.mark.parametrize("lost", [0, 1])
def test_a_lost_rank_ends_the_job_and_leaves_a_usable_checkpoint(tmp_path, lost):
    model = save_network(tmp_path)
    words = ("train", model, *save_arrays(tmp_path), "-o", tmp_path / "out.onnx")
    endless = ("--batch", 4, "--epochs", 10**9, "--checkpoint-every", 50)
    job = start(*words, *endless, launcher=[*MPIRUN, "-n", "2"], stdin=subprocess.DEVNULL)
    try:
        wait_for_epoch(job, 20)
        (victim,) = [
            int(child)
            for children in Path(f"/proc/{job.pid}/task").glob("*/children")
            for child in children.read_text().split()
            if f"OMPI_COMM_WORLD_RANK={lost}\0" in Path(f"/proc/{child}/environ").read_text()
        ]
        os.kill(victim, signal.SIGKILL)
        _, message = job.communicate(timeout=60)
    finally:
        job.terminate()
    assert job.returncode != 0 and f"rank {lost}" in message
    assert not (tmp_path / "out.onnx").exists()

    note = tazza(*words, "--batch", 8, "--epochs", 1, "--resume").stderr
    step = int(re.search(r"after step (\d+)", note)[1])
    rest = (*words[2:6], "--batch", 8, "--epochs", step // 3 + 2)
    assert step >= 50
    assert_weights(train(model, *rest, "--resume")[0], train(model, *rest, name="one")[0], 1e-4)


@needs_mpi
def test_a_rank_that_fails_is_named_once(tmp_path):
    """Only the second rank meets sample 13."""
    model = save_linear(tmp_path)
    x = np.where((np.arange(24) == 13)[:, None], np.nan, X)
    words = (
        "train",
        model,
        *save_arrays(tmp_path, x),
        *PLAIN,
        "--batch",
        4,
        "--checkpoint-every=1",
    )
    message = mpirun(2, *words, "-o", tmp_path / "out.onnx", status=1).stderr
    assert len(re.findall("tazza: .*(NaN|finite)", message)) == 1 and "after step 1 of 6" in message
    message = mpirun(2, *words, "-o", tmp_path / "absent/out.onnx", status=1).stderr
    assert message.count("tazza: ") == 1 and "cannot write" in message


@needs_mpi
def test_run_shares_out_the_files(tmp_path):
    model = save_linear(tmp_path)
    files = [tmp_path / f"in{i % 2}" / f"{i // 2}.npy" for i in range(40)]
    for i, file in enumerate(files):
        file.parent.mkdir(exist_ok=True)
        np.save(file, X[i % 24, None] + i)
    files[20].write_bytes(b"")
    words = ("run", model, *files, "-o", tmp_path / "out")
    alone = tazza(*words, status=1)
    expected = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.npy")}
    shutil.rmtree(tmp_path / "out")
    done = mpirun(2, *words, status=1)
    assert done.stdout == alone.stdout
    assert done.stderr.count("the file is empty") == done.stderr.count("1 of 40 files failed") == 1
    assert len(expected) == 39
    assert {path: path.read_bytes() for path in (tmp_path / "out").rglob("*.npy")} == expected


def test_a_missing_plug_in_is_named(tmp_path):
    program = shutil.copy(COMMAND, tmp_path)
    words = [program, "train", save_linear(tmp_path), *save_arrays(tmp_path), "-o", tmp_path / "o"]
    launched = os.environ | {"OMPI_COMM_WORLD_SIZE": "2"}
    done = subprocess.run(words, env=launched, capture_output=True, text=True)
    assert done.returncode == 1 and "libtazza-mpi.so" in done.stderr
    assert "libopenmpi-dev" in done.stderr
    subprocess.run(words, check=True, capture_output=True)


CAFFE2_SCRIPT = """
import os, sys
import numpy as np
from tazza.caffe2 import core, workspace

rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
workspace.FeedBlob("w", np.full((2, 3), rank + 5, np.float32))
workspace.FeedBlob("n", np.array([rank, 10]))
net = core.Net("ranks")
net.Proto().type = "dag"
world = net.MPICreateCommonWorld([], "world")
net.MPIAllreduce([world, "w"], "total")
net.MPIAllgather([world, "n"], "all")
net.MPIAllreduce([world, "n"], "n")
net.MPIBroadcast([world, "w"], "w", root=1)
workspace.RunNetOnce(net)
assert workspace.FetchBlob("total").tolist() == [[11] * 3] * 2
assert workspace.FetchBlob("all").tolist() == [0, 10, 1, 10]
assert workspace.FetchBlob("n").tolist() == [1, 20]
assert workspace.FetchBlob("w").tolist() == [[6] * 3] * 2

def failure(blob):
    try:
        workspace.RunOperatorOnce(core.CreateOperator("MPIAllreduce", ["world", blob], blob))
    except RuntimeError as error:
        return str(error)

workspace.FeedBlob("uneven", np.ones(rank + 1))
messages = [failure("uneven"), failure("w")]
if rank == 0:
    print(*messages, failure("w"), sep="\\n")
"""


@needs_mpi
def test_caffe2_operators():
    uneven, even, alone = mpirun(2, "-c", CAFFE2_SCRIPT, program=sys.executable).stdout.splitlines()
    assert "rank 1 sums float64[2], while rank 0 sums float64[1]" in uneven
    assert even == "None" and "rank 1 has ended" in alone


STARTS_MPI_ITSELF = """
import ctypes, ctypes.util, numpy
from concurrent.futures import ThreadPoolExecutor
from tazza.caffe2 import core, workspace

def join():
    try:
        workspace.RunOperatorOnce(core.CreateOperator("MPICreateCommonWorld", [], "world"))
        workspace.RunOperatorOnce(core.CreateOperator("MPIAllreduce", ["world", "x"], "y"))
        return f"sum {workspace.FetchBlob('y')}"
    except RuntimeError as error:
        return str(error)

mpi = ctypes.CDLL(ctypes.util.find_library("mpi"), ctypes.RTLD_GLOBAL)
mpi.MPI_Init(None, None)
workspace.FeedBlob("x", numpy.array(1.5))
results = [ThreadPoolExecutor().submit(join).result(), join()]
mpi.MPI_Finalize()
print(*results, join())
"""


@needs_mpi
def test_a_program_that_keeps_mpi_to_one_thread_and_ends_it():
    printed = mpirun(2, "-c", STARTS_MPI_ITSELF, program=sys.executable).stdout
    for words in "only the thread that started it", "sum 3.0", "already finalized":
        assert printed.count(words) == 2
