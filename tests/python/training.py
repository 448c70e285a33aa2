"""Small models to train, written in ONNX's text form."""

import numpy as np
import onnx
import onnx.parser


def randoms(*shape, seed=0, dtype="float32"):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def model_of(signature, body, producer="", opset=21, **initializers):
    """The bytes of a model. An initializer is an array, or a shape to fill at random."""
    header = f'<ir_version: 10, opset_import: ["": {opset}], producer_name: "{producer}">'
    model = onnx.parser.parse_model(f"{header} g {signature} {{ {body} }}")
    for seed, (name, value) in enumerate(initializers.items()):
        array = randoms(*value, seed=seed) if isinstance(value, tuple) else np.asarray(value)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model.SerializeToString()


def linear(last="Identity", batch="N"):
    signature = f"(float[{batch},3] x) => (float[{batch},4] y)"
    return model_of(signature, f"z = Gemm(x, w, b) y = {last}(z)", w=(3, 4), b=(4,))


def noisy(mode="", hidden=8):
    """Has BatchNorm and Dropout, for inference unless `mode` is "training"."""
    norm = "n, m2, v2 = BatchNormalization<training_mode=1>" if mode else "n = BatchNormalization"
    return model_of(
        "(float[N,3] x) => (float[N,4] y)",
        f"h = MatMul(x, w1) {norm}(h, scale, shift, mean, variance)"
        "d = Dropout(n, ratio, on) y = MatMul(d, w2)",
        w1=(3, hidden),
        scale=(hidden,),
        shift=(hidden,),
        mean=(hidden,),
        variance=np.full(hidden, 2, "float32"),
        ratio=np.float32(0.25),
        on=bool(mode),
        w2=(hidden, 4),
    )


def log_softmax(z, axis=-1):
    z = z.astype("float64") - z.max(axis, keepdims=True)
    return z - np.log(np.exp(z).sum(axis, keepdims=True))


def assert_identical(got, expected):
    assert got.keys() == expected.keys()
    for key, array in expected.items():
        assert got[key].tobytes() == array.tobytes(), key
