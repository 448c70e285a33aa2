"""The operators of ai.onnx.ml, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import assert_close, check_op, op_model, run_ort, run_tazza

import tazza

ML = "ai.onnx.ml"
TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]
MODES = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]


def floats(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def listed(count, seed=1):
    return floats(count, seed=seed).tolist()


def check(op, inputs, n_outputs=1, version=3, **attrs):
    return check_op(op, inputs, n_outputs, {ML: version}, ML, **attrs)


def samples():
    """Whole numbers, which often meet the thresholds, and some missing values."""
    x = (floats(70, 4) * 1.5).round()
    x[::7, 1] = np.nan
    return x


def forest(prefix, columns, weigh=lambda w: w):
    """Five full trees of 15 nodes, each numbered at random, whose leaves vote for `columns`."""
    rng = np.random.default_rng(2)
    nodes, votes = [], []
    for tree in range(5):
        ids = [0, *(rng.permutation(14) + 1).tolist()]
        for i in sorted(range(15), key=ids.__getitem__):
            mode = MODES[rng.integers(6)] if i < 7 else "LEAF"
            children = (ids[2 * i + 1], ids[2 * i + 2]) if i < 7 else (0, 0)
            test = (int(rng.integers(4)), float(rng.integers(-1, 2)), int(rng.integers(2)))
            nodes.append((tree, ids[i], mode, *children, *test))
            votes += [(tree, ids[i], c, weigh(rng.normal())) for c in columns if i >= 7]
    names = ["treeids", "nodeids", "modes", "truenodeids", "falsenodeids", "featureids", "values"]
    names = [f"nodes_{name}" for name in [*names, "missing_value_tracks_true"]]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    tables = [*zip(*nodes, strict=True), *zip(*votes, strict=True)]
    return dict(zip(names, map(list, tables), strict=True))


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets", [1, 3])
def test_tree_regressor(aggregate, targets):
    attrs = forest("target", range(targets)) | {"base_values": listed(targets)}
    for x in (samples(), np.nan_to_num(samples()).astype(np.float64)):
        check(
            "TreeEnsembleRegressor", [x], n_targets=targets, aggregate_function=aggregate, **attrs
        )


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tree_classifier(transform):
    attrs = forest("class", [0, 1, 3]) | {"classlabels_strings": list("abcd")}
    attrs |= {"base_values": [0.5, 0.1, 0.0, -0.2], "post_transform": transform}
    check("TreeEnsembleClassifier", [samples()], 2, **attrs)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
@pytest.mark.parametrize("base", [None, [0.1]])
@pytest.mark.parametrize("weigh", [lambda w: w, lambda w: abs(w) / 8], ids=["margin", "share"])
def test_binary_tree_classifier(transform, base, weigh):
    attrs = forest("class", [0], weigh) | {"base_values": base, "post_transform": transform}
    labels, _ = check("TreeEnsembleClassifier", [samples()], 2, classlabels_int64s=[5, 7], **attrs)
    assert set(labels) == {5, 7}


def stumps(**changes):
    """Two trees that each test whether feature 0 is in a set."""
    attrs = {
        "n_targets": 2,
        "tree_roots": [0, 1],
        "nodes_featureids": [0, 0],
        "nodes_modes": numpy_helper.from_array(np.array([6, 6], np.uint8)),
        "nodes_splits": numpy_helper.from_array(np.zeros(2, "f4")),
        "membership_values": numpy_helper.from_array(np.array([1, 3, 4, np.nan, 2, np.nan], "f4")),
        "nodes_truenodeids": [0, 2],
        "nodes_trueleafs": [1, 1],
        "nodes_falsenodeids": [1, 1],
        "nodes_falseleafs": [1, 1],
        "leaf_targetids": [0, 1, 0],
        "leaf_weights": numpy_helper.from_array(np.array([1, 10, 100], "f4")),
    }
    x = np.arange(5, dtype="f4")[:, None]
    return op_model("TreeEnsemble", [x], 1, {ML: 5}, ML, **attrs | changes)


def test_tree_membership():
    assert run_tazza(*stumps())[0].tolist() == [[0, 20], [1, 10], [100, 10], [1, 10], [1, 10]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_featureids": [0, 1]}, "the trees read 2 features"),
        ({"nodes_featureids": [0]}, "nodes_featureids has 1 elements, but needs 2"),
        ({"nodes_truenodeids": [0, 3]}, r"leaf 3 is outside \[0, 3\)"),
        ({"tree_roots": [2]}, r"root 2 is outside \[0, 2\)"),
        ({"n_targets": 1}, r"target 1 is outside \[0, 1\)"),
        ({"nodes_falseleafs": [1, 0]}, "cycle"),
        ({"membership_values": None}, "too few sets"),
    ],
)
def test_broken_trees_are_refused(changes, message):
    with pytest.raises(tazza.Error, match=message):
        run_tazza(*stumps(**changes))


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models(transform):
    x = floats(9, 4)
    many = {"coefficients": listed(12), "intercepts": listed(3), "post_transform": transform}
    check("LinearRegressor", [x], targets=3, **many)
    check("LinearClassifier", [x.astype(np.int64)], 2, classlabels_ints=[4, 2, 9], **many)
    one = {"coefficients": listed(4), "intercepts": [0.1], "post_transform": transform}
    check("LinearClassifier", [x], 2, classlabels_strings=["no", "yes"], **one)


def test_probit():
    x = np.array([[0.01], [0.2], [0.7], [0.999]], "f4")
    check("LinearRegressor", [x], coefficients=[1.0], post_transform="PROBIT")


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_machines(kernel):
    x = floats(20, 3)
    shared = {"kernel_type": kernel, "kernel_params": [0.4, 0.5, 3.0]}
    shared["support_vectors"] = listed(18, 2)
    for one_class in (0, 1):
        attrs = {"n_supports": 6, "coefficients": listed(6), "rho": [0.1], "one_class": one_class}
        check("SVMRegressor", [x], **attrs, **shared)
    for sizes in ([2, 4], [1, 2, 1, 2]):
        pairs = len(sizes) * (len(sizes) - 1) // 2
        attrs = {"vectors_per_class": sizes, "classlabels_ints": [7, 5, 3, 1][: len(sizes)]}
        attrs |= {"coefficients": listed(6 * len(sizes) - 6, 3), "rho": listed(pairs, 4)}
        check("SVMClassifier", [x], 2, **attrs, **shared)
        attrs |= {"prob_a": listed(pairs, 5), "prob_b": listed(pairs, 6)}
        check("SVMClassifier", [x], 2, **attrs, **shared)


def test_machines_without_support_vectors():
    attrs = {"rho": [0.1], "kernel_params": [0.0, 0.0, 0.0]}
    check("SVMRegressor", [floats(5, 3)], coefficients=listed(3), **attrs)
    labels = [3, 4, 5]
    check(
        "SVMClassifier", [floats(5, 3)], 2, coefficients=listed(9), classlabels_ints=labels, **attrs
    )


ROWS = np.array([[-3, 1, 0], [0, 0, 0], [2, 5, -1]], "f4")
WORDS = np.array([["b", "zz"], ["", "a"]], object)
GAPS = np.where(ROWS == 0, np.nan, ROWS).astype("f4")


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("Scaler", [ROWS.astype(np.int64)], {"offset": listed(3), "scale": listed(3, 2)}),
        ("Scaler", [ROWS.astype(np.float64)], {"offset": [1.0], "scale": [0.3]}),
        *[("Normalizer", [ROWS], {"norm": norm}) for norm in ("MAX", "L1", "L2")],
        ("Binarizer", [ROWS], {"threshold": 1.0}),
        ("Imputer", [GAPS], {"imputed_value_floats": listed(3), "replaced_value_float": np.nan}),
        ("Imputer", [ROWS.astype(np.int64)], {"imputed_value_int64s": [9]}),
        ("ArrayFeatureExtractor", [ROWS[0], np.array([[2], [0]])], {}),
        ("ArrayFeatureExtractor", [WORDS, np.array(1)], {}),
        ("FeatureVectorizer", [ROWS, ROWS, ROWS], {"inputdimensions": [2, 3, 5]}),
        ("OneHotEncoder", [ROWS * 0.9], {"cats_int64s": [4, 0, -2]}),
        ("OneHotEncoder", [WORDS], {"cats_strings": ["a", "", "b"]}),
        ("CategoryMapper", [WORDS], {"cats_strings": ["b", "a"], "cats_int64s": [1, 2]}),
        ("CategoryMapper", [np.arange(3)], {"cats_strings": ["b", "a"], "cats_int64s": [1, 2]}),
        ("LabelEncoder", [WORDS], {"keys_strings": ["zz", ""], "values_floats": [1.5, 2.5]}),
        ("ZipMap", [ROWS], {"classlabels_strings": ["c", "a", "b"]}),
        ("ZipMap", [ROWS[0]], {"classlabels_int64s": [3, 1, 2]}),
    ],
)
def test_features(op, inputs, attrs):
    check(op, inputs, **attrs)


def test_nan_is_a_key():
    check("LabelEncoder", [GAPS], version=4, keys_floats=[5, np.nan, -3.0], values_int64s=[1, 2, 3])


def test_the_last_of_equal_keys_counts():
    attrs = {"keys_int64s": [1, 1, 1], "values_int64s": [4, 6, 5]}
    model, feeds = op_model("LabelEncoder", [np.array([1, 2])], 1, {ML: 4}, ML, **attrs)
    assert run_tazza(model, feeds)[0].tolist() == [5, -1]


@pytest.mark.parametrize(
    ("op", "x", "attrs"),
    [
        ("DictVectorizer", {"b": 2.0, "q": 1.0}, {"string_vocabulary": ["a", "b", "c"]}),
        ("DictVectorizer", {7: 2.0, 1: 1.0}, {"int64_vocabulary": [1, 3, 7]}),
        ("CastMap", {7: 2.5, 1: 1.0}, {}),
        ("CastMap", {3: 2.5, 1: 1.0}, {"cast_to": "TO_INT64", "map_form": "SPARSE", "max_map": 5}),
    ],
)
def test_maps_as_inputs(op, x, attrs):
    key = TensorProto.STRING if isinstance(next(iter(x)), str) else TensorProto.INT64
    spec = helper.make_map_type_proto(key, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    model, _ = op_model(op, [spec], domain=ML, **attrs)
    assert_close(run_tazza(model, {"x0": x}), run_ort(model, {"x0": x}))


@pytest.mark.parametrize(
    ("op", "x", "attrs", "message"),
    [
        ("OneHotEncoder", WORDS, {"cats_strings": ["b"], "zeros": 0}, '"zz", is not a known'),
        ("LabelEncoder", ROWS, {"keys_strings": ["a"], "values_int64s": [1]}, "but the keys are"),
        ("LabelEncoder", ROWS, {"keys_floats": [1.0], "values_int64s": [1, 2]}, "but needs 1"),
        ("LinearRegressor", ROWS, {"coefficients": listed(5), "targets": 2}, "do not make 2 rows"),
        ("LinearRegressor", ROWS, {"coefficients": listed(5)}, "cannot multiply"),
        ("ZipMap", ROWS, {"classlabels_int64s": [1]}, "a score for each of 1 labels"),
    ],
)
def test_refusals(op, x, attrs, message):
    with pytest.raises(tazza.Error, match=message):
        run_tazza(*op_model(op, [x], domain=ML, **attrs))
