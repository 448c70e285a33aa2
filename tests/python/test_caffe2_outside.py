"""Caffe2's outside cases and real nets, each as one session, and converted to ONNX."""

import runpy

import numpy as np
import pytest
from caffe2_nets import arrays, assert_matches, run, unpack_cases
from command import tazza as command
from support import ROOT, ort_session

import tazza

PREFIX = "caffe2/cases.tar.xz/"
IN_A_WORKSPACE = ("AtomicIter", "CreateDB", "CreateMutex", "Load", "Save", "TensorProtosDBInput")
LISTED = (ROOT / "tests/outside_cases.txt").read_text().split()
CASES = [line.removeprefix(PREFIX) for line in LISTED if line.startswith(PREFIX)]


@pytest.fixture(scope="module")
def cases(shared, tmp_path_factory):
    return unpack_cases(shared, tmp_path_factory.mktemp("caffe2"))


def run_case(case, **keywords):
    weights = case / "init_net.pb" if (case / "init_net.pb").exists() else None
    session = tazza.InferenceSession(case / "net.pb", weights=weights, threads=1, **keywords)
    return run(session, arrays(case / "in"))


@pytest.mark.parametrize("name", [n for n in CASES if not n.startswith((*IN_A_WORKSPACE, "grad_"))])
def test_case(cases, name):
    case = cases / name
    if (case / "error").exists():
        with pytest.raises(tazza.Error):
            run_case(case)
        return
    atol = float((case / "atol").read_text()) if (case / "atol").exists() else 1e-4
    for backends in ("cpu", "ref"):
        results = run_case(case, backends=backends)
        for blob, want in arrays(case / "out").items():
            assert_matches(results[blob], want, blob, atol)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("grad_net")])
def test_gradients_in_one_session(cases, name):
    from tazza.caffe2 import caffe2_pb2, core

    case = cases / name
    net = core.Net(caffe2_pb2.NetDef.FromString((case / "net.pb").read_bytes()))
    gradients, expected = net.AddGradientOperators(["loss"]), arrays(case / "out")
    dense = [g for g in gradients.values() if not isinstance(g, tuple) and g in expected]
    net.AddExternalOutput(*dense)
    results = run(tazza.InferenceSession(net.Proto().SerializeToString()), arrays(case / "in"))
    assert dense
    for blob in dense:
        assert_matches(results[blob], expected[blob], blob)


def open_model(folder, **keywords):
    weights = folder / "init_net.pb"
    return tazza.InferenceSession(folder / "predict_net.pb", weights=weights, **keywords)


def test_style_crayon(shared, tmp_path):
    folder, onnx = shared / "caffe2/models/style_crayon", tmp_path / "crayon.onnx"
    feeds, (want,) = arrays(folder / "in"), arrays(folder / "out").values()
    session = open_model(folder)
    assert [(p.name, p.type) for p in session.get_inputs()] == [("data_int8_bgra", "tensor(uint8)")]
    command("convert", folder / "predict_net.pb", onnx, "--weights", folder / "init_net.pb")
    for engine in (session, ort_session(str(onnx))):
        (got,) = engine.run(None, feeds)
        assert got.dtype == np.uint8 and abs(got.astype(int) - want).max() <= 1


def test_mask_rcnn_int8(shared):
    """By the measures of the model's SOURCES.txt."""
    folder = shared / "caffe2/models/mask_rcnn_2go_int8"
    got = run(open_model(folder, extra_outputs=["rpn_cls_probs"]), arrays(folder / "in"))
    want = arrays(folder / "out")
    assert abs(got["rpn_cls_probs"] - want["rpn_cls_probs"]).mean() < 0.01
    ours, theirs = got["score_nms"].argmax(), want["score_nms"].argmax()
    assert got["class_nms"][ours] == 1 and got["score_nms"][ours] > 0.95
    assert abs(got["bbox_nms"][ours] - want["bbox_nms"][theirs]).max() <= 12
    masks = got["mask_fcn_probs"][ours, 1] > 0.5, want["mask_fcn_probs"][theirs, 1] > 0.5
    assert (masks[0] == masks[1]).mean() >= 0.9


def test_every_graph_loads(shared):
    nets = sorted((shared / "caffe2/graphs").glob("*/predict_net.pb"))
    assert len(nets) == 15
    for net in nets:
        assert "init net" in command("inspect", net, "--json").stderr
        assert tazza.InferenceSession(net).get_outputs()


@pytest.mark.parametrize("name", ["squeezenet", "shufflenet"])
def test_a_graph_with_random_weights_converts(shared, tmp_path, name):
    from tazza.caffe2 import caffe2_pb2

    bench, random = runpy.run_path(str(ROOT / "bench/caffe2.py")), np.random.default_rng(0)
    path, init = shared / "caffe2/graphs" / name / "predict_net.pb", tmp_path / "init_net.pb"
    net = caffe2_pb2.NetDef.FromString(path.read_bytes())
    init.write_bytes(bench["random_weights"](net, random).SerializeToString())
    command("convert", path, tmp_path / "m.onnx", "--weights", init)
    feeds = {net.op[0].input[0]: random.standard_normal(bench["INPUTS"][name], np.float32)}
    (want,) = ort_session(str(tmp_path / "m.onnx")).run(None, feeds)
    assert_matches(tazza.InferenceSession(path, weights=init).run(None, feeds)[0], want, atol=1e-7)
