"""What holds for every built-in template."""

import subprocess
from pathlib import Path

import pytest
from support import CUDA_TARGETS, TARGETS

import stoker

NAMES = stoker.Runtime(settings={"TEMPLATE_PATH": ""}).template_names()
PROGRAM = Path(stoker.__file__).parents[2] / "bin/stoker"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", NAMES)
def test_the_example_runs(name, target, shared_store):
    command = [PROGRAM, "run", name, "--target", target, "--cache-dir", shared_store]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("target", CUDA_TARGETS)
@pytest.mark.parametrize("name", NAMES)
def test_the_example_compiles_without_spills(name, target, shared_store):
    runtime = stoker.Runtime(settings={"CACHE_DIR": shared_store})
    values = runtime.template(name).info.example | {"device.sm_count": 132}
    (kernel,) = runtime.compile(name, target=target, **values).kernels
    assert kernel.spills == 0


@pytest.mark.parametrize("name", NAMES)
def test_the_example_compiles_for_turing_or_says_why_not(name, shared_store):
    runtime = stoker.Runtime(settings={"CACHE_DIR": shared_store})
    values = runtime.template(name).info.example | {"device.sm_count": 40}
    if name in ("gemm", "grouped_gemm", "indexer_logits", "sparse_attention"):
        with pytest.raises(stoker.InputError, match="sm_80 or later"):
            runtime.compile(name, target="sm_75", **values)
    else:
        runtime.compile(name, target="sm_75", **values)
