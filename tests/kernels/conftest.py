import re
import shutil
from pathlib import Path

import pytest
from support import TARGETS, Runner

import stoker


@pytest.fixture(scope="session")
def strict_templates(tmp_path_factory):
    """The built-ins, for an Ascend chip with three cores of each kind that adds no barriers.

    So a missing barrier fails, and small cases make each core reuse its buffers.
    """
    directory = tmp_path_factory.mktemp("strict") / "kernels"
    shutil.copytree(Path(__file__).parents[2] / "templates/kernels", directory)
    for path in directory.glob("*/template.json"):
        text = re.sub(r"device\.(vector|cube)_cores", "3", path.read_text())
        manual = '"ascend": {"flags": ["--cce-auto-sync=off"],'
        assert '"ascend": {' in text or ".asc" not in text
        path.write_text(text.replace('"ascend": {', manual))
    return directory


@pytest.fixture(scope="session", params=TARGETS)
def run(request, shared_store, strict_templates):
    """Runs built-in templates, once for each CPU target."""
    settings = {"TARGET": request.param, "CACHE_DIR": shared_store}
    if request.param != "host":
        settings["TEMPLATE_PATH"] = strict_templates
    return Runner(stoker.Runtime(settings=settings), request.param)


@pytest.fixture(scope="session")
def cuda(shared_store):
    """The same for the params that only CUDA has."""
    return Runner(stoker.Runtime(settings={"TARGET": "host", "CACHE_DIR": shared_store}), "host")


@pytest.fixture
def general(run, tmp_path):
    """Gives the fallback kernel, from a store that has neither."""
    runtime = stoker.Runtime(settings={"TARGET": run.target, "CACHE_DIR": tmp_path})

    def kernel(name, /, **values):
        found = runtime.kernel(name, on_miss="fallback", **values)
        assert found.is_fallback
        return found

    return kernel
