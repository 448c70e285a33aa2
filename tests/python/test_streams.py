"""Events, streams, cancellation and observers, on sessions."""

import gc
import signal
import subprocess
import sys
import threading
import weakref

import numpy as np
import pytest
from onnx import TensorProto, helper
from support import make_model, tazza_session

import tazza

X = np.array([1, -2, 3], np.float32)
FOREVER = {"n": np.array(2**62), "x": X}
PATIENCE = 60


def counting_model():
    """Adds 1 to x, n times."""
    info = helper.make_tensor_value_info
    body = helper.make_graph(
        [
            helper.make_node("Identity", ["go"], ["more"]),
            helper.make_node("Add", ["a", "one"], ["b"]),
        ],
        "body",
        [info("i", TensorProto.INT64, []), info("go", TensorProto.BOOL, []), info("a", 1, [3])],
        [info("more", TensorProto.BOOL, []), info("b", 1, [3])],
    )
    loop = helper.make_node("Loop", ["n", "", "x"], ["y"], body=body, name="count")
    return make_model([loop], FOREVER, ["y"], {"one": np.float32(1)})


class Started(tazza.Observer):
    def __init__(self):
        self.step = threading.Event()

    def start(self, span):
        if span.kind == "step":
            self.step.set()


@pytest.fixture
def counter():
    return tazza_session(counting_model(), threads=1)


def test_an_event_is_finished_once_and_reset():
    event = tazza.Event()
    assert (event.state, event.done()) == ("idle", False)
    with pytest.raises(TimeoutError):
        event.wait(0.01)
    assert event.finish(tazza.InvalidShape("too wide")) and not event.finish()
    with pytest.raises(tazza.InvalidShape, match="too wide"):
        event.wait()
    event.reset()
    assert event.finish() and event.state == "succeeded"
    event.wait()


def test_runs_on_a_stream_keep_their_order(counter):
    gate, x = tazza.Event(), X.copy()
    with tazza.Stream() as stream:
        stream.after(gate)
        stream.call(lambda event: x.fill(10))
        task = counter.submit(None, {"n": np.array(5), "x": x}, stream)
        assert task.state == "pending" and not stream.is_free()
        gate.finish()
    assert stream.is_free()
    assert task.result()[0].tolist() == [15, 15, 15]


def test_a_failure_reaches_what_waits_on_it(counter):
    first, second = tazza.Stream(), tazza.Stream()
    failed = first.call(lambda event: {}["lost"])
    second.after(failed)
    blocked = second.call(pytest.fail)
    later = counter.submit(["y"], {"n": np.array(1), "x": X}, second)
    with pytest.raises(KeyError):
        failed.result()
    with pytest.raises(tazza.Error, match="KeyError: 'lost'"):
        blocked.result()
    assert later.result()[0].tolist() == [2, -1, 4]


def test_cancelling_stops_a_run_and_one_that_is_queued(counter):
    started, stream = counter.attach(Started()), tazza.Stream()
    tasks = [counter.submit(None, FOREVER, stream) for _ in range(2)]
    assert started.step.wait(PATIENCE)
    with pytest.raises(tazza.InvalidArgument, match="while the session runs"):
        counter.detach(started)
    for task in reversed(tasks):
        task.cancel()
    for task in tasks:
        with pytest.raises(tazza.Cancelled):
            task.result(PATIENCE)
    assert counter.run(None, {"n": np.array(2), "x": X})[0].tolist() == [3, 0, 5]


def test_terminate_stops_a_run_in_progress(counter):
    started, options, done = counter.attach(Started()), tazza.RunOptions(), tazza.Event()
    counter.run_async(None, FOREVER, lambda _, event, error: event.finish(error), done, options)
    assert started.step.wait(PATIENCE)
    options.terminate = True
    with pytest.raises(tazza.Error, match="cancelled"):
        done.wait(PATIENCE)
    options.terminate = False
    assert counter.run(None, {"n": np.array(0), "x": X}, options)[0].tolist() == X.tolist()


def test_a_signal_handler_can_stop_an_endless_loop(counter):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            counter.run(None, FOREVER)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert counter.run(None, {"n": np.array(1), "x": X})[0].tolist() == [2, -1, 4]


def test_leaving_python_cancels_what_is_queued(tmp_path):
    (tmp_path / "m.onnx").write_bytes(counting_model().SerializeToString())
    code = "import tazza; tazza.InferenceSession('m.onnx').submit(None, FEED, tazza.Stream())"
    code = code.replace("FEED", "{'n': 2**62, 'x': [1, 2, 3]}")
    path = f"import sys; sys.path[:] = {[str(tmp_path.cwd() / p) for p in sys.path]};"
    subprocess.run([sys.executable, "-c", path + code], cwd=tmp_path, check=True, timeout=PATIENCE)


class Log(tazza.Observer):
    def __init__(self):
        self.spans = []

    def start(self, span):
        self.spans.append(("start", span))

    def stop(self, span):
        self.spans.append(("stop", span))


def test_an_observer_sees_the_run_and_its_steps():
    a = np.ones((4, 8), np.float32)
    node = helper.make_node("MatMul", ["a", "b"], ["c"], name="product")
    session = tazza_session(make_model([node], {"a": a}, ["c"], {"b": np.ones((8, 3), "f")}))
    log = session.attach(Log())
    session.run(None, {"a": a})
    order = [f"{when} {span.kind}" for when, span in log.spans]
    assert order == ["start run", "start step", "stop step", "stop run"]
    step, run = (span for _, span in log.spans[2:])
    assert (step.name, step.op, step.dtype, step.shape) == ("product", "MatMul", "float32", (4, 3))
    assert step.multiply_adds == 4 * 8 * 3 and 0 <= step.seconds <= run.seconds
    session.detach(log)
    session.run(None, {"a": a})
    assert len(log.spans) == 4 and session.observers == []
    with pytest.raises(tazza.InvalidArgument, match="not attached"):
        session.detach(log)


def test_an_observer_may_refer_to_its_session():
    session = tazza_session(counting_model())
    session.attach(Log()).session = session
    alive = weakref.ref(session)
    del session
    gc.collect()
    assert alive() is None
