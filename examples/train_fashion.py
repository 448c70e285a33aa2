"""Train the demo's classifier, and write it to a folder with a few test pictures.

    python examples/train_fashion.py examples/fashion

Needs torch, onnxscript, Pillow and Debian's dataset-fashion-mnist.
"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn

CLASSES = [
    "T-shirt",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Boot",
]
SIDE, MEAN, STD = 28, 0.286, 0.353
EPOCHS, BATCH, KEPT_PICTURES = 3, 128, 10


def read_split(data: Path, split: str) -> tuple[torch.Tensor, torch.Tensor]:
    def read(name: str, header: int) -> torch.Tensor:
        content = gzip.decompress((data / f"{split}-{name}-ubyte.gz").read_bytes())
        return torch.tensor(np.frombuffer(content, np.uint8, offset=header))

    return read("images-idx3", 16).reshape(-1, 1, SIDE, SIDE), read("labels-idx1", 8).long()


def normalise(pictures: torch.Tensor) -> torch.Tensor:
    return (pictures / 255 - MEAN) / STD


def block(channels: int, filters: int) -> nn.Module:
    convolution = nn.Conv2d(channels, filters, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.ReLU(), nn.MaxPool2d(2))


def train(pictures: torch.Tensor, labels: torch.Tensor) -> nn.Module:
    head = [nn.Flatten(), nn.Linear(32 * 7 * 7, 48), nn.ReLU(), nn.Linear(48, len(CLASSES))]
    model = nn.Sequential(block(1, 16), block(16, 32), *head)
    optimizer = torch.optim.AdamW(model.parameters())
    steps = EPOCHS * -(-len(labels) // BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(labels)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(normalise(pictures[batch])), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    return model.eval()


def save_model(model: nn.Module, folder: Path) -> None:
    program = torch.onnx.export(
        model,
        (torch.zeros(2, 1, SIDE, SIDE),),
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_shapes=[{0: torch.export.Dim("batch")}],
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(folder / "model.onnx", external_data=False)
    configs = {
        "config.json": {"id2label": dict(enumerate(CLASSES))},
        "preprocessor_config.json": {
            "size": {"height": SIDE, "width": SIDE},
            "resample": Image.Resampling.BILINEAR,
            "image_mean": [MEAN],
            "image_std": [STD],
        },
    }
    for name, config in configs.items():
        (folder / name).write_text(json.dumps(config, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model = train(*read_split(arguments.data, "train"))

    pictures, labels = read_split(arguments.data, "t10k")
    with torch.no_grad():
        found = torch.cat([model(normalise(batch)).argmax(1) for batch in pictures.split(BATCH)])
    print(f"test accuracy: {(found == labels).float().mean():.1%}")

    arguments.folder.mkdir(parents=True, exist_ok=True)
    save_model(model, arguments.folder)
    for index in range(KEPT_PICTURES):
        name = f"{index}-{CLASSES[labels[index]].lower()}.png"
        Image.fromarray(pictures[index, 0].numpy()).save(arguments.folder / name)


if __name__ == "__main__":
    main()
