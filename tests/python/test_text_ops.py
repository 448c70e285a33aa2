"""The operators on strings, against ONNX Runtime (and so RE2) and Python."""

import itertools
import random

import numpy as np
import pytest
from support import assert_close, check_op, op_model, run_ort, run_tazza

import tazza


def strings(*values):
    return np.array(values, object)


def run(op, inputs, n_outputs=1, **attrs):
    return run_tazza(*op_model(op, inputs, n_outputs, **attrs))


LETTERS = ["a", "b", "A", "1", " ", "\n", "é", "Σ", "ς", "]", "-", "{", "猫", "\u212a"]
TEXTS = strings(*("".join(t) for n in range(4) for t in itertools.product(LETTERS, repeat=n)))
# fmt: off
PIECES = [
    *"aaabb1.|||((()))**++??^$]{-é", "(?:", "(?i)", "(?i:", "(?s)", "(?m)", "(?-i)", "{2}", "{0}",
    "{1,}", "{0,2}", "{,2}", "{2,1}", "[ab]", "[^a]", "[]a]", "[a-]", "[a-z]", "[^\\W1]", "[z-a]",
    "[[:alpha:]]", "[[:^space:]]", "[[:nope:]]", "\\d", "\\D", "\\s", "\\w", "\\W", "\\b", "\\A",
    "\\z", "\\pL", "\\p{Lu}", "\\P{Greek}", "\\p{^Han}", "\\p{Any}", "\\x61", "\\x{3C3}", "\\141",
    "\\1", "\\n", "\\-", "\\q", "\\Q]\\E", "\\Qa-", "k", "(?=", "\\B",
]
# fmt: on


def test_random_patterns_match_as_in_re2():
    rng, valid = random.Random(0), 0
    for _ in range(600):
        pattern = "".join(rng.choices(PIECES, k=rng.randint(1, 5)))
        model, feeds = op_model("RegexFullMatch", [TEXTS], pattern=pattern)
        try:
            (expected,) = run_ort(model, feeds)
        except Exception:
            with pytest.raises(tazza.Error, match="of the pattern"):
                run_tazza(model, feeds)
            continue
        valid += 1
        assert TEXTS[run_tazza(model, feeds)[0] != expected].tolist() == [], pattern
    assert valid > 200


@pytest.mark.parametrize(
    "pattern", ["(a|b1?)*", "(a*)*b", "(?P<x>a|){2,3}b", "(?i:a|é)+b?", "((a|b){1,2} ?)+", "(|a)+"]
)
def test_groups(pattern):
    check_op("RegexFullMatch", [TEXTS], pattern=pattern)


def test_matching_never_backtracks():
    texts = strings("a" * 100_000, "a" * 100_000 + "b")
    assert run("RegexFullMatch", [texts], pattern="(a+)+(a|aa)*b")[0].tolist() == [False, True]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("(" * 300, "nested over 250"), ("((a{999}){999}){999}", "million"), ("a{1001}", "over 1000")],
)
def test_patterns_have_limits(pattern, message):
    with pytest.raises(tazza.Error, match=message):
        run("RegexFullMatch", [strings("a")], pattern=pattern)


def test_concat_broadcasts():
    check_op("StringConcat", [strings(["a"], [""], ["猫"]), strings("", "é")])


@pytest.mark.parametrize("delimiter", ["", "-", "--"])
@pytest.mark.parametrize("most", [-1, 0, 1])
def test_split_is_pythons(delimiter, most):
    texts = strings("", " ", "a-b--c", "--", " a \t b\u3000c ", "猫-")
    pieces = [(t if delimiter else t.strip()).split(delimiter or None, most) for t in texts]
    counts = np.array(list(map(len, pieces)))
    padded = strings(*(p + [""] * (counts.max() - len(p)) for p in pieces))
    got = run("StringSplit", [texts], 2, delimiter=delimiter, maxsplit=most)
    assert_close(got, [padded, counts])


def test_normalizer_changes_case_in_every_script():
    texts = strings(["Émile", "ÜBER", "Москва", "", "ǅ𐐀猫", "οδός"])
    for action, change in [("LOWER", str.lower), ("UPPER", str.upper), ("NONE", str)]:
        (got,) = run("StringNormalizer", [texts], case_change_action=action, stopwords=["über"])
        assert got.tolist() == [[change(text) for text in texts[0] if text != "ÜBER"]]


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 3, 2), (2, 2, 0), (2, 3, 50)])
def test_tf_idf(mode, shortest, longest, skips):
    x = np.random.default_rng(0).integers(0, 4, (3, 20))
    pool = [0, 2, 0, 1, 2, 2, 3, 0, 0, 1, 2, 3, 3, 1]
    attrs = {
        "mode": mode,
        "min_gram_length": shortest,
        "max_gram_length": longest,
        "max_skip_count": skips,
        "ngram_counts": [0, 2, 8],
        "ngram_indexes": [3, 1, 0, 6, 2, 5, 4],
        "weights": [0.5, 1.5, 2.0, 3.0, 0.25, 4.0, 8.0],
    }
    check_op("TfIdfVectorizer", [x.astype(np.int32)], pool_int64s=pool, **attrs)
    words = x[0].astype(str).astype(object)
    check_op("TfIdfVectorizer", [words], pool_strings=list(map(str, pool)), **attrs)
    with pytest.raises(tazza.Error, match="whole 3-grams"):
        run("TfIdfVectorizer", [x], pool_int64s=pool[:-1], **attrs)
