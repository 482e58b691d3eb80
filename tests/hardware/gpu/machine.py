"""The GPU that the tests run on, or in a rehearsal what takes its place.

A rehearsal keeps its tensors on the CPU. What needs results runs on the `host` target, and what
needs the CUDA back end runs on the stand-in driver, which computes nothing.
"""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest
import torch

import stoker

ROOT = Path(__file__).resolve().parents[3]
REHEARSAL = bool(os.environ.get("GPU_TEST_REHEARSAL"))
DEVICE = "cpu" if REHEARSAL else "cuda"
CORES = len(os.sched_getaffinity(0))

needs_gpu = pytest.mark.skipif(REHEARSAL, reason="a rehearsal has no GPU")


def runtime(**settings):
    """One whose kernels give results."""
    return stoker.Runtime(settings={"BACKEND": "host" if REHEARSAL else "cuda"} | settings)


def cuda_runtime(**settings):
    return stoker.Runtime(settings={"BACKEND": "cuda"} | settings, host_tensors=REHEARSAL)


def require_hopper(runtime):
    if runtime.target() != "sm_90a":
        pytest.skip("this needs an sm_90 GPU")


def cuda_results():
    """Around the checks of what a cuda_runtime() computed. In a rehearsal they have to fail."""
    return pytest.raises(AssertionError) if REHEARSAL else contextlib.nullcontext()


def synchronize():
    if not REHEARSAL:
        torch.cuda.synchronize()


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, device=DEVICE).to(dtype)


def unwritten(*shape, dtype=torch.float32):
    """All bits are set, which is a NaN or -1, so that an element which is left out shows."""
    size = (*shape[:-1], shape[-1] * dtype.itemsize)
    return torch.full(size, 255, dtype=torch.uint8, device=DEVICE).view(dtype)


def assert_near(actual, expected, noise=None):
    """Up to the rounding of `actual`, and `noise` times the typical size of an element."""
    assert actual.shape == expected.shape
    step = torch.finfo(actual.dtype).eps
    noise = 2.0**-13 if noise is None else noise
    actual, expected = actual.float(), expected.float()
    typical = expected.nan_to_num(0, 0, 0).square().mean().sqrt()
    near = (actual - expected).abs() <= (step + noise) * expected.abs() + noise * typical
    wrong = ~((actual == expected) | (near & expected.isfinite()))
    if wrong.any():
        first = tuple(wrong.nonzero()[0].tolist())
        raise AssertionError(
            f"{int(wrong.sum())} of {wrong.numel()} elements differ, first at {first}: "
            f"{actual[first]}, not {expected[first]}"
        )


def rmsnorm_tensors(cols, rows=8):
    return random(rows, cols), random(cols), unwritten(rows, cols)


def assert_normalized(x, w, y):
    x = x.float()
    assert_near(y, x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-6) * w.float())


def run_json(*command, **variables):
    """What a program prints on its last line."""
    env = os.environ | {name: str(value) for name, value in variables.items()}
    result = subprocess.run(list(map(str, command)), env=env, stdout=subprocess.PIPE, check=True)
    return json.loads(result.stdout.splitlines()[-1])


def report(line):
    with open(os.environ["GPU_TEST_REPORT"], "a") as file:
        print(f"  {line}", file=file)


def report_ratio(what, ratio, *, at_least=None, at_most=None):
    """A goal that is missed does not fail the run."""
    is_met = ratio >= at_least if at_most is None else ratio <= at_most
    goal = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    report(f"  {what}: {ratio:.2f} times (goal: {goal}; {'met' if is_met else 'MISSED'})")
