"""Published text-to-speech models, against ONNX Runtime.

    pip install huggingface_hub
    TAZZA_REAL_MODELS=.cache/models pytest tests/python/test_speech_models.py

The models go to Hugging Face's own cache, where they take 400 MB.
"""

import os

import numpy as np
import onnx
import pytest
from support import assert_close, ort_session, tazza_session, value_info

pytestmark = pytest.mark.skipif(
    not os.environ.get("TAZZA_REAL_MODELS"),
    reason="TAZZA_REAL_MODELS is not set, so 400 MB of speech models are not downloaded",
)

TOLERANCE = 1e-4


def download(repository, file):
    from huggingface_hub import hf_hub_download

    return hf_hub_download(repository, file)


def piper_feeds(phonemes, noise):
    ids = [1, 0, *(i for phoneme in phonemes for i in (phoneme, 0)), 2]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([noise, 1, noise], np.float32),
    }


def test_piper():
    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    ours, theirs = tazza_session(path), ort_session(path)
    for phonemes in ([20, 59, 24, 120, 27, 100], [26, 120, 27, 100]):
        feeds = piper_feeds(phonemes, noise=0)
        assert_close(ours.run(None, feeds), theirs.run(None, feeds), TOLERANCE)

    first, second = (ours.run(None, piper_feeds(phonemes, noise=0.667))[0] for _ in range(2))
    assert 0.01 < np.abs(first).max() <= 1
    assert not np.array_equal(first, second)


def kokoro():
    return download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")


def feed_instead(graph, name, value, feeds):
    given = f"given {name}"
    graph.input.append(value_info(given, value))
    feeds[given] = value
    for node in graph.node:
        node.input[:] = [given if source == name else source for source in node.input]


def test_kokoro_end_to_end():
    """ONNX Runtime's own waves, optimised and not, correlate by only 0.96: see the next test."""
    model = onnx.load(kokoro())
    (spectrum,) = next(n for n in model.graph.node if n.op_type == "STFT").output
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(spectrum))
    feeds = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]),
        "style": np.random.default_rng(2).normal(0, 0.17, (1, 256)).astype(np.float32),
        "speed": np.array([1.3], np.float32),
    }
    wave, value = tazza_session(model).run(None, feeds)
    assert np.corrcoef(wave[0], ort_session(model).run(None, feeds)[0][0])[0, 1] > 0.8
    feed_instead(model.graph, spectrum, value, feeds)
    assert_close(wave, ort_session(model).run(None, feeds)[0], TOLERANCE)


def test_kokoro_in_parts():
    """It has no random operator, but two of its steps magnify the last bit without bound.

    One takes the sine of the pitch summed over all the time before; the other takes the phases of
    a spectrum, which jump from pi to -pi. So Tazza's input to each is compared, and then replaced
    with ONNX Runtime's.
    """
    model = onnx.load(kokoro())
    graph = model.graph
    sine = next(n for n in graph.node if n.op_type == "Sin" and "l_sin_gen" in n.name)
    stft = next(n for n in graph.node if n.op_type == "STFT")
    cuts = [sine.input[0], stft.output[0]]
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, cuts))
    feeds = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
        "style": np.random.default_rng(0).normal(0, 0.02, (1, 256)).astype(np.float32),
        "speed": np.array([3], np.float32),
    }
    expected = ort_session(model).run(None, feeds)

    for name, value in zip(cuts, expected[1:], strict=True):
        feed_instead(graph, name, value, feeds)
    assert_close(tazza_session(model).run(None, feeds), expected, TOLERANCE)
