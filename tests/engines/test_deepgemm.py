"""The unmodified wheel of DeepGEMM, with its DeepJIT, on a machine without a GPU."""

import json
import os
import re
import subprocess
import sys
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

    run.headers = headers
    return run


def select(stoker, target, calls, *options):
    """Runs the selector, and returns the entries in the plan that it writes to kernels.jsonl."""
    shapes = {}
    for layout, m, *rest in calls:
        shapes.setdefault((layout, *rest), []).append(m)
    kernels = [
        {
            "template": "fp8_gemm" if layout == "Normal" else "fp8_grouped_gemm",
            "with": {"n": n, "k": k, "groups": groups, "m": m, "expected_m": m}
            | {"masked": layout == "MGroupedMasked"},
        }
        for (layout, n, k, groups), m in shapes.items()
    ]
    plan = stoker.write("shapes.json", {"targets": [target], "kernels": kernels})
    script = ROOT / "examples/deepgemm/tiles.py"
    lines = subprocess.check_output([sys.executable, script, plan, *options], text=True)
    stoker.write("kernels.jsonl", lines)
    return {json.loads(line)["entry"].replace(" ", "") for line in lines.splitlines()[1:]}


@pytest.fixture
def instant_nvcc(stoker, nvcc):
    """Answers every call with the same cubin."""
    stoker.write("any.cu", "__global__ void any() {}")
    subprocess.run([nvcc, "-cubin", "any.cu"], check=True)
    answer = f'[ $1 = --version ] && exec {nvcc} $1; cp {stoker.directory}/any.cubin "$4"'
    script = stoker.write("instant-nvcc", f"#!/bin/sh\n{answer}\n")
    script.chmod(0o755)
    return script


@pytest.mark.parametrize(
    ("target", "sms", "alignment", "dims"),
    [
        ("sm_90a", 132, 128, ""),
        ("sm_90a", 78, 64, "nk"),
        ("sm_100f", 148, 128, ""),
        ("sm_100f", 132, 224, "nk"),
    ],
)
def test_the_selector_picks_deepgemms_kernels(
    stoker, deepgemm, instant_nvcc, target, sms, alignment, dims
):
    """DeepSeek-V3's layers at TP 8, and its experts at EP 8."""
    layers = [(2112, 7168), (3072, 1536), (4096, 512), (7168, 2048)]
    layers += [(4608, 7168), (7168, 2304), (512, 7168), (7168, 256)]
    tokens = [*range(1, 66), *range(66, 16385, 15)]
    calls = [["Normal", m, n, k, 1] for n, k in layers for m in tokens]
    for n, k in [(4096, 7168), (7168, 2048)]:
        calls += [["MGroupedContiguous", m * alignment, n, k, 32] for m in range(1, 257)]
        calls += [["MGroupedMasked", m, n, k, 32] for m in range(1, 1025, 7)]

    settings = {"sms": sms, "alignment": alignment, "compiled_dims": dims}
    done, asked_for = deepgemm(target, [settings, *calls], "engine", instant_nvcc)
    assert done.returncode == 0, done.stderr
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    assert select(stoker, target, calls, *options) == asked_for
    print(f"{len(calls)} calls, {len(asked_for)} kernels")


CALLS = [
    ["Normal", 1, 2112, 7168, 1],
    ["Normal", 4096, 2112, 7168, 1],
    ["MGroupedContiguous", 8192, 4096, 7168, 32],
    ["MGroupedMasked", 40, 7168, 2048, 32],
]
NO_COMPILING = {"STOKER_JIT_ON_MISS": "error"}


@pytest.mark.parametrize("target", GPUS)
def test_after_a_prewarm_deepgemm_runs_from_a_bundle_without_nvcc(stoker, nvcc, deepgemm, target):
    entries = select(stoker, target, CALLS, f"--sms={GPUS[target][1]}")
    report = stoker.json("prewarm", "kernels.jsonl", "-I", deepgemm.headers, "-j1")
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


def test_deepgemms_own_cache_becomes_history(stoker, deepgemm, instant_nvcc):
    deepgemm("sm_90a", CALLS[2:], "earlier", instant_nvcc)
    assert stoker.json("cache", "import", "earlier")["entries"] == 2
    report = stoker.json("prewarm", "--history", "-j1")
    assert (report["compiled"], report["batches"]) == (2, 1)
    done, asked_for = deepgemm("sm_90a", CALLS[2:], "later", **NO_COMPILING)
    assert (done.returncode, len(asked_for)) == (0, 2), done.stderr


def test_deepgemm_compiles_a_miss_and_reads_ptxas_on_a_hit(stoker, deepgemm):
    verbose = {"DG_JIT_PTXAS_VERBOSE": "1", "DG_JIT_CHECK_NO_SPILLS": "1"}
    first, _ = deepgemm("sm_90a", CALLS[:1], "first", **verbose)
    second, _ = deepgemm("sm_90a", CALLS[:1], "second", **verbose, **NO_COMPILING)
    assert (first.returncode, second.returncode) == (0, 0), first.stderr + second.stderr
    assert re.search(r"Used \d+ registers", first.stdout)
    assert second.stdout == first.stdout
