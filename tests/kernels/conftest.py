import os

import pytest
from support import TARGETS, Runner

import stoker


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """New for each run, unless KERNEL_TEST_STORE names one, which spares the compiles."""
    return os.environ.get("KERNEL_TEST_STORE") or tmp_path_factory.mktemp("store")


@pytest.fixture(scope="session", params=TARGETS)
def run(request, store):
    """Runs built-in templates, once for each CPU target."""
    settings = {"TARGET": request.param, "CACHE_DIR": store}
    return Runner(stoker.Runtime(settings=settings), request.param)
