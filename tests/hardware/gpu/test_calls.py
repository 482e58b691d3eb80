"""What a warm call costs the host, beside the peers."""

import statistics
import timeit

import machine
import pytest
import scale
import torch
from machine import report, report_ratio

import stoker.torch

ROUNDS = 3 if machine.REHEARSAL else 201


def from_cpp(kind, template, cache):
    return machine.run_json("driver_bench", kind, template, ROUNDS, DG_JIT_CACHE_DIR=cache)


def test_a_call_from_cpp(tmp_path):
    ns = from_cpp("scale", scale.TEMPLATE, tmp_path)
    report(
        f"a warm call from C++, in ns: Runtime::call {ns['stoker']}, Kernel::launch {ns['held']}, "
        f"cuLaunchKernelEx {ns['bare']}, DeepJIT {ns['deepjit']}"
    )
    report_ratio("Stoker over the bare driver", ns["stoker"] / ns["bare"], at_most=1.05)


def test_a_deepgemm_call_from_cpp(tmp_path):
    machine.require_hopper(machine.cuda_runtime())
    ns = from_cpp("gemm", machine.ROOT / "examples/deepgemm/fp8_gemm", tmp_path)
    report(
        f"a DeepGEMM call from C++ with its tensor maps, in ns: Stoker {ns['stoker']}, DeepJIT "
        f"{ns['deepjit']}, cuLaunchKernelEx with ready maps {ns['bare']}"
    )
    report_ratio("DeepJIT over Stoker", ns["deepjit"] / ns["stoker"], at_least=2)


@pytest.mark.parametrize("inference", [True, False])
def test_a_call_from_python(inference):
    """A round is too short to fill the driver's queue, and the contenders take turns."""
    template = machine.cuda_runtime().template(scale.TEMPLATE)
    op = stoker.torch.custom_op("gpu_test::scale", template)
    statements = {"Stoker": "template(x, y, 2.0)", "its custom op": "op(x, y, 2.0)"}
    if not machine.REHEARSAL:
        statements |= {
            "Triton": "kernel[(1,)](x, y, 2.0, 256, 256)",
            "torch.mul": "mul(x, 2.0, out=y)",
        }
    times = {name: [] for name in statements}
    with torch.inference_mode(inference):
        x, y = machine.random(1, 256), machine.unwritten(1, 256)
        names = {"template": template, "op": op, "kernel": scale.triton_scale, "mul": torch.mul}
        for _ in range(ROUNDS):
            for name, statement in statements.items():
                y.zero_()
                seconds = timeit.timeit(statement, globals=names | {"x": x, "y": y}, number=100)
                times[name].append(1e7 * seconds)
                with machine.cuda_results():
                    assert torch.equal(y, 2 * x), name
    ns = {name: statistics.median(samples) for name, samples in times.items()}
    figures = ", ".join(f"{name} {median:.0f}" for name, median in ns.items())
    report(f"a warm call from Python{' in inference mode' * inference}, in ns: {figures}")
    if not machine.REHEARSAL:
        report_ratio("Triton over Stoker", ns["Triton"] / ns["Stoker"], at_least=3)
