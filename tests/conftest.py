"""What all the Python tests share."""

import os
from pathlib import Path

import pytest

BUILD = Path(os.environ.get("STOKER_BINARY_DIR", Path(__file__).resolve().parents[1] / "build"))


@pytest.fixture(scope="session")
def shared_store():
    """For tests that do not care what is compiled already. The C++ tests use it too."""
    return BUILD / "tests/store"


def pytest_sessionfinish(session):
    """Makes ctest list a module as skipped if one of its tests was, and none failed."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.exitstatus == pytest.ExitCode.OK and reporter.stats.get("skipped"):
        session.exitstatus = int(os.environ.get("SKIP_RETURN_CODE", 0))
