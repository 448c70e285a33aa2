"""The backend test suite of the onnx package. Select cases by name, as in `-k test_conv`."""

import pytest
from onnx_cases import FAILURES, node_cases, stored_case, stored_tests

import tazza.backend


def parameters(cases):
    def marks(name):
        return [pytest.mark.xfail(reason=FAILURES[name], strict=True)] if name in FAILURES else []

    return [pytest.param(case, id=case.name, marks=marks(case.name)) for case in cases]


def run(case, **options):
    prepared = tazza.backend.prepare(case.model, **options)
    for inputs, expected in case.data_sets:
        case.check(prepared.run(inputs), expected)


@pytest.mark.parametrize("case", parameters(node_cases()))
def test_node(case):
    run(case)
    run(case, backends=["ref"])


@pytest.mark.parametrize("test", parameters(stored_tests()))
def test_model(test):
    run(stored_case(test))
