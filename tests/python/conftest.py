"""Fixtures that all tests share."""

import gc
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("expr_cases", "support")


def pytest_collection_finish():
    """Spares every later garbage collection a walk over the thousands of collected cases."""
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """The folder of outside test data."""
    folder = os.environ.get("TAZZA_SHARED")
    if not folder:
        pytest.skip("TAZZA_SHARED does not name the folder of outside test data")
    return Path(folder).resolve()
