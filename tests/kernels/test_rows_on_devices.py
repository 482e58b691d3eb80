"""The row and expert kernels compile for GPUs at the sizes of DeepSeek-V3."""

from support import CUDA_TARGETS

import stoker

V3_GATE = {"experts": 256, "top_k": 8, "has_bias": True, "groups": 8, "top_groups": 4}
LARGEST_GATE = V3_GATE | {"experts": 1024, "top_k": 32, "groups": 32, "top_groups": 8}
KERNELS = {
    "rmsnorm": {"dtype": "bf16", "cols": [7168, 32768], "has_residual": True},
    "rope": {"dtype": "bf16", "rotary_dim": 64, "interleaved": [False, True]},
    "swiglu": {"dtype": "bf16"},
    "quantize": [
        {"dtype": "bf16", "block_rows": [1, 128]},
        {"dtype": "bf16", "out_dtype": "f4e2m1", "scale_dtype": "f8e8m0", "block_cols": 32},
    ],
    "moe_gate": [{"dtype": "f32"} | gate for gate in (V3_GATE, LARGEST_GATE)],
    "moe_dispatch": {"dtype": "f8e4m3", "has_x_scales": True},
    "moe_combine": {"dtype": "bf16"},
}


def test_none_uses_local_memory_or_needs_a_compile_of_its_own(shared_store):
    settings = {"CACHE_DIR": shared_store, "CHECK_NO_SPILLS": 1, "CHECK_NO_LOCAL_MEMORY": 1}
    plan = [{"template": name, "with": values} for name, values in KERNELS.items()]
    report = stoker.Runtime(settings=settings).prewarm(plan, targets=CUDA_TARGETS)
    assert not report.failures
    assert (report.distinct, report.alone) == (12 * len(CUDA_TARGETS), 0)
