"""Published packages that call ONNX Runtime, used as their manuals say.

`python clients.py NAME OUT.pickle` saves the answers of one, with the engine that gave them.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
SENTENCES = ["A dog runs across the field.", "Hello!", "The bank raised its rates by half a point."]
LINES = ["Tazza reads ONNX models", "Invoice 2048, total 317.50", "Small and fast"]
MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def download(repository, *files):
    from huggingface_hub import hf_hub_download

    return Path([hf_hub_download(repository, file) for file in files][0])  # noqa: RUF015


def vowels():
    """Two seconds of syllables between two of silence, at 16 kHz."""
    t = np.arange(4000) / 16000
    pitch = np.cumsum(150 - 160 * t) / 16000
    syllables = []
    for formants in [(730, 1090, 2440), (270, 2290, 3010), (570, 840, 2410), (530, 1840, 2480)] * 2:
        harmonics = np.arange(1, 28)[:, None]
        hertz = harmonics * (150 - 160 * t)
        gains = np.prod(
            [1 / np.hypot(1 - (hertz / f) ** 2, hertz * 90 / f**2) for f in formants], 0
        )
        wave = (gains / harmonics * np.sin(2 * np.pi * harmonics * pitch)).sum(0)
        syllables.append(0.5 * wave / abs(wave).max() * np.hanning(len(t)) ** 0.5)
    silence = np.zeros(16768)
    return np.concatenate([silence, *syllables, silence]).astype(np.float32)


def magika():
    from magika import Magika

    files = "examples/run.c examples/embed.py examples/fashion/0-boot.png Makefile LICENSE"
    results = Magika().identify_paths([ROOT / file for file in files.split()])
    labels = [str(result.output.label) for result in results]
    assert labels[:3] == ["c", "python", "png"]
    return [np.array(labels), np.array([result.score for result in results])]


def rapidocr():
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page = Image.new("RGB", (640, 320), "white")
    for i, line in enumerate(LINES):
        ImageDraw.Draw(page).text((30, 40 + 90 * i), line, "black", font_size=36)
    result = RapidOCR()(page)
    assert list(result.txts) == LINES
    return [result.boxes, np.array(result.scores)]


def silero_vad():
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    audio, answers = torch.from_numpy(vowels()), []
    for opset in (16, 15):
        model = load_silero_vad(onnx=True, opset_version=opset)
        answers.append(np.array([model(chunk, 16000).item() for chunk in audio.split(512)]))
        spans = get_speech_timestamps(audio, model)
        assert spans
        answers.append(np.array([[span["start"], span["end"]] for span in spans]))
    return [*answers, load_silero_vad(onnx=True).audio_forward(audio[::2], 8000).numpy()]


def faster_whisper():
    from faster_whisper.vad import get_speech_timestamps, get_vad_model

    spans = get_speech_timestamps(vowels())
    assert spans
    return [get_vad_model()(vowels()), np.array([[span["start"], span["end"]] for span in spans])]


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    files = "config.json tokenizer.json tokenizer_config.json special_tokens_map.json"
    folder = download(MINILM, *files.split(), "onnx/model.onnx").parent
    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), 384)
    return list(TextEmbedding(MINILM, specific_model_path=str(folder)).embed(SENTENCES))


def piper():
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(download("rhasspy/piper-voices", VOICE, f"{VOICE}.json"))
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    return [chunk.audio_float_array for chunk in voice.synthesize(SENTENCES[0], without_noise)]


if __name__ == "__main__":
    answers = globals()[sys.argv[1]]()
    engine = sys.modules["onnxruntime"].InferenceSession.__module__.partition(".")[0]
    Path(sys.argv[2]).write_bytes(pickle.dumps((engine, answers)))
