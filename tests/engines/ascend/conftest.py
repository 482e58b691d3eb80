"""These tests import TileLang and PyTorch, so they run in .deps/torch's Python."""

import pytest
import torch

import stoker
import stoker.tilelang


@pytest.fixture(scope="session")
def runtime(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    return stoker.Runtime(settings={"TARGET": "host-dav-3510"}, defaults={"CACHE_DIR": store})


@pytest.fixture(autouse=True)
def on_model(runtime):
    torch.manual_seed(0)
    with stoker.tilelang.on_model(runtime):
        yield
