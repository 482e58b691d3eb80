"""Every built-in under compute-sanitizer. A rehearsal runs the same programs without it."""

import os
import subprocess
import sys
from pathlib import Path

import cases
import machine
import pytest

OVERRUN = """
import machine, stoker
text = "__global__ void overrun(float* y) { y[threadIdx.x] = 1; }"
machine.runtime().kernel(stoker.Source(text, "overrun")).launch(
    machine.random(128), grid=1, block=129)
machine.synchronize()
"""


def sanitize(tool, *arguments):
    command = [sys.executable, "-B", *arguments]
    if not machine.REHEARSAL:
        command = [
            *("compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--print-limit", "20"),
            # Not the compilers, and not PyTorch's kernels, which only make the inputs.
            *("--target-processes", "application-only", "--kernel-name-exclude", "kns=_ZN2at"),
            # Libraries try out the driver, and expect some refusals.
            *(["--report-api-errors", "no"] if tool == "memcheck" else []),
            *command,
        ]
    # PyTorch's allocator would put a tensor inside a larger block, where no overrun shows.
    env = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    result = subprocess.run(
        command, env=env, cwd=Path(__file__).parent, text=True, capture_output=True, check=False
    )
    print(result.stdout, result.stderr)
    return result


@machine.needs_gpu
def test_it_sees_an_overrun():
    result = sanitize("memcheck", "-c", OVERRUN)
    assert result.returncode != 0
    assert "Invalid __global__ write" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "size"), [("memcheck", "full"), ("synccheck", "small"), ("racecheck", "small")]
)
def test_the_builtins_are_clean(runtime, tool, size):
    small = size == "small" or machine.REHEARSAL
    cases.prewarm(runtime, cases.read_cases(small))
    assert sanitize(tool, "cases.py", "small" if small else "full").returncode == 0
