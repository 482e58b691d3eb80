"""The unmodified wheel of DeepGEMM, with its DeepJIT, on a machine without a GPU."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TORCH_PYTHON = ROOT / ".deps/torch/bin/python"
GPUS = {"sm_90a": (9, 132), "sm_100f": (10, 148)}


@pytest.fixture
def deepgemm(stoker, absent_gpu):
    headers = Path(os.environ["STOKER_DEEPGEMM_INCLUDE"])

    def run(target, calls, cache, compiler=stoker.build / "bin/stoker-nvcc", **variables):
        """Returns the process, and the entries that are in the engine's own cache after it."""
        major, sms = GPUS[target]
        env = stoker.env | {
            "ABSENT_GPU_MAJOR": str(major),
            "ABSENT_GPU_SMS": str(sms),
            "LD_LIBRARY_PATH": str(absent_gpu),
            "PYTHONPATH": str(headers.parents[1]),
            "DG_JIT_CACHE_DIR": str(stoker.directory / cache),
            "DG_JIT_NVCC_COMPILER": str(compiler),
            **variables,
        }
        command = [TORCH_PYTHON, "-B", HERE / "call_deepgemm.py"]
        done = subprocess.run(
            command, env=env, input=json.dumps(calls), text=True, capture_output=True
        )
        sources = [file.read_text() for file in stoker.directory.glob(f"{cache}/cache/*/kernel.cu")]
        return done, {re.search(r"\(&(.*)\);", "".join(text.split()))[1] for text in sources}

    return run


@pytest.fixture
def instant_nvcc(stoker, nvcc):
    """Answers every call with the same cubin."""
    stoker.write("any.cu", "__global__ void any() {}")
    subprocess.run([nvcc, "-cubin", "any.cu"], check=True)
    answer = f'[ $1 = --version ] && exec {nvcc} $1; cp {stoker.directory}/any.cubin "$4"'
    script = stoker.write("instant-nvcc", f"#!/bin/sh\n{answer}\n")
    script.chmod(0o755)
    return script


CALLS = [
    ["Normal", 1, 2112, 7168, 1],
    ["Normal", 4096, 2112, 7168, 1],
    ["MGroupedContiguous", 8192, 4096, 7168, 32],
    ["MGroupedMasked", 40, 7168, 2048, 32],
]
NO_COMPILING = {"STOKER_JIT_ON_MISS": "error"}


@pytest.mark.parametrize("target", GPUS)
def test_its_own_cache_becomes_a_bundle_that_needs_no_nvcc(stoker, deepgemm, instant_nvcc, target):
    _, entries = deepgemm(target, CALLS, "earlier", instant_nvcc)
    assert stoker.json("cache", "import", "earlier")["entries"] == len(CALLS)
    report = stoker.json("prewarm", "--history", "-j1")
    assert (report["compiled"], report["batches"], report["alone"]) == (len(CALLS), 1, 0)
    stoker("cache", "export", "image.bundle")

    image = {
        "CUDA_HOME": str(stoker.directory),
        "STOKER_JIT_CACHE_DIR": str(stoker.directory / "image.bundle"),
    }
    done, asked_for = deepgemm(target, CALLS, "engine", **image)
    assert done.returncode == 0, done.stderr
    assert asked_for == entries
    done, _ = deepgemm(target, [["Normal", 300, 576, 7168, 1]], "engine", **NO_COMPILING)
    assert "is not in the store (new)" in done.stderr


def test_deepgemm_compiles_a_miss_and_reads_ptxas_on_a_hit(stoker, deepgemm):
    verbose = {"DG_JIT_PTXAS_VERBOSE": "1", "DG_JIT_CHECK_NO_SPILLS": "1"}
    first, _ = deepgemm("sm_90a", CALLS[:1], "first", **verbose)
    second, _ = deepgemm("sm_90a", CALLS[:1], "second", **verbose, **NO_COMPILING)
    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    assert re.search(r"Used \d+ registers", first.stdout)
    assert second.stdout == first.stdout
