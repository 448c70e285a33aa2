"""Running Caffe2 nets from Python."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import tazza
from tazza.caffe2 import brew, caffe2_pb2, core, model_helper, utils, workspace
from tazza.caffe2.predictor import mobile_exporter, predictor_exporter

X = np.array([[1, -2, 3], [-4, 5, -6]], np.float32)


@pytest.fixture(autouse=True)
def fresh_workspace():
    workspace.ResetWorkspace(".")
    workspace.FeedBlob("x", X)


def run(op_type, inputs, outputs, **arguments):
    workspace.RunOperatorOnce(core.CreateOperator(op_type, inputs, outputs, **arguments))


def assert_blob(name, expected):
    np.testing.assert_allclose(workspace.FetchBlob(name), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "array",
    [X.T, X[::-1, ::2], X.astype(">f8"), np.array(True), np.zeros((0, 2), "u2"), X.astype("f2")],
)
def test_arrays_are_copied_both_ways(array):
    workspace.FeedBlob(core.BlobReference("a"), array)
    workspace.FetchBlob("a")[...] = 0
    workspace.DeserializeBlob("b", workspace.SerializeBlob("a"))
    for got in workspace.FetchBlobs(["a", b"b"]):
        assert got.dtype == array.dtype.newbyteorder("=")
        assert got.shape == array.shape and np.array_equal(got, array)


def test_other_kinds_of_blob():
    workspace.blobs["words"] = np.array([["é", "b"]])
    workspace.blobs["note"] = "a\0b"
    workspace.blobs["proto"] = utils.NumpyArrayToCaffe2Tensor(X)
    run("Int8Quantize", "x", "codes", Y_scale=0.5, Y_zero_point=100)
    run("CreateMutex", [], "mutex")
    assert workspace.blobs["words"].tolist() == [["é".encode(), b"b"]]
    assert workspace.blobs["note"] == b"a\0b" and workspace.blobs["mutex"].startswith(b"mutex, ")
    assert_blob("proto", X)
    codes, scale, zero_point = workspace.FetchInt8Blob("codes")
    assert (codes.dtype, scale, zero_point) == (np.uint8, 0.5, 100)
    assert np.array_equal(workspace.FetchInt8BlobRealVal("codes"), X)
    workspace.FeedBlob("halved", workspace.Int8Tensor(codes, 0.25, 100))
    run("Int8Dequantize", "halved", "y")
    assert_blob("y", X / 2)
    with pytest.raises(TypeError, match="FetchInt8Blob"):
        workspace.FetchBlob("codes")


@pytest.mark.parametrize(
    "value", [1, np.float32(1), [1.0], None, np.zeros(1, "u4"), np.array([1, "a"], object)]
)
def test_what_cannot_be_fed(value):
    with pytest.raises(RuntimeError, match="'x'"):
        workspace.FeedBlob("x", value)
    assert_blob("x", X)


def test_a_freed_blob_stays_and_is_empty():
    net = core.Net("net")
    net.Negative(net.Sqr("x", "t"), "y")
    net.Free("t", "t")
    assert workspace.InferShapesAndTypes([net])[0]["y"] == [2, 3]
    workspace.CreateNet(net)
    workspace.RunNet(net, 2)
    assert_blob("y", -X * X)
    assert workspace.HasBlob("t")
    with pytest.raises(RuntimeError, match='"t" holds nothing'):
        run("Sqr", "t", "y")


def test_a_failure_is_located_and_the_workspace_goes_on():
    net = core.Net("failing")
    net.Add([net.Negative("x", "minus"), net.Const([1.0, 2.0], "pair")], "y")
    with pytest.raises(RuntimeError, match=r"operator 2, Add.*minus, pair"):
        workspace.RunNetOnce(net)
    assert workspace.C.Workspace.current._last_failed_op_net_position == 2
    run("Abs", "minus", "y")
    assert_blob("y", abs(X))


def test_workspaces_are_separate_but_for_children():
    with workspace.WorkspaceGuard("other"):
        assert not workspace.HasBlob("x")
    with pytest.raises(RuntimeError, match="nowhere"):
        workspace.SwitchWorkspace("nowhere")
    child = workspace.C.Workspace(workspace.C.Workspace.current)
    child.run(core.CreateOperator("Negative", "x", "y"))
    assert np.array_equal(child.blobs["y"].fetch(), -X) and workspace.Blobs() == ["x"]


def dense_model():
    model = model_helper.ModelHelper("dense")
    y = brew.relu(model, brew.fc(model, "x", "h", 3, 4), "y")
    workspace.RunNetOnce(model.param_init_net)
    model.net.AddExternalOutput(y)
    return model, np.maximum(X @ workspace.FetchBlob("h_w").T, 0)


def test_an_exported_pair_runs_in_a_predictor():
    model, expected = dense_model()
    init, net = mobile_exporter.Export(workspace, model.net, model.params)
    workspace.ResetWorkspace()
    predictor = workspace.Predictor(init.SerializeToString(), net.SerializeToString())
    np.testing.assert_allclose(predictor.run([X])[0], expected, 1e-5)
    np.testing.assert_allclose(predictor.run({"x": X[:1]})[0], expected[:1], 1e-5)
    assert workspace.Blobs() == []
    with pytest.raises(RuntimeError, match="float"):
        predictor.run([1.0])


def test_an_exported_database_is_loaded_again(tmp_path):
    model, expected = dense_model()
    meta = predictor_exporter.PredictorExportMeta(model.net, model.params, ["x"], ["y"], {"y": [1]})
    predictor_exporter.save_to_db("minidb", tmp_path / "m.minidb", meta)
    workspace.ResetWorkspace()
    net = predictor_exporter.prepare_prediction_net(tmp_path / "m.minidb", "minidb")
    workspace.FeedBlob("x", X)
    workspace.RunNet(net)
    assert_blob("y", expected)


def test_a_database_written_by_hand_feeds_a_model(tmp_path):
    path = str(tmp_path / "rows.minidb")
    transaction = workspace.C.create_db("minidb", path, workspace.C.Mode.write).new_transaction()
    for i, row in enumerate(X):
        protos = caffe2_pb2.TensorProtos(protos=[utils.NumpyArrayToCaffe2Tensor(row)])
        transaction.put(f"row{i}", protos.SerializeToString())
    del transaction
    assert (
        workspace.C.create_db("minidb", path, workspace.C.Mode.read).new_cursor().key() == b"row0"
    )
    model = model_helper.ModelHelper("reader")
    brew.db_input(model, ["batch"], 3, path, "minidb")
    workspace.RunNetOnce(model.param_init_net)
    workspace.RunNetOnce(model.net)
    assert_blob("batch", X[[0, 1, 0]])


def test_shapes_are_inferred_from_a_map_or_from_the_workspace():
    net = core.Net("shapes")
    net.Transpose("x", "t").Cast([], "whole", to=core.DataType.INT64)
    shapes, types = workspace.InferShapesAndTypes([net])
    assert (shapes["whole"], types["whole"]) == ([3, 2], core.DataType.INT64)
    found = workspace.InferShapesAndTypes([net], {"x": [4, 5]}, False, {"x": core.DataType.INT32})
    assert (found[0]["t"], found[1]["t"]) == ([5, 4], core.DataType.INT32)
    assert workspace.InferShapesAndTypes([net], {"z": []}) == ({"z": []}, {"z": 1})


def test_a_schema():
    schema = workspace.C.OpSchema.get("FC")
    assert (schema.min_input, schema.max_input, schema.CalculateOutput(3)) == (3, 3, 1)
    assert (len(schema.input_desc), len(schema.output_desc)) == (3, 1)
    assert "axis" in [argument.name for argument in schema.args]
    assert workspace.C.OpSchema.get("Nonesuch") is None


def counter(name, limit=None):
    workspace.FeedBlob(name, np.zeros(1, np.int64))
    net = core.Net(name)
    count = net.Iter(name, name)
    return net, limit and net.GE([count, net.Const(np.array([limit]))])


def test_a_plan_repeats_stops_and_runs_steps_together():
    (thrice, _), (until, stop), (report, _) = counter("a"), counter("b", 5), counter("reports")
    steps = [
        core.execution_step("thrice", thrice, num_iter=3),
        core.execution_step("until", until, should_stop_blob=stop),
    ]
    both = core.execution_step("both", steps, 1, report, 3600, concurrent_substeps=True)
    plan = core.Plan.create_from_proto(core.Plan(both).Proto())
    assert workspace.RunPlan(plan)
    assert [workspace.FetchBlob(name)[0] for name in ("a", "b", "reports")] == [3, 5, 1]


def test_a_failing_step_stops_its_endless_sibling():
    endless, stop = counter("a", 2**62)
    failing = core.Net("failing")
    failing.Assert(failing.Const(False), [], error_msg="planned")
    steps = [core.execution_step("endless", endless, should_stop_blob=stop), failing]
    with pytest.raises(RuntimeError, match="planned"):
        workspace.RunPlan(core.execution_step("both", steps, concurrent_substeps=True))


def test_cond_and_loop_keep_their_own_blobs_inside():
    model, condition, body, branch = (model_helper.ModelHelper() for _ in range(4))
    model.net.Const(np.array([1.0]), "y")
    condition.LT(["y", condition.net.Const([100.0], "limit")], "more")
    body.Add(["y", body.Copy("y", "again")], "y")
    brew.loop(model, "more", ["y"], body, condition)
    branch.Negative("y", "y")
    brew.cond(model, "more", ["y"], body, branch)
    workspace.RunNetOnce(model.net)
    assert_blob("y", [-128])
    assert not workspace.HasBlob("again")


def endless_net():
    net, body = core.Net("endless"), core.Net("body")
    body.Negative("x", "x")
    net.While([net.Const(True), "x"], ["x"], loop_net=body.Proto())
    return net


@pytest.mark.parametrize("net_type", ["simple", "dag"])
def test_an_endless_net_is_cancelled_and_interrupted(net_type):
    net = endless_net()
    net.Proto().type = net_type
    workspace.CreateNet(net)
    event = workspace.RunNetAsync(net, tazza.Stream())
    with pytest.raises(TimeoutError):
        event.wait(0.02)
    with pytest.raises(RuntimeError, match="run"):
        net.AddObserver("TimeObserver")
    event.cancel()
    with pytest.raises(tazza.Cancelled):
        event.wait(60)

    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            workspace.RunNet(net)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_observers_of_a_net(capsys):
    model, _ = dense_model()
    workspace.CreateNet(model.net)
    timer, count = (model.net.AddObserver(name) for name in ("TimeObserver", "RunCountObserver"))
    workspace.RunNet(model.net, 3)
    assert timer.average_time() >= 2 * timer.average_time_children() > 0
    assert "6" in count.debug_info()
    model.net.RemoveObserver(timer)
    assert model.net.NumObservers() == 1
    assert len(workspace.BenchmarkNet(model.net.Name(), 1, 2, True)) == 3
    assert "FC" in capsys.readouterr().out


def test_python_operators():
    kept = []

    def double(inputs, outputs, ws):
        outputs[0].reshape(inputs[0].shape)
        outputs[0].data[...] = inputs[0].data + ws.blobs["x"].fetch()
        kept.extend([inputs[0], ws])

    def add_one(inputs, outputs):
        inputs[0].data[...] += 1

    net = core.Net("python")
    net.Python(add_one)(net.Python(double, pass_workspace=True)("x", "y"), "y")
    workspace.RunNetOnce(net)
    assert_blob("y", 2 * X + 1)
    for use in (lambda: kept[0].shape, lambda: kept[1].blobs):
        with pytest.raises(RuntimeError, match="no longer exists"):
            use()
    with pytest.raises(ZeroDivisionError):
        workspace.RunOperatorOnce(core.CreatePythonOperator(lambda *_: 1 / 0, [], []))


def test_threads_share_a_predictor():
    model, expected = dense_model()
    predictor, results = workspace.Predictor(core.Net("none"), model.net), []
    threads = [
        threading.Thread(target=lambda: results.extend(predictor.run([X])[0] for _ in range(20)))
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_allclose(results, [expected] * 60, 1e-5)


def test_a_script_imports_caffe2_unchanged(tmp_path):
    (tmp_path / "neighbour.py").write_text("from caffe2.proto.caffe2_pb2 import NetDef\n")
    (tmp_path / "script.py").write_text("""
import sys, neighbour, tazza.caffe2.workspace
import caffe2.python.predictor.mobile_exporter as exporter
from caffe2.python import core, workspace
from caffe2.python.modeling.initializers import Initializer
from caffe2.proto import caffe2_pb2
assert workspace is tazza.caffe2.workspace and exporter.core is core
assert isinstance(core.Net("n").Proto(), neighbour.NetDef) and caffe2_pb2.CUDA == 1
try:
    import caffe2.python.nonesuch
except ImportError:
    print(__name__, *sys.argv[1:])
sys.exit(3)
""")
    command = [sys.executable, "-m", "tazza.caffe2", tmp_path / "script.py", "--help", "a b"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (3, "__main__ --help a b\n", "")


def test_fills_that_take_their_numbers_from_blobs():
    def fill(kind, inputs, **arguments):
        names = [f"given{i}" for i in range(len(inputs))]
        for name, value in zip(names, inputs, strict=True):
            workspace.FeedBlob(name, np.asarray(value))
        op = core.CreateOperator(kind, names, "filled", input_as_shape=1, **arguments)
        workspace.RunOperatorOnce(op)
        return workspace.FetchBlob("filled")

    assert fill("ConstantFill", [[2], np.float32([1.5])]).tolist() == [1.5, 1.5]
    assert fill("GivenTensorFill", [[2, 1]], values=[1.0, 2.0]).tolist() == [[1], [2]]
    drawn = fill("UniformIntFill", [[200, 2], np.int32(3), np.int32(5)])
    assert drawn.shape == (200, 2) and set(drawn.flat) == {3, 4, 5}
    assert fill("UniformIntFill", [[200, 2], np.int32(5), np.int32(3)]).shape == (0, 2)


def test_a_blob_that_was_saved_as_bfloat16():
    blob = caffe2_pb2.BlobProto(type="Tensor")
    blob.tensor.MergeFrom(
        caffe2_pb2.TensorProto(dims=[2], data_format=1, raw_data=b"\xc0\x3f\x20\xc1")
    )
    workspace.DeserializeBlob("narrow", blob.SerializeToString())
    assert workspace.FetchBlob("narrow").tolist() == [1.5, -10]
