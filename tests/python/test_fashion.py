"""The demo's model, and the script that trains it."""

import gzip
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import tazza
from PIL import Image
from support import COMMAND, ROOT, run_ort

DEMO = ROOT / "examples/fashion"
DATA = Path("/usr/share/datasets/fashion-mnist")


def test_the_script_teaches_the_net_the_demo_s_pictures(tmp_path):
    pictures, labels = sorted(DEMO.glob("*.png")), [9, 2, 1, 1, 6, 1, 4, 6, 5, 7]
    pixels = b"".join(Image.open(path).tobytes() for path in pictures)
    for part in "train", "t10k":
        images = struct.pack(">4I", 0x803, 10, 28, 28) + pixels
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images))
        classes = struct.pack(">2I", 0x801, 10) + bytes(labels)
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(classes))
    places = {"TAZZA": COMMAND, "PYTHON": sys.executable, "DATA": tmp_path, "OUT": tmp_path}
    words = [ROOT / "examples/train_fashion.sh", "--epochs=40", "--warmup=5", "--threads=1"]
    subprocess.run(words, env=os.environ | places, check=True, capture_output=True)
    for model in tmp_path / "model.onnx", DEMO / "model.onnx":
        best = tazza("run", model, *pictures, "--top", 1).stdout.splitlines()[1::2]
        assert [line.split()[1].lower() for line in best] == [p.stem[2:] for p in pictures]


@pytest.mark.skipif(not DATA.exists(), reason="Debian's dataset-fashion-mnist is not installed")
def test_onnx_runtime_finds_the_documented_accuracy():
    def read(name, header):
        content = gzip.decompress((DATA / f"t10k-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    x = ((read("images-idx3", 16) / 255 - 0.286) / 0.353).astype(np.float32)
    model = onnx.load(DEMO / "model.onnx")
    scores = [run_ort(model, {"pixel_values": rows})[0] for rows in x.reshape(20, -1, 1, 28, 28)]
    accuracy = (np.concatenate(scores).argmax(1) == read("labels-idx1", 8)).mean()
    assert accuracy > 0.9 and f"{accuracy:.2%}" in (ROOT / "examples/README.md").read_text()
