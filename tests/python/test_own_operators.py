"""Operators that are written in Python, in workspaces and in ONNX models."""

import threading
import weakref
from concurrent.futures import Future

import numpy as np
import pytest
from onnx import helper
from support import make_model, tazza_session

import tazza
from tazza import operators
from tazza.abstract import Tensor
from tazza.caffe2 import core, workspace

X = np.array([1, -2, 3], np.float32)
PATIENCE = 60


@pytest.fixture(autouse=True)
def fresh_workspace():
    workspace.ResetWorkspace()
    workspace.FeedBlob("x", X)


def create(op_type, inputs="x", outputs="y", **arguments):
    return workspace.CreateOperator(core.CreateOperator(op_type, inputs, outputs, **arguments))


def infer_repeat(op, x):
    return Tensor(x.dtype, [op.argument("times", 2), *x.shape])


@operators.register("test.own.Repeat", infer=infer_repeat)
def repeat(op, x):
    """Stacks copies."""
    return np.stack([x] * op.argument("times", 2))


def test_the_schema_is_kept_and_checked():
    schema = workspace.C.OpSchema.get("test.own.Repeat")
    assert "Stacks copies." in schema.doc and schema.max_input == 1
    for inputs, outputs in (["x", "x"], "y"), ("x", "x"), ("x", []):
        with pytest.raises(tazza.Error, match="Repeat"):
            create("test.own.Repeat", inputs, outputs)
    with pytest.raises(tazza.InvalidArgument, match="Repeat"):
        operators.register("test.own.Repeat")(repeat)
    net = core.Net("inferred")
    getattr(net, "test.own.Repeat")("x", "y", times=4)
    assert workspace.InferShapesAndTypes([net])[0]["y"] == [4, 3]


def test_an_onnx_model_uses_it():
    nodes = [
        helper.make_node("Repeat", ["x"], ["r"], domain="test.own", times=3),
        helper.make_node("Neg", ["r"], ["y"]),
    ]
    session = tazza_session(make_model(nodes, {"x": ("float32", ["N"])}, ["y"]))
    assert session.get_outputs()[0].shape == [3, "N"]
    for x in X, X[:1]:
        assert np.array_equal(session.run(None, {"x": x})[0], [-x] * 3)


def test_what_an_operator_can_ask():
    op = create("test.own.Repeat", name="n", random_seed=7, a=[0.5], b="s", c=[], times=1.0)
    assert (op.type, op.name, op.position) == ("test.own.Repeat", "n", -1)
    assert op.device_option == (0, 0, 7) and op.definition.input == ["x"]
    assert op.arguments == {"a": [0.5], "b": "s", "c": [], "times": 1.0}
    assert [op.argument("a", [1.0]), op.argument("c", [1]), op.argument("d", 3)] == [[0.5], [], 3]
    assert (op.inputs[0].dtype, op.inputs[0].shape) == (np.float32, (3,))
    assert (op.outputs[0].name, op.outputs[0].kind) == ("y", "empty")
    with pytest.raises(tazza.InvalidType, match=r"Repeat.*times: found 1\.0"):
        op.run()


class Tally:
    total = 0


@operators.register("NewTally", inputs=0)
def new_tally(op):
    return Tally()


@operators.register("AddToTally", inputs=(2, None))
def add_to_tally(op, tally, *values):
    tally.total += sum(value.sum() for value in values)
    return tally.total


def test_blobs_hold_objects():
    net = core.Net("tally")
    tally = net.NewTally([], "tally")
    net.AddToTally([tally, "x"], "first")
    net.AddToTally([tally, "x", "first"], "second")
    workspace.RunNetOnce(net)
    assert workspace.FetchBlob("second") == 6
    alive = weakref.ref(workspace.FetchBlob("tally"))
    workspace.ResetWorkspace()
    assert alive() is None


def test_an_exception_is_the_cause_of_a_located_error():
    net = core.Net("wrong")
    net.AddToTally([net.Relu("x", "no_tally"), "x"], "y")
    with pytest.raises(tazza.Error, match=r"AddToTally.*no_tally.*AttributeError") as caught:
        workspace.RunNetOnce(net)
    assert isinstance(caught.value.__cause__, AttributeError)


@operators.register("LeakyRelu", engine="STEEP")
class Steep:
    def __init__(self, op):
        self.alpha = op.argument("alpha", 0.01)
        if self.alpha < 1:
            raise tazza.Unsupported("too gentle")

    def __call__(self, op, x):
        return np.minimum(x, self.alpha * x).clip(max=x)


@pytest.mark.parametrize(("alpha", "engine"), [(0.5, ""), (2.0, "STEEP")])
def test_an_engine_is_a_preference(alpha, engine):
    op = create("LeakyRelu", alpha=alpha, engine="NONESUCH,STEEP")
    op.run()
    assert op.engine == engine
    assert workspace.FetchBlob("y").tolist() == [1, -2 * alpha, 3]


started = threading.Semaphore(0)
futures = []


@operators.register("Later", asynchronous=True)
def later(op, x):
    futures.append(Future())
    started.release()
    return futures[-1]


def start_a_chain():
    first, second = create("Later"), create("Negative", "y", "z")
    second.after(first)
    events = first.run_async(tazza.Stream()), second.run_async(tazza.Stream())
    assert started.acquire(timeout=PATIENCE)
    assert [event.state for event in events] == ["pending"] * 2
    return events


def test_an_asynchronous_part_finishes_its_event_later():
    _, second = start_a_chain()
    futures[-1].set_result(X * 2)
    second.wait(PATIENCE)
    assert np.array_equal(workspace.FetchBlob("z"), X * -2)


def test_its_failure_reaches_those_that_wait():
    _, second = start_a_chain()
    futures[-1].set_exception(OSError("unplugged"))
    with pytest.raises(tazza.Error, match="unplugged"):
        second.wait(PATIENCE)


def test_cancelling_reaches_its_future():
    first, second = start_a_chain()
    first.cancel()
    with pytest.raises(tazza.Cancelled):
        second.wait(PATIENCE)
    assert futures[-1].cancelled()


def test_an_event_can_be_disabled():
    op = create("Relu")
    op.enable_event(False)
    op.run()
    assert op.event is None and workspace.FetchBlob("y").tolist() == [1, 0, 3]


def test_a_dag_net_runs_independent_operators_at_once():
    meeting = threading.Barrier(2)
    net = core.Net("meeting")
    net.Proto().type, net.Proto().num_workers = "dag", 2
    for name in "ab":
        net.Python(lambda _, outputs: outputs[0].feed(np.array(meeting.wait(PATIENCE))))([], name)
    workspace.RunNetOnce(net)
    assert sorted(workspace.FetchBlobs("ab")) == [0, 1]


def test_a_nodes_attributes_arrive_as_arguments():
    given = {"text": "s", "sizes": [1, 2], "weights": [0.5], "names": ["a", "b"], "rate": 0.25}
    seen = []

    @operators.register("test.own.Listener")
    def listen(op, x):
        seen.append(op.arguments)
        return x

    node = helper.make_node("Listener", ["x"], ["y"], domain="test.own", **given)
    tazza_session(make_model([node], {"x": X}, ["y"])).run(None, {"x": X})
    assert seen == [given]
