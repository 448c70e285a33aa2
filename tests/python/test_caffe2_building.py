"""Building Caffe2 nets: messages, Net, ModelHelper and brew. Expected names are real Caffe2's."""

import copy
import pickle
import threading

import numpy as np
import pytest
from google.protobuf import text_format

from tazza.caffe2 import brew, caffe2_pb2, cnn, core, model_helper, scope, utils
from tazza.caffe2.modeling.parameter_sharing import ParameterSharing


@pytest.fixture(autouse=True)
def unused_names(monkeypatch):
    monkeypatch.setattr(core.Net, "_net_names_used", set())


def listing(net):
    return [f"{' '.join(op.output)} = {op.type} {' '.join(op.input)}" for op in net.Proto().op]


def test_messages_have_caffe2s_encoding():
    text = 'name: "n" op { input: "x" type: "T" arg { name: "a" ints: 1 ints: 2 } } type: "dag"'
    wire = b'\n\x01n\x12\x0f\n\x01x"\x01T*\x07\n\x01a0\x010\x02\x1a\x03dag'
    net = text_format.Parse(text, caffe2_pb2.NetDef())
    assert net.SerializeToString() == wire
    assert pickle.loads(pickle.dumps(net)) == net == copy.deepcopy(net)
    for form in (text, text.encode(), wire):
        assert utils.TryReadProtoWithClass(caffe2_pb2.NetDef, form) == net
    assert caffe2_pb2.TensorProto(int32_data=[1, 2]).SerializeToString() == b'"\x02\x01\x02'
    assert caffe2_pb2.TensorProto().data_type == core.DataType.FLOAT
    for name, number in caffe2_pb2.TensorProto.DataType.items():
        assert getattr(core.DataType, name) == number


@pytest.mark.parametrize(
    ("value", "field", "stored"),
    [
        (1.5, "f", 1.5),
        (np.float32(2), "f", 2),
        (True, "i", 1),
        (np.int8(-3), "i", -3),
        ("é", "s", "é".encode()),
        ((1.0, 2.0), "floats", [1, 2]),
        (np.eye(2, dtype=bool), "ints", [1, 0, 0, 1]),
        (range(2), "ints", [0, 1]),
        (["a", b"b"], "strings", [b"a", b"b"]),
        (caffe2_pb2.NetDef(name="n"), "n", caffe2_pb2.NetDef(name="n")),
    ],
)
def test_an_arguments_type_selects_its_field(value, field, stored):
    assert utils.MakeArgument("a", value) == caffe2_pb2.Argument(name="a", **{field: stored})


@pytest.mark.parametrize("dtype", "f2 f4 f8 i1 i2 i4 i8 u1 u2 ?".split())
def test_tensor_protos_round_trip(dtype):
    array = np.array([[0, 1.5, 3], [100, 2, 0]]).astype(dtype)
    back = utils.Caffe2TensorToNumpyArray(utils.NumpyArrayToCaffe2Tensor(array))
    np.testing.assert_array_equal(back, array, strict=True)


def test_a_net_names_its_outputs_and_declares_its_inputs():
    net = core.Net("n")
    left, right = net.Relu("x").Relu().Split([], 2)
    with core.NameScope("s"):
        left.Add([right], "sum").Mul("w", "product")
    assert listing(net) == [
        "n/Relu = Relu x",
        "n/Relu_2 = Relu n/Relu",
        "n/Split:0 n/Split:1 = Split n/Relu_2",
        "s/sum = Add n/Split:0 n/Split:1",
        "s/product = Mul s/sum s/w",
    ]
    assert net.external_inputs == ["x", "s/w"]
    assert [net.NextBlob("x"), net.NextBlob("x")] == ["x_auto_0", "x_auto_1"]
    assert core.Net("n").Name() == "n_1"
    net.Proto().op[0].output[0] = "edited"
    assert net.BlobIsDefined("edited") and not net.BlobIsDefined("n/Relu")


@pytest.mark.parametrize(
    ("misuse", "kind", "words"),
    [
        (lambda net: net.Rellu, AttributeError, "did you mean Relu"),
        (lambda net: net.Relu(3), TypeError, "found 3"),
        (lambda net: net.Relu("x", a=[1, 2.0]), ValueError, "float and int"),
        (lambda net: net.GetBlobRef("z"), KeyError, "z"),
        (lambda net: net.AddExternalInput("x", "x"), AssertionError, "already"),
        (lambda net: net.AddExternalOutput(core.BlobReference("z")), AssertionError, "z"),
        (lambda net: core.BlobReference("x") + 1, RuntimeError, "int"),
        (lambda net: net.AddGradientOperators(["y"]), KeyError, "no operator"),
        (lambda net: brew.relu(net, "x", "y"), RuntimeError, "ModelHelper"),
        (lambda net: brew.nonesuch, AttributeError, "nonesuch"),
    ],
)
def test_misuse(misuse, kind, words):
    net = core.Net("n")
    with pytest.raises(kind, match=words):
        misuse(net)
    assert not net.Proto().op


def test_scopes_nest_and_belong_to_their_thread():
    seen = []
    outer = core.DeviceOption(caffe2_pb2.CPU, node_name="node", extra_info=["b"])
    with core.NameScope("a"), core.DeviceScope(outer):
        with core.DeviceScope(core.DeviceOption(caffe2_pb2.CUDA, 1, extra_info=["a"])):
            op = core.CreateOperator("Relu", "x", core.BlobReference("y"), random_seed=5)
        with core.NameScope("b", reset=True):
            seen.append(core.ScopedName("x"))
        thread = threading.Thread(target=lambda: seen.append(core.ScopedName("x")))
        thread.start()
        thread.join()
    assert (op.input, op.output, seen) == (["a/x"], ["y"], ["b/x", "x"])
    assert op.device_option == core.DeviceOption(1, 1, 5, "node", extra_info=["a", "b"])
    assert scope.CurrentDeviceScope() is None


def test_cloning_and_appending():
    net = core.Net("n")
    middle = net.Relu("x", "a").Exp([], "b")
    end = middle.Add("w", "c").Sqr([], "d")
    part, outputs = net.ClonePartial("p", {middle: "in"}, [end])
    assert listing(part) == ["p/c = Add in w", "p/d = Sqr p/c"]
    assert (part.external_inputs, outputs) == (["in", "w"], ["p/d"])

    clone = net.Clone("c", {"b": "in"}, op_id_mask=[1], update_external_list=True)
    assert (clone.external_inputs, clone.external_outputs) == (["a"], ["in"])
    clone.AppendNet(part)
    assert listing(clone) == ["in = Exp a", *listing(part)] and clone.external_inputs == ["a", "w"]
    assert len(net.Proto().op) == 4


def test_layers_make_and_record_their_parameters():
    model = model_helper.ModelHelper("m", arg_scope={"order": "NHWC"})
    with brew.arg_scope([brew.conv], pad=1), core.NameScope("s"):
        x = brew.conv(model, "x", "conv", 4, 6, [3, 1], group=2, no_bias=True)
        x = brew.spatial_bn(model, x, "bn", 6, is_test=True)
    brew.fc(model, x, "fc", 6, 2, weight_init=("GaussianFill", {"std": 0.5}))
    fillers = [(op.type, utils.ArgsToDict(op.arg)["shape"]) for op in model.InitProto().op]
    assert fillers == [
        ("XavierFill", [6, 3, 1, 2]),
        *[("ConstantFill", [6])] * 4,
        ("GaussianFill", [2, 6]),
        ("ConstantFill", [2]),
    ]
    arguments = utils.ArgsToDict(model.Proto().op[0].arg)
    assert arguments.items() >= {"order": b"NHWC", "pad": 1, "kernel_h": 3, "group": 2}.items()
    assert model.GetParams("s") == ["s/conv_w", "s/bn_s", "s/bn_b"]
    assert model.GetComputedParams() == ["s/bn_rm", "s/bn_riv"]
    assert model.biases == ["s/bn_b", "fc_b"]
    assert model.get_param_info(model.weights[-1]).shape == [2, 6]


def test_parameters_are_shared_or_left_to_the_workspace():
    model = model_helper.ModelHelper("m")
    with ParameterSharing({"second": "first"}):
        for tower in ("first", "second"):
            with core.NameScope(tower):
                brew.fc(model, "x", "y", 2, 2)
    assert listing(model)[1] == "second/y = FC second/x first/y_w first/y_b"
    assert len(model.params) == 2
    deployed = cnn.CNNModelHelper(init_params=False)
    deployed.FC("x", "y", 2, 2)
    assert deployed.params == ["y_w", "y_b"] and not deployed.InitProto().op


def test_a_predictor_net_is_cut_out():
    model = model_helper.ModelHelper("m")
    data = model.Cast("pixels", "data", to=core.DataType.FLOAT)
    scores = brew.fc(model, data, "scores", 2, 2)
    brew.accuracy(model, [scores, "label"], "accuracy")
    net, parameters = model_helper.ExtractPredictorNet(
        model.Proto(), [data], [scores], renames={"data": "image"}
    )
    assert listing(net) == ["scores = FC image scores_w scores_b"]
    assert parameters == ["scores_w", "scores_b"]
