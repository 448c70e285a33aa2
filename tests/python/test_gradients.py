"""The gradient of each operator, and the pass that joins them."""

import re

import numpy as np
import onnx
import pytest
from command import tazza as command
from gradient_cases import CASES, subgraph, x
from gradient_check import check, differences, run
from support import run_ort

import tazza


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_agrees_with_finite_differences(case):
    check(case)
