"""Published models on real photos and sentences, against ONNX Runtime and transformers.

    pip install ".[test,examples]"
    TAZZA_REAL_MODELS=.cache/models pytest tests/python/test_real_models.py

Models that are not in that folder yet are exported into it, which takes 800 MB.
"""

import importlib.util
import json
import os
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from command import save_identity, tazza
from PIL import Image
from support import ROOT, assert_close, ort_session, tazza_session

FOLDER = os.environ.get("TAZZA_REAL_MODELS")
pytestmark = pytest.mark.skipif(
    not FOLDER, reason="TAZZA_REAL_MODELS does not name a folder for 800 MB of exported models"
)

TOLERANCE = 1e-4
CLASSIFIERS = {
    "resnet-50": "microsoft/resnet-50",
    "vit-base-patch16-224": "google/vit-base-patch16-224",
}
SENTENCES = [
    "A dog runs across the field.",
    "A puppy is playing outside on the grass.",
    "Hello!",
    "The central bank raised interest rates by half a point, citing persistent inflation.",
    "Crème brûlée is a custard under a layer of burnt sugar.",
    "The ferry leaves at dawn, and if the fog lifts we shall see the lighthouse by noon. " * 6,
]
BATCHES = [SENTENCES[:1], SENTENCES[:4], SENTENCES[2:3], SENTENCES, SENTENCES[3:5], SENTENCES[:1]]


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def exported(name):
    path = Path(FOLDER).resolve() / name / "model.onnx"
    if not path.exists():
        example("export.py")["export"](name, path.parent)
    return path


def assert_same_results(path, batches):
    """All on one session, so that it meets new shapes, and old ones again."""
    ours, theirs = tazza_session(str(path)), ort_session(str(path))
    for feeds in batches:
        assert_close(ours.run(None, feeds), theirs.run(None, feeds), TOLERANCE)


@pytest.fixture(scope="module")
def photos():
    package = importlib.util.find_spec("skimage")
    assert package, "the photos come with scikit-image, in the examples extra"
    folder = Path(package.origin).parent / "data"
    return [folder / name for name in ("chelsea.png", "coffee.png", "rocket.jpg")]


def pixel_values(name, photos):
    import transformers

    kind = "ConvNextImageProcessorPil" if name == "resnet-50" else "ViTImageProcessorPil"
    processor = getattr(transformers, kind).from_pretrained(CLASSIFIERS[name])
    pictures = [Image.open(photo).convert("RGB") for photo in photos]
    return processor(pictures, return_tensors="np")["pixel_values"]


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifier_agrees_with_onnxruntime(name, photos):
    pixels = pixel_values(name, photos)
    assert_same_results(exported(name), [{"pixel_values": x} for x in (pixels[:1], pixels[1:])])


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_command_prepares_photos_as_transformers_does(tmp_path, name, photos):
    shutil.copy(exported(name).with_name("preprocessor_config.json"), tmp_path)
    tazza("run", save_identity(tmp_path, "float32", ["n", 3, "h", "w"]), *photos, "-o", tmp_path)
    got = np.concatenate([np.load(tmp_path / photo.stem / "0.npy") for photo in photos])
    assert_close(got, pixel_values(name, photos), 1e-6)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_command_names_the_class_that_transformers_does(name, photos):
    import torch
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained(CLASSIFIERS[name])
    with torch.no_grad():
        best = model(torch.from_numpy(pixel_values(name, photos))).logits.softmax(-1).max(-1)
    text = tazza("run", exported(name), *photos, "--top", 1).stdout
    shares, labels = zip(*re.findall(r"([\d.]+)%  (.*) \(\d+\)", text), strict=True)
    assert list(labels) == [model.config.id2label[i] for i in best.indices.tolist()]
    assert np.array(shares, float) / 100 == pytest.approx(best.values.numpy(), abs=2e-4)


def test_distilgpt2_agrees_with_onnxruntime():
    from tokenizers import Tokenizer

    path = exported("distilgpt2")
    tokenizer = Tokenizer.from_file(str(path.with_name("tokenizer.json")))
    config = json.loads(path.with_name("config.json").read_text())
    tokenizer.enable_padding(pad_id=config["eos_token_id"])
    batches = [
        {
            "input_ids": np.array([e.ids for e in encodings]),
            "attention_mask": np.array([e.attention_mask for e in encodings]),
        }
        for encodings in map(tokenizer.encode_batch, [*BATCHES[:3], SENTENCES[-1:]])
    ]
    assert_same_results(path, batches)


def test_minilm_agrees_with_onnxruntime_and_finds_the_paraphrase():
    from huggingface_hub import hf_hub_download

    script = example("embed.py")
    path = hf_hub_download(script["REPOSITORY"], "onnx/model.onnx")
    assert_same_results(path, map(script["tokenise"], BATCHES))
    first, *others = script["embed"](tazza_session(path), SENTENCES)
    assert np.argmax(np.array(others) @ first) == 0
