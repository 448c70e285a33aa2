"""The nets that training.py times, in PyTorch, with random weights."""

from __future__ import annotations

import warnings
from pathlib import Path

import numpy as np
import torch
from torch import nn


def lenet() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )


def unit(channels: int, filters: int, size: int, stride: int = 1, groups: int = 1) -> nn.Module:
    conv = nn.Conv2d(channels, filters, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(filters))


class Residual(nn.Module):
    def __init__(self, shortcut: nn.Module, *layers: nn.Module) -> None:
        super().__init__()
        self.shortcut, self.branch = shortcut, nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self.branch(x)
        y += self.shortcut(x)
        return y


def classifier(layers: list[nn.Module], width: int) -> nn.Module:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))


def resnet18() -> nn.Module:
    layers, channels = [unit(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)], 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // channels
        shortcut = unit(channels, width, 1, stride) if stride > 1 else nn.Identity()
        branch = unit(channels, width, 3, stride), nn.ReLU(True), unit(width, width, 3)
        layers += [Residual(shortcut, *branch), nn.ReLU(True)]
        channels = width
    return classifier(layers, channels)


def mobilenet_v2() -> nn.Module:
    layers = [unit(3, 32, 3, 2), nn.ReLU6(True), unit(32, 32, 3, groups=32), nn.ReLU6(True)]
    layers, channels = [*layers, unit(32, 16, 1)], 16
    stages = (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)
    for width, count, stride in stages:
        for i in range(count):
            wide = 6 * channels
            branch = [unit(channels, wide, 1), nn.ReLU6(True)]
            branch += [unit(wide, wide, 3, 1 if i else stride, wide), nn.ReLU6(True)]
            branch += [unit(wide, width, 1)]
            layers += [Residual(nn.Identity(), *branch)] if i else branch
            channels = width
    return classifier([*layers, unit(channels, 1280, 1), nn.ReLU6(True)], 1280)


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
    )


class MiniLM(nn.Module):
    """Without Dropout, whose draws would differ between the engines."""

    def __init__(self) -> None:
        from transformers import BertConfig, BertForSequenceClassification

        super().__init__()
        sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
        ratios = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        config = BertConfig(num_attention_heads=12, num_labels=10, **sizes, **ratios)
        self.bert = BertForSequenceClassification(config)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.bert(input_ids=ids, attention_mask=mask).logits
        return logits


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(128, 256, 2, batch_first=True)
        self.head = nn.Linear(256, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.lstm(x)[0][:, -1])
        return logits


NETS = {
    "lenet": lenet,
    "resnet18": resnet18,
    "minilm": MiniLM,
    "mobilenet_v2": mobilenet_v2,
    "mlp": mlp,
    "lstm": Recurrent,
}


def build(name: str) -> nn.Module:
    torch.manual_seed(0)
    net = NETS[name]()
    # The exporter would merge equal tensors, such as biases of zeros, into one shared weight.
    for tensor in net.state_dict().values():
        if tensor.is_floating_point() and tensor.ndim == 1:
            tensor += 0.01 * torch.rand_like(tensor)
    return net


def export(name: str, feeds: dict[str, np.ndarray], file: Path) -> None:
    """As for inference, with an open batch size, but with BatchNorm kept apart."""
    warnings.simplefilter("ignore")
    torch.onnx.export(
        build(name).eval(),
        tuple(map(torch.from_numpy, feeds.values())),
        file,
        input_names=list(feeds),
        dynamic_axes={key: {0: "batch"} for key in feeds},
        opset_version=17,
        do_constant_folding=False,
        dynamo=False,
    )
