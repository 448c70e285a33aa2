"""Published text-to-speech models, against ONNX Runtime.

    pip install huggingface_hub
    TAZZA_REAL_MODELS=.cache/models pytest tests/python/test_speech_models.py

The models go to Hugging Face's own cache, where they take 400 MB.
"""

import os

import numpy as np
import pytest
from support import assert_close, ort_session, tazza_session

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
