"""Export Hugging Face models to ONNX, with an open batch size and an open length.

    python examples/export.py FOLDER [resnet-50] [vit-base-patch16-224] [distilgpt2]

Each goes to FOLDER/NAME/model.onnx, beside the configuration files that `tazza run` reads.
Needs torch, transformers and onnxscript.
"""

import argparse
import logging
import shutil
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from transformers import AutoModelForCausalLM, AutoModelForImageClassification

REPOSITORIES = {
    "resnet-50": "microsoft/resnet-50",
    "vit-base-patch16-224": "google/vit-base-patch16-224",
    "distilgpt2": "distilbert/distilgpt2",
}


class Classifier(torch.nn.Module):
    files = ("config.json", "preprocessor_config.json")

    def __init__(self, repository: str) -> None:
        super().__init__()
        self.model = AutoModelForImageClassification.from_pretrained(repository)
        self.sample = {"pixel_values": torch.zeros(2, 3, 224, 224)}
        self.open_axes = {0: torch.export.Dim("batch")}

    def forward(self, pixel_values: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(pixel_values).logits
        return logits


class LanguageModel(torch.nn.Module):
    files = ("config.json", "tokenizer.json")

    def __init__(self, repository: str) -> None:
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained(repository, use_cache=False)
        self.sample = {
            name: torch.ones(2, 8, dtype=torch.int64) for name in ("input_ids", "attention_mask")
        }
        self.open_axes = {0: torch.export.Dim("batch"), 1: torch.export.Dim("length", max=1024)}

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(input_ids, attention_mask=attention_mask).logits
        return logits


def export(name: str, folder: Path) -> None:
    repository = REPOSITORIES[name]
    module = LanguageModel(repository) if name == "distilgpt2" else Classifier(repository)
    folder.mkdir(parents=True, exist_ok=True)
    for file in module.files:
        shutil.copyfile(hf_hub_download(repository, file), folder / file)
    program = torch.onnx.export(
        module.eval(),
        tuple(module.sample.values()),
        input_names=list(module.sample),
        output_names=["logits"],
        dynamic_shapes=[module.open_axes] * len(module.sample),
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    # An interrupted export must not leave a file that looks finished.
    partial = folder / "partial.onnx"
    program.save(partial, external_data=False)
    partial.replace(folder / "model.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="the default is all three")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in REPOSITORIES:
            parser.error(f"unknown model {name!r}; choose from {', '.join(REPOSITORIES)}")
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it warns of packages not needed here
    for name in arguments.names or REPOSITORIES:
        export(name, arguments.folder / name)
        print(arguments.folder / name / "model.onnx")


if __name__ == "__main__":
    main()
