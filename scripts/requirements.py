"""Prints what one of pyproject.toml's extras needs, so that pip installs it without Tazza."""

import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
numpy = [name for name in settings["build-system"]["requires"] if name.startswith("numpy")]
print(*numpy, *settings["project"]["optional-dependencies"][sys.argv[1]], sep="\n")
