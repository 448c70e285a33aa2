"""Makes the files in this folder with PyTorch: `python make.py [NAME]...`.

Each holds a small model as ONNX, a batch, and what PyTorch's training makes of the initializers.
Exporters rename, transpose and reorder weights, so the trained model is exported too.
"""

import copy
import io
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn, optim
from torch.optim import lr_scheduler

FOLDER = Path(__file__).parent


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 6, 3, 2, 1, bias=False), nn.BatchNorm2d(6))
        self.second = nn.Sequential(nn.Conv2d(6, 6, 3, 1, 1, bias=False), nn.BatchNorm2d(6))
        self.shortcut = nn.Sequential(nn.Conv2d(3, 6, 1, 2, bias=False), nn.BatchNorm2d(6))
        self.head = nn.Linear(6, 5)

    def forward(self, x):
        y = (self.second(self.first(x).relu()) + self.shortcut(x)).relu()
        y = nn.functional.max_pool2d(y, 3, 2, 1)
        return self.head(nn.functional.adaptive_avg_pool2d(y, 1).flatten(1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.words = nn.Embedding(11, 8)
        self.layer = nn.TransformerEncoderLayer(8, 2, 12, 0.0, "gelu", batch_first=True)
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        return self.head(self.layer(self.words(x)).mean(1))


def export(model, x, exporter):
    """In training mode where the exporter can, since BatchNorm is folded away otherwise."""
    if exporter == "legacy":
        file = io.BytesIO()
        mode = torch.onnx.TrainingMode.TRAINING
        keeps = isinstance(model, Residual)
        torch.onnx.export(
            copy.deepcopy(model), (x,), file, dynamo=False, input_names=["x"], opset_version=17,
            training=mode, do_constant_folding=not keeps,
        )  # fmt: skip
        proto = onnx.load_from_string(file.getvalue())
        for tensor in proto.graph.initializer:
            if "running" in tensor.name:  # which the tracing has moved
                tensor.raw_data = model.state_dict()[tensor.name].numpy().tobytes()
        return proto
    optimize = not isinstance(model, Residual)
    proto = torch.onnx.export(
        copy.deepcopy(model).eval(), (x,), input_names=["x"], optimize=optimize, verbose=False
    ).model_proto
    graph = proto.graph
    del graph.value_info[:]
    for part in (proto, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    return proto


def floats_of(proto):
    arrays = {t.name: onnx.numpy_helper.to_array(t) for t in proto.graph.initializer}
    return {name: array for name, array in arrays.items() if array.dtype.kind == "f"}


def save(name, proto, **arrays):
    model = np.frombuffer(proto.SerializeToString(), np.uint8)
    np.savez_compressed(FOLDER / f"{name}.npz", model=model, **arrays)


def make_gradients(name):
    """One step of SGD at a rate of 1 takes away the gradient, and moves the running statistics."""
    kind, exporter = name.split("_")
    model = {"resnet": Residual, "lstm": Recurrent, "transformer": Transformer}[kind]()
    with torch.no_grad():
        for tensor in model.state_dict().values():
            if tensor.is_floating_point():
                tensor += torch.rand_like(tensor) * 0.2
    x = {
        "resnet": torch.randn(4, 3, 9, 9),
        "lstm": torch.randn(4, 6, 3),
        "transformer": torch.randint(11, (4, 6)),
    }[kind]
    target = torch.randint(5, (4,))
    proto = export(model, x, exporter)
    loss = nn.functional.cross_entropy(model(x), target)
    loss.backward()
    optim.SGD(model.parameters(), lr=1).step()
    after = {f"after/{key}": a for key, a in floats_of(export(model, x, exporter)).items()}
    save(name, proto, x=x, target=target, loss=loss.item(), **after)


def warm_cosine(optimizer):
    warm = lr_scheduler.LinearLR(optimizer, 1 / 3, total_iters=2)
    fall = lr_scheduler.CosineAnnealingLR(optimizer, 6)
    return lr_scheduler.SequentialLR(optimizer, [warm, fall], [3])


# Tazza's keywords beyond those that the two share, and PyTorch's schedule.
RECIPES = [
    ("SGD", {}, {}, None),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.05}, {}, None),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True}, {"clip_norm": 0.1}, None),
    ("Adam", {}, {}, None),
    ("Adam", {"lr": 0.05, "betas": (0.0, 0.9), "eps": 1e-3, "weight_decay": 0.1}, {}, None),
    ("AdamW", {"lr": 0.05}, {}, None),
    ("AdamW", {"lr": 0.05, "weight_decay": 0}, {"clip_value": 0.02}, None),
    ("Adagrad", {}, {}, None),
    ("Adagrad", {"lr": 0.1, "weight_decay": 0.1}, {}, None),
    (
        "AdamW",
        {"lr": 0.05},
        {"schedule": "cosine", "warmup_steps": 3, "schedule_steps": 9},
        warm_cosine,
    ),
    (
        "SGD",
        {"lr": 0.2},
        {"schedule": "linear", "schedule_steps": 6},
        lambda o: lr_scheduler.LinearLR(o, 1, 0, 6),
    ),
    (
        "SGD",
        {"lr": 0.2},
        {"schedule": "step", "schedule_steps": 3},
        lambda o: lr_scheduler.StepLR(o, 3),
    ),
]


def make_optimizers(name):
    start = nn.Sequential(nn.Linear(3, 7), nn.Tanh(), nn.Linear(7, 2))
    x, target = torch.randn(8, 5, 3), torch.randn(8, 5, 2)
    arrays, keywords = {}, []
    for index, (kind, shared, own, make_schedule) in enumerate(RECIPES):
        model = copy.deepcopy(start)
        optimizer = getattr(optim, kind)(model.parameters(), **shared)
        schedule = make_schedule and make_schedule(optimizer)
        for batch in range(len(x)):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x[batch]), target[batch]).backward()
            if "clip_norm" in own:
                nn.utils.clip_grad_norm_(model.parameters(), own["clip_norm"])
            if "clip_value" in own:
                nn.utils.clip_grad_value_(model.parameters(), own["clip_value"])
            optimizer.step()
            if schedule:
                schedule.step()
        arrays |= {f"{index}/{key}": value for key, value in model.state_dict().items()}
        keywords.append({"optimizer": kind, **shared, **own})
    proto = export(start, x[0], "legacy")
    save(name, proto, x=x, target=target, keywords=json.dumps(keywords), **arrays)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    models = [f"{k}_{e}" for k in ("resnet", "lstm", "transformer") for e in ("legacy", "dynamo")]
    for chosen in sys.argv[1:] or [*models, "optimizers"]:
        torch.manual_seed(0)
        (make_optimizers if chosen == "optimizers" else make_gradients)(chosen)
