import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("STOKER_BINARY_DIR", ROOT / "build"))


class Stoker:
    """The real program, with a working directory and a store of the test's own."""

    root = ROOT
    build = BUILD
    program = BUILD / "bin/stoker"

    def __init__(self, directory, temporary):
        self.directory = directory
        self.env = {name: value for name, value in os.environ.items() if "_JIT_" not in name}
        self.env["STOKER_JIT_CACHE_DIR"] = str(directory / "store")
        # With standbys, batch sizes depend on measured times. Their own tests turn them on.
        self.env["STOKER_JIT_STANDBY_TIME"] = "0"
        self.env["TMPDIR"] = str(temporary)  # A failed compile leaves its source there.
        self.env["CUDA_VISIBLE_DEVICES"] = ""
        # A sanitizer's report must not pass for an expected failure.
        self.env["ASAN_OPTIONS"] = self.env["UBSAN_OPTIONS"] = "exitcode=99"
        self.env["ASAN_OPTIONS"] += ":intercept_tls_get_addr=0"  # As in tests/support/main.cpp.

    def start(self, *words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [self.program, *words]
        return subprocess.Popen(
            command, cwd=self.directory, env=self.env, errors="replace", **options
        )

    def __call__(self, *words, status=0, **options):
        process = self.start(*words, **options)
        out, err = process.communicate()
        assert process.returncode == status, err
        # Whether a wait is long enough for this notice depends on the machine's speed.
        if isinstance(err, str):
            err = re.sub(r"(?m)^stoker: still .* after \d+ s\n", "", err)
        return subprocess.CompletedProcess(words, status, out, err)

    def json(self, *words, status=0):
        report = json.loads(self(*words, "--json", status=status).stdout)
        assert report["ok"] == (status == 0)
        return report

    def error(self, *words, status=1):
        """The message of a command that fails with nothing to show."""
        result = self(*words, status=status)
        assert result.stdout == ""
        return result.stderr

    def write(self, name, content):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path


@pytest.fixture
def stoker(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Stoker(tmp_path, tmp_path_factory.mktemp("temporary"))


@pytest.fixture
def nvcc():
    path = shutil.which("nvcc")
    assert path, "there is no nvcc in PATH"
    return path


@pytest.fixture
def fill(stoker):
    """A template, ./fill, whose kernel does not compile for value=13."""
    stoker.write(
        "fill/fill.cuh",
        """template <int kValue> __global__ void fill(int* y) {
             static_assert(kValue != 13, "thirteen is unlucky");
             y[threadIdx.x] = kValue;
           }""",
    )
    stoker.write(
        "fill/template.json",
        {
            "name": "fill",
            "params": {"value": {"type": "int"}},
            "args": [{"name": "y", "tensor": "i32", "shape": [4], "out": True}],
            "cuda": {"source": "fill.cuh", "entry": "fill<{{value}}>", "grid": [1], "block": [4]},
        },
    )

    def plan(*values, targets=("host",)):
        kernels = [{"template": "./fill", "with": {"value": values}}]
        return stoker.write("plan.json", {"targets": targets, "kernels": kernels})

    return plan
