import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import stoker

HERE = Path(__file__).resolve().parent


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    """Runtimes use the CPU, with a store and a working directory of the test's own."""
    for name in [name for name in os.environ if "_JIT_" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("STOKER_JIT_CACHE_DIR", str(tmp_path / "store"))
    monkeypatch.setenv("STOKER_JIT_BACKEND", "host")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", f"{Path(stoker.__file__).parents[1]}:{HERE}")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def warm_store(environment, shared_store, monkeypatch):
    """For tests that make their own runtimes, and do not care what is compiled already."""
    monkeypatch.setenv("STOKER_JIT_CACHE_DIR", str(shared_store))


@pytest.fixture(scope="session")
def shared_runtime(shared_store):
    """For tests that do not care what is compiled already."""
    return stoker.Runtime(settings={"BACKEND": "host", "CACHE_DIR": shared_store})


@pytest.fixture
def fill(tmp_path):
    """A template whose kernel does not compile for value=13."""
    directory = tmp_path / "fill"
    directory.mkdir()
    (directory / "fill.cuh").write_text(
        """template <int kValue> __global__ void fill(int* y) {
             static_assert(kValue != 13, "thirteen is unlucky");
             y[threadIdx.x] = kValue;
           }"""
    )
    definition = {
        "name": "fill",
        "params": {"value": {"type": "int"}},
        "args": [{"name": "y", "tensor": "i32", "shape": [4], "out": True}],
        "cuda": {"source": "fill.cuh", "entry": "fill<{{value}}>", "grid": [1], "block": [4]},
    }
    (directory / "template.json").write_text(json.dumps(definition))
    return directory


@pytest.fixture
def python():
    """Runs a program in a new interpreter, which must end cleanly."""

    def run(program, **variables):
        command = [sys.executable, "-B", "-c", textwrap.dedent(program)]
        env = os.environ | variables
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stderr
        return result

    return run
