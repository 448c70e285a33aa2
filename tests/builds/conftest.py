"""Tests of builds other than the usual one. `make test-small` and `make test-cross` run them."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "python"))
