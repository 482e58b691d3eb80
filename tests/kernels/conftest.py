import json
import os
import shutil
from pathlib import Path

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


@pytest.fixture
def general(run, tmp_path):
    """Gives the fallback that stands in for a kernel, from a store that has neither."""
    runtime = stoker.Runtime(settings={"TARGET": run.target, "CACHE_DIR": tmp_path})

    def kernel(name, /, **values):
        found = runtime.kernel(name, on_miss="fallback", **values)
        assert found.is_fallback
        return found

    return kernel


@pytest.fixture(scope="session", params=TARGETS)
def strict(request, store, tmp_path_factory):
    """As `run`, but on Ascend a missing barrier fails too, and three cores reuse their buffers."""
    folder = tmp_path_factory.mktemp("strict") / "kernels"
    shutil.copytree(Path(__file__).parents[2] / "templates/kernels", folder)
    for path in folder.glob("*/template.json"):
        text = path.read_text().replace("device.vector_cores", "3")
        template = json.loads(text)
        template.get("ascend", {}).setdefault("flags", []).append("--cce-auto-sync=off")
        path.write_text(json.dumps(template))
    settings = {"TARGET": request.param, "CACHE_DIR": store, "TEMPLATE_PATH": folder}
    return Runner(stoker.Runtime(settings=settings), request.param)
