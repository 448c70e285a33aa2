"""Fixtures that all tests share."""

import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside test data."""
    folder = os.environ.get("TAZZA_SHARED")
    if not folder:
        pytest.skip("TAZZA_SHARED does not name the folder of outside test data")
    return Path(folder).resolve()
