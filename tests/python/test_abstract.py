"""tazza.abstract: each kind, and the laws of the lattice."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tazza
from tazza.abstract import (
    AnyValue,
    Function,
    List,
    Map,
    Never,
    NoneValue,
    Optional,
    Reference,
    Scalar,
    Tensor,
    Tuple,
    reduced_shape,
)

INT = Scalar(dtype="int64")


def f32(*shape):
    return Tensor("float32", shape)


def test_a_sequence_builds_its_type_shape_and_value():
    t = Tuple([Scalar(1), f32("N", 3)])
    assert (t.dtype, t.shape, t.value) == (("int64", "float32"), ((), ("N", 3)), None)
    assert t[1].shape == ("N", 3) == t[-1].shape
    assert t[1].shape == ["N", 3]
    nested = Tuple([Scalar("a"), List([Scalar(2.5), NoneValue()]), Map({1: Scalar(False)})])
    assert nested.value == ("a", [2.5, None], {1: False})
    assert List(each=INT).value is None
    assert Tuple([Scalar(1)]) != List([Scalar(1)])


def test_tensors_hold_values_and_symbolic_elements():
    array = np.arange(6, dtype=np.float32).reshape(2, 3).T
    np.testing.assert_array_equal(Tensor(value=array).value, array)
    assert Tensor("int64", [2], elements=[4, 5]) == Tensor("int64", value=[4, 5])
    shape = Tensor("int64", [3], elements=["N * 2", 3, None])
    assert (shape.elements, shape.value) == (("2 * N", 3, None), None)
    assert repr(shape) == "int64[3]={2 * N,3,?}"
    assert Tensor("float32").shape is None


@pytest.mark.parametrize(
    ("a", "b", "joined"),
    [
        (Scalar(3), Scalar(4), INT),
        (f32(2, 3), f32(2, 5), f32(2, None)),
        (f32("N + 1"), f32("1 + N"), f32("N + 1")),
        (f32(), f32(1), Tensor("float32")),
        (Tensor(value=[1, 2]), Tensor(value=[1, 3]), Tensor("int64", [2], elements=[1, None])),
        (Tuple([Scalar(1), Scalar(2)]), Tuple([Scalar(1), Scalar(3)]), Tuple([Scalar(1), INT])),
        (List([f32(2, 3)]), List([f32(2, 4), f32(2, 5)]), List(each=f32(2, None))),
        (List([]), List([Scalar(1)]), List(each=Scalar(1))),
        (Map({"a": Scalar(1)}), Map({"b": INT}), Map(each=(Scalar(dtype="string"), INT))),
        (NoneValue(), f32(2), Optional(f32(2))),
        (Reference(f32(2), "w"), Reference(f32(2), "v"), Reference(f32(2))),
        (Reference(f32(2), "w"), f32(2), f32(2)),
        (Never(), INT, INT),
        (AnyValue(), INT, AnyValue()),
    ],
)
def test_join(a, b, joined):
    assert a.join(b) == joined == b.join(a)


def test_a_failed_join_names_both_sides_and_the_path():
    a, b = (Tuple([INT, List([INT, Tensor(dtype, [2])])]) for dtype in ("float32", "float16"))
    with pytest.raises(tazza.InvalidType) as caught:
        a.join(b)
    assert str(caught.value) == (
        f"cannot join {a} with {b}: at [1][1], float32[2] does not match float16[2]"
    )


def test_broadening():
    known = Tensor(value=np.ones(2, np.float32))
    t = Tuple([Scalar(3), known, Reference(known, "w"), Map({"k": known})])
    assert t.broaden() == Tuple([INT, f32(2), Reference(f32(2), "w"), Map({"k": f32(2)})])
    assert t.partial_broaden() == Tuple([t[0], f32(2), t[2], Map({"k": f32(2)})])


def test_functions_are_specialised_by_their_arguments():
    x = f32("N", 3)
    assert Function("Concat axis=0").partial(x)(f32("M", 3)) == f32("M + N", 3)
    assert Function("Shape")(x).elements == ("N", 3)
    assert Function("Add")(Scalar(1), Scalar(2)).value == 3
    assert Function("Split axis=1 num_outputs=3")(x, outputs=3) == Tuple([f32("N", 1)] * 3)
    union = Function("Relu").join(Function("Transpose"))
    assert [member.name for member in union.members] == ["Relu", "Transpose"]
    assert union(f32(2, "N", 3)) == f32(None, "N", None)
    with pytest.raises(tazza.InvalidShape, match=r"float32\[N,3\].*float32\[4,5\]"):
        Function("MatMul")(x, f32(4, 5))


def test_reduced_shapes():
    for axes, expected in [
        (-1, (2, 3, 1)),
        ((0, 0), (1, 3, 4)),
        ([0, 2], (1, 3, 1)),
        ((), (1,) * 3),
    ]:
        assert reduced_shape((2, 3, 4), axes) == expected
        assert reduced_shape(Tuple(map(Scalar, (2, 3, 4))), axes).value == expected
    assert reduced_shape(f32("N", 3), 1) == f32("N", 1)
    assert reduced_shape((), 0) == ()


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda: Tuple([INT])[1], IndexError, "index 1 is out of range"),
        (lambda: List(each=INT)[0], TypeError, "known length"),
        (lambda: Tuple([1]), TypeError, "found int"),
        (lambda: Tensor("flaot32", [1]), TypeError, "'flaot32' is not an element type"),
        (lambda: f32(-2), ValueError, "negative size -2"),
        (lambda: f32("batch size"), ValueError, "is no dimension"),
        (lambda: f32(1.5), TypeError, "1.5 is no dimension"),
        (lambda: f32(*[1] * 17), ValueError, "the rank is 17"),
        (lambda: Tensor("int64", [3], elements=[1]), ValueError, "do not fill"),
        (lambda: Tensor("int8", [1], elements=[300]), ValueError, "300 does not fit"),
        (lambda: Tensor("int64", [3], [1]), ValueError, "the value has the shape"),
        (lambda: Scalar([1, 2]), TypeError, "is not a scalar"),
        (lambda: Scalar(2**70), TypeError, "fits no element type"),
        (lambda: Scalar(1.5, "int64"), TypeError, "1.5 is not of type int64"),
        (lambda: Reference(INT), TypeError, "a reference is to a tensor"),
        (lambda: reduced_shape((2, 3), 2), ValueError, "axis 2 is out of range"),
        (lambda: reduced_shape((2, 3), INT), TypeError, "expected a known integer"),
        (lambda: Function("Nothing")(INT), NotImplementedError, "unknown operator Nothing"),
    ],
)
def test_refusals(mistake, kind, message):
    with pytest.raises(kind, match=message) as caught:
        mistake()
    assert isinstance(caught.value, tazza.Error)


# ---- Laws. A family is a strategy for values of one type, so that most joins succeed. ----

DIMS = st.sampled_from([1, 2, "N", "N + 1", None])
TENSORS = st.one_of(
    st.builds(Tensor, st.just("int64"), st.none() | st.lists(DIMS, max_size=2)),
    st.lists(DIMS, min_size=2, max_size=2).map(lambda e: Tensor("int64", [2], elements=e)),
)
SCALARS = st.builds(Scalar, st.sampled_from([1, 2, None]), st.just("int64"))
REFERENCES = st.builds(Reference, TENSORS, st.sampled_from(["v", "w", None]))
FUNCTIONS = st.builds(Function, st.sampled_from("fg"), st.lists(SCALARS, max_size=1))


def containers_of(family):
    sequences = [
        st.builds(kind, st.lists(family, max_size=2)) | st.builds(kind, each=family)
        for kind in (Tuple, List)
    ]
    maps = st.builds(Map, st.dictionaries(st.sampled_from([1, 2]), family, max_size=2))
    optionals = family | st.just(NoneValue()) | family.map(NoneValue().join)
    return [*sequences, maps, optionals, family | st.sampled_from([Never(), AnyValue()])]


LEAVES = [TENSORS | REFERENCES, SCALARS, FUNCTIONS]
NESTED = [outer for leaf in LEAVES for outer in containers_of(leaf)]
FAMILIES = LEAVES + NESTED + [outer for inner in NESTED for outer in containers_of(inner)]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(FAMILIES).flatmap(lambda family: st.tuples(family, family, family)))
def test_lattice_laws(values):
    a, b, c = values
    both = a.join(b)
    assert a.join(a) == a == a.clone()
    assert hash(a) == hash(a.clone())
    assert both == b.join(a)
    assert hash(both) == hash(b.join(a))
    assert both.join(c) == a.join(b.join(c))
    assert both.join(a) == both
    assert a.join(a.partial_broaden()) == a.partial_broaden()
    assert a.partial_broaden().join(a.broaden()) == a.broaden() == a.broaden().broaden()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (Scalar(True), "bool=true"),
        (Scalar(0.1), "float64=0.1"),
        (Scalar(1 / 3), f"float64={1 / 3!r}"),
        (Scalar(np.float32(1 / 3)), f"float32={np.float32(1 / 3)!s}"),
        (Scalar(-float("inf")), "float64=-inf"),
        (Scalar(np.uint64(2**64 - 1)), f"uint64={2**64 - 1}"),
        (Scalar(1.5 - 2j), "complex128=1.5-2j"),
        (Scalar('say "\\\n'), r'string="say \"\\\x0a"'),
    ],
)
def test_a_known_value_is_shown_exactly(value, text):
    assert text in repr(value)
