"""Unmodified TileLang for Ascend, with the stand-in toolkit in place of CANN."""

import os
import shutil
import subprocess

import pytest

from tests.engines.test_jits import DEPS, Machine, counts

PROGRAM = """
import tilelang
import tilelang.ascend.language as T

@T.prim_func
def doubled(x: T.Tensor((8, 64), T.float32), y: T.Tensor((8, 64), T.float32)):
    with T.Kernel(8) as row:
        line = T.alloc_shared((64,), T.float32)
        T.copy(x[row, 0], line)
        with T.SimtVF(threads=32):
            for i in T.Parallel(64):
                line[i] = line[i] * 2
        T.copy(line, y[row, 0])

with tilelang.tvm.target.Target("ascend"):
    lowered = tilelang.lower(doubled, target="ascend", enable_device_compile=True)
open("doubled.asc", "w").write(lowered.kernel_source)
"""


@pytest.fixture
def cann(stoker):
    return shutil.copytree(stoker.build / "tests/doubles/cann-9.2", stoker.directory / "cann")


@pytest.fixture
def command(stoker):
    stoker.env["PYTHONPATH"] = str(DEPS / "tilelang")
    stoker.env["PYTHONPYCACHEPREFIX"] = str(stoker.build / "tests/pycache")
    return [DEPS / "torch/bin/python", stoker.write("doubled.py", PROGRAM)]


def test_its_kernel_is_compiled_once_and_passes_the_checker(stoker, cann, command):
    builder = Machine(stoker, "builder", ASCEND_HOME_PATH=cann)
    assert counts(builder.run(*command)) == {"TileLang": (0, 1, 0, 0)}

    stoker("cache", "export", "image.bundle")
    shutil.rmtree(cann / "bin")
    sealed = {
        "STOKER_JIT_CACHE_DIR": stoker.directory / "image.bundle",
        "STOKER_JIT_ON_MISS": "error",
    }
    pod = Machine(stoker, "pod", ASCEND_HOME_PATH=cann, **sealed)
    assert counts(pod.run(*command)) == {"TileLang": (1, 0, 0, 0)}

    check = ["check", "--source", "doubled.asc", "--target", "dav-3510"]
    check += ["-I", DEPS / "tilelang/tilelang/src"]
    report = stoker.json(*check)
    assert report["errors"] + report["warnings"] == 0
    assert [(move["from"], move["to"]) for move in report["kernels"][0]["moves"]] == [
        ("GM", "UB"),
        ("UB", "GM"),
    ]


@pytest.mark.parametrize("half", ["ASCEND_HOME_PATH", "PATH"])
def test_half_an_overlay_is_an_error(stoker, cann, command, half):
    variables = stoker.env | {"ASCEND_HOME_PATH": str(cann)}
    write = [stoker.build / "bin/stoker-bisheng", "--overlay", "overlay"]
    overlay = subprocess.check_output(write, env=variables, text=True).strip()
    variables["PATH"] = f"{overlay if half == 'PATH' else cann}/bin:{os.environ['PATH']}"
    variables["ASCEND_HOME_PATH"] = overlay if half == "ASCEND_HOME_PATH" else str(cann)
    done = subprocess.run(command, env=variables, text=True, capture_output=True)
    assert done.returncode != 0
    assert "BISHENG_HOME" in done.stderr.partition("Compiler output:")[2]
