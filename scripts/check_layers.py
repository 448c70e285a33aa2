"""Checks that includes point one way: a folder includes only itself and the layers below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "include",
    "src/base",
    "src/tensor",
    "src/abstract",
    "src/graph",
    "src/ops",
    "src/infer",
    "src/formats",
    "src/passes",
    "src/runtime",
    "src/backends",
    "src/workspace",
    "src/expr",
    "src/train",
    "src/api",
    "cli",
]
PUBLIC_HEADERS_ONLY = ["python", "examples"]
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: Path) -> str | None:
    return next((name for name in LAYERS + PUBLIC_HEADERS_ONLY if path.is_relative_to(name)), None)


def allowed(layer: str) -> list[str]:
    return LAYERS[: LAYERS.index(layer) + 1] if layer in LAYERS else ["include", layer]


def faults(root: Path) -> Iterator[str]:
    folders = ["include", "src", "cli", *PUBLIC_HEADERS_ONLY]
    for file in sorted(f for folder in folders for f in (root / folder).rglob("*.[ch]")):
        name = file.relative_to(root)
        layer = layer_of(name)
        if not layer:
            yield f"{name}: its folder is not a layer"
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            places = (folder / match[1] for folder in (file.parent, root / "include", root / "src"))
            header = next((p.resolve().relative_to(root) for p in places if p.is_file()), None)
            if header and layer_of(header) not in allowed(layer):
                yield f"{name}:{number}: {layer} may not include {header}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1] if sys.argv[1:] else ".").resolve())) or None)
