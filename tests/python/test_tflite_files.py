"""TFLite files: what they may hold, what is refused, and the command and converter on them."""

import json
import re
from dataclasses import replace

import numpy as np
import onnx
import pytest
from command import refusal, tazza
from PIL import Image
from support import ROOT, assert_close, ort_session
from tflite_models import (
    RELU6,
    SAME,
    Graph,
    Tensor,
    check,
    const,
    draw,
    feed,
    inputs_of,
    like,
    litert,
    node,
    options,
    reseed,
    result,
    run,
    run_litert,
    sample,
    schema,
    variable,
    write,
)

from tazza import Error, InferenceSession

F, I8, U8, I16 = "float32", "int8", "uint8", "int16"


@pytest.fixture(autouse=True)
def seeded(request):
    reseed(request.node.name)


def saved(folder, *graphs):
    (path := folder / "model.tflite").write_bytes(write(*graphs))
    return path


def classifier(dtype=I8, softmax=True):
    x = replace(sample(dtype, 1, 8, 8, 3), name="picture", open_axes=(0,))
    w = const(draw(I8, (5, 3, 3, 3), -127, 127), draw(F, 5, 0.004, 0.008))
    features, mean = result(dtype, 6), result(dtype, 2)
    bias = const(draw("int64" if dtype == I16 else "int32", 5), x.scale * w.scale, wide=True)
    nodes = [node("CONV_2D", [x, w, bias], features, options("Conv2D", SAME, 2, 2, RELU6))]
    nodes += [
        node("MEAN", [features, [1, 2]], mean, options("Reducer")),
        node("EXP", [mean], result(dtype, 8)),
    ]
    if softmax:
        nodes.append(
            node(
                "SOFTMAX",
                nodes[-1].outputs,
                Tensor(I8, (), 2**-8, -128, name="scores"),
                options("Softmax", 1),
            )
        )
    return Graph(nodes)


def test_open_batch():
    check(classifier(), calls=[[draw(I8, (n, 8, 8, 3))] for n in (1, 3, 2)])


def test_open_height_and_width():
    x = replace(sample(I8, 1, 4, 4, 3), open_axes=(1, 2))
    pooled, mean = like(x), result(I8, 1)
    nodes = [
        node("AVERAGE_POOL_2D", [x], pooled, options("Pool2D", SAME, 2, 2, 3, 3)),
        node("MEAN", [pooled, [1, 2]], mean, options("Reducer")),
    ]
    check(
        Graph(nodes, outputs=[pooled, mean]), calls=[[draw(I8, (1, n, 9, 3))] for n in (4, 7, 30)]
    )


@pytest.mark.parametrize("block", [1, 2])
def test_sparse_half_weights(block):
    blocks = draw("float16", (4, 6 // block, block)) * (draw(F, (4, 6 // block, 1)) > 0)
    filled = blocks.any(axis=2)

    def indices(values):
        return schema.SparseIndexVector.Int32Vector, schema.Int32VectorT(values.astype("int32"))

    rows = schema.DimensionMetadataT(
        1, 0, *indices(np.r_[0, filled.sum(1).cumsum()]), *indices(filled.nonzero()[1])
    )
    levels = [schema.DimensionMetadataT(0, 4), rows, schema.DimensionMetadataT(0, block)]
    layout = (
        schema.SparsityParametersT([0, 1, 2], [1], levels)
        if block > 1
        else schema.SparsityParametersT([0, 1], [], levels[:2])
    )
    stored = replace(const(blocks[filled]), shape=(4, 6), fields={"sparsity": layout})
    dense = Tensor("float16", (4, 6))
    graph = Graph([node("DENSIFY", [stored], dense), node("DEQUANTIZE", [dense], Tensor(F))])
    assert_close(run(InferenceSession(write(graph)), []), [blocks.reshape(4, 6).astype(F)], 0)


def test_ports_show_their_quantisation(tmp_path):
    graph = classifier()
    path, x = saved(tmp_path, graph), graph.inputs[0]
    session = InferenceSession(path)
    assert session.get_inputs()[0].quantization == (x.scale, x.zero)
    assert session.get_outputs()[0].quantization == (2**-8, -128)
    assert re.search(
        r"scores +int8\[.*,5\] +scale 0.00390625, zero point -128", tazza("inspect", path).stdout
    )
    port = json.loads(tazza("inspect", path, "--json").stdout)["inputs"][0]
    assert (np.float32(port["scale"]), port["zero_point"]) == (x.scale, x.zero)


def test_pictures_are_quantised(tmp_path):
    pixels = draw(U8, (8, 8, 3))
    Image.fromarray(pixels).save(picture := tmp_path / "noise.png")
    graph = classifier()
    graph.outputs = [*graph.outputs, *graph.inputs]
    path, x = saved(tmp_path, graph), graph.inputs[0]
    printed = tazza("run", path, picture, "-o", tmp_path / "plain").stdout
    assert_close(np.load(tmp_path / "plain/1.npy")[0], (pixels.astype(int) - 128).astype(I8))
    scores = np.load(tmp_path / "plain/0.npy")[0].astype(int)
    assert f"{(scores.max() + 128) / 2.56:6.2f}%  class {scores.argmax()}" in printed
    tazza("run", path, picture, "--mean", 0.5, "--std", 0.5, "-o", tmp_path / "levels")
    expected = np.round((pixels / 255 - 0.5) / 0.5 / x.scale) + x.zero
    assert_close(np.load(tmp_path / "levels/1.npy")[0], expected.astype(I8))


def test_check_takes_folders_of_arrays(tmp_path):
    graph = classifier()
    model, inputs = saved(tmp_path, graph).read_bytes(), inputs_of(graph)
    (expected,) = run_litert(litert(model), inputs)
    for side, array in (("in", inputs[0]), ("out", expected)):
        (tmp_path / side).mkdir()
        np.save(tmp_path / side / "0.npy", array)
    assert "1 of 1 passed" in tazza("check", tmp_path).stdout
    np.save(tmp_path / "out/0.npy", expected + 1)
    assert "5 of 5 elements differ" in refusal("check", tmp_path)
    (tmp_path / "tolerance").write_text("0.05\r\n")
    tazza("check", tmp_path)
    (tmp_path / "out/0.npy").unlink()
    assert "out/0.npy is missing" in refusal("check", tmp_path)


# ---- ONNX ----


def converted(folder, path):
    """ONNX Runtime's session of the converted model, and the command's warnings."""
    warnings = tazza("convert", path, folder / "model.onnx").stderr
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return ort_session(str(folder / "model.onnx")), warnings


@pytest.mark.parametrize("dtype, softmax", [(I8, False), (I16, False), (I8, True)])
def test_convert_keeps_rounding_or_warns(tmp_path, dtype, softmax):
    graph = classifier(dtype, softmax)
    session, warnings = converted(tmp_path, path := saved(tmp_path, graph))
    inputs = [draw(dtype, (40, 8, 8, 3))]
    error = run(session, inputs)[0].astype(int) - run_litert(litert(path.read_bytes()), inputs)[0]
    assert np.abs(error).max() <= softmax
    assert 'cannot keep the rounding of SOFTMAX "scores"' in warnings if softmax else not warnings


def test_convert_avoids_types_that_onnx_runtime_lacks(tmp_path):
    x, flags = sample(I16, 1, 3, 3, 2), [feed(draw("bool", 9)) for _ in range(3)]
    pad = node("PAD", [x, np.int32([[0, 0], [1, 1], [0, 2], [0, 0]])], like(x))
    least = node("MINIMUM", [*pad.outputs, const(draw(I16, 2), x.scale)], like(x))
    choice = node("SELECT_V2", flags, Tensor("bool"))
    graph = Graph([pad, least, choice], outputs=least.outputs + choice.outputs)
    session, _ = converted(tmp_path, path := saved(tmp_path, graph))
    inputs = inputs_of(graph)
    assert_close(run(session, inputs), run_litert(litert(path.read_bytes()), inputs))


def test_convert_turns_state_into_ports(tmp_path):
    x = sample(F, 1, 2)
    operands = [draw(F, (3, 2)), draw(F, (3, 3)), draw(F, 3), variable(x, 1, 3)]
    path = saved(tmp_path, node("RNN", [x, *operands], like(x), options("RNN", 4)))
    session, warnings = converted(tmp_path, path)
    assert "ONNX has no variables" in warnings
    peer, feeds = litert(path.read_bytes()), {session.get_inputs()[0].name: x.data}
    for _ in range(3):
        y, feeds[session.get_outputs()[1].name.removesuffix(".next")] = session.run(None, feeds)
        assert_close([y], run_litert(peer, [x.data]))


@pytest.mark.parametrize(
    "case",
    [
        "models/blazeface_short_f16",
        "models/micro_mnist_lstm_f32",
        "models/tiny_autoencoder_int8",
        "models/wakeword_vad_int8",
        "models/micro_dtln_lstm_int8",
        "cases/while_recurrence",
        "cases/detection_regular_nms",
        "cases/transpose_conv_int8",
    ],
)
def test_convert_outside_cases(shared, tmp_path, case):
    folder = shared / "tflite" / case
    inputs, outputs = (
        [np.load(f) for f in sorted((folder / side).iterdir())] for side in ("in", "out")
    )
    session, _ = converted(tmp_path, folder / "model.tflite")
    assert_close(run(session, inputs)[: len(outputs)], outputs, 1e-4)


# ---- Refusals ----

X, Y = feed(np.ones((1, 4, 4, 2))), Tensor(F)


def recursive():
    flag = feed(True)
    return [node("IF", [flag, flag], Y, options("If", 0, 0))]


@pytest.mark.parametrize(
    "graphs, message",
    [
        (
            [Graph([node(op, [X], like(X)) for op in ("SKIP_GRAM", "FlexErf", "NEG", "FlexErf")])],
            "2 unsupported operators: SKIP_GRAM (1 node), FlexErf (2 nodes)",
        ),
        (
            [
                node("IF", [feed(True)], Y, options("If", 1, 2)),
                node("Mine", [X], Y),
                node("Yours", [X], Y),
            ],
            "Mine (1 node), Yours (1 node)",
        ),
        (
            [node("IF", [feed(True)], Y, options("If", 0, 7))],
            "subgraph 7 is needed, but the file has 1",
        ),
        (recursive(), "over 64 levels deep"),
        ([node("NEG", [Tensor(F, (2,), name="early")], Y)], '"early" is read before'),
        ([node("ADD", [X], Y)], "input 1 is missing"),
        ([node("ADD", [X, [1.0, 2, 3]], replace(Y, name="sum"))], 'ADD "sum": '),
        (
            [node("FULLY_CONNECTED", [X, [[1.0, 2]]], Y, options("FullyConnected", quantSpec=[1]))],
            "quant_spec is not supported",
        ),
        (
            [node("NEG", [Tensor("float64", (1 << 27,), role="variable")], Tensor("float64"))],
            "too large for a file of this size",
        ),
        ([node("NEG", [X], Tensor("int32"))], "is declared as int32"),
        (
            [node("NEG", [replace(const([1.0]), shape=(3,))], Y)],
            "takes 12 bytes, but its buffer has 4",
        ),
        (
            [node("DEQUANTIZE", [feed(np.int8([1]), 0.5, 300)], Y)],
            "int8 cannot have scale 0.5 and zero point 300",
        ),
        (
            [node("DEQUANTIZE", [feed(np.int8([1, 2, 3]), [1, 2])], Y)],
            "2 scales do not fit axis 0 of int8[3]",
        ),
        (
            [node("MAX_POOL_2D", [X], Y, options("Pool2D", SAME, 0, 1, 2, 2))],
            "stride or dilation of its window is 0",
        ),
        (
            [
                node(
                    "TFLite_Detection_PostProcess",
                    [X, X, X],
                    [like(X) for _ in range(4)],
                    b"\1\2\3",
                )
            ],
            "option max_detections is missing",
        ),
    ],
)
def test_refusals(graphs, message):
    with pytest.raises(Error, match=re.escape(message)):
        InferenceSession(write(*graphs))


def test_a_wrong_axis_among_many():
    model = write(node("SUM", [feed([1.0, 2]), [0] * 99 + [-9]], Y, options("Reducer", True)))
    with pytest.raises(Error, match="axis -9"):
        InferenceSession(model).run(None, {"x0": np.float32([1, 2])})


def test_cut_file():
    with pytest.raises(Error, match="cut short or damaged"):
        InferenceSession(write(classifier())[:500])


# ---- The manual ----

MANUAL = (ROOT / "docs/tflite.md").read_text()


def test_manual_lists_what_is_not_supported():
    lacking = MANUAL[MANUAL.index("## Not supported") :]
    for op in (name for name in vars(schema.BuiltinOperator) if name.isupper()):
        if op in ("CUSTOM", "DELEGATE", "PLACEHOLDER_FOR_GREATER_OP_CODES"):
            continue
        try:
            InferenceSession(write(node(op, [], Y)))
            supported = True
        except Error as error:
            supported = "unsupported operator" not in str(error)
        listed = f"`{op}`" in lacking or (
            op.startswith("STABLEHLO") and op != "STABLEHLO_COMPOSITE"
        )
        assert supported != listed, op
