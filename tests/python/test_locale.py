"""A locale that writes a comma for the point changes no result, and is left as it was."""

import locale
import shutil
import subprocess

import numpy as np
import pytest
from graph_text import parse
from support import ROOT, run_tazza

import tazza
from tazza.abstract import Scalar

MODELS = ROOT / "tests/models"
NUMBERS = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3;3\nEND LC_NUMERIC\n'


@pytest.fixture(scope="module")
def locales(tmp_path_factory):
    if not shutil.which("localedef"):
        pytest.skip("localedef is not installed")
    folder = tmp_path_factory.mktemp("locales")
    letters = "".join(f"<U{code:04X}> \\x{code:02x}\n" for code in range(128))
    (folder / "letters").write_text(f"<code_set_name> ASCII\nCHARMAP\n{letters}END CHARMAP\n")
    (folder / "numbers").write_text(NUMBERS)
    words = ["localedef", "-c", "-f", "./letters", "-i", "./numbers", "./comma"]
    subprocess.run(words, cwd=folder, capture_output=True)  # it warns of the other categories
    return folder


@pytest.fixture
def with_commas(locales, monkeypatch):
    monkeypatch.setenv("LOCPATH", str(locales))

    def call(function):
        before = locale.setlocale(locale.LC_NUMERIC)
        locale.setlocale(locale.LC_NUMERIC, "comma")
        try:
            result = function()
            assert locale.localeconv()["decimal_point"] == ","
            return result
        finally:
            locale.setlocale(locale.LC_NUMERIC, before)

    return call


@pytest.mark.parametrize(
    ("model", "weights", "shape"),
    [
        ("layers.onnx", None, (1, 2, 3, 8)),
        ("layers.tflite", None, (1, 3, 8, 2)),
        ("predict_net.pbtxt", MODELS / "init_net.pbtxt", (1, 2, 3, 3)),
        ("../mindir/2.10/weights/tiny.mindir", None, (1, 2, 5, 5)),
    ],
)
def test_each_format(with_commas, model, weights, shape):
    def run():
        session = tazza.InferenceSession(MODELS / model, weights=weights)
        x = np.linspace(-1, 2, np.prod(shape), dtype=np.float32).reshape(shape)
        return [y.tolist() for y in session.run(None, {session.get_inputs()[0].name: x})]

    assert with_commas(run) == run()


def test_numbers_as_text(with_commas):
    model = parse("g (string[1] s) => (x, t) { x = Cast<to = 1>(s) t = Cast<to = 8>(x) }")
    x, text = with_commas(lambda: run_tazza(model, {"s": np.array(["1234.5"])}))
    assert (x.tolist(), text.tolist()) == ([1234.5], ["1234.5"])
    assert "1234.5" in with_commas(lambda: str(Scalar(1234.5)))


def test_a_checkpoint(with_commas, tmp_path):
    def trainer():
        return tazza.Trainer(MODELS / "predict_net.pbtxt", weights=MODELS / "init_net.pbtxt")

    def write(name):
        writer = trainer()
        writer.lr = 0.125
        writer.checkpoint(tmp_path / name)
        return (tmp_path / name).read_bytes()

    assert with_commas(lambda: write("comma")) == write("point")
    reader = trainer()
    with_commas(lambda: reader.resume(tmp_path / "point"))
    assert reader.lr == 0.125
