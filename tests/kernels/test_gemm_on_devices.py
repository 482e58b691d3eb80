"""The matrix kernels' defaults at DeepSeek-V3's sizes, through nvcc."""

import pytest
from support import CUDA_TARGETS

import stoker

DENSE = {"n": 7168, "k": 7168}
INDEXER = {"heads": 64, "head_dim": 128, "tokens": 4096}
KERNELS = [
    *[("gemm", DENSE | {"dtype": "f8e4m3", "m": m}) for m in (1, 16, 64, 4096)],
    *[("gemm", DENSE | {"dtype": "bf16", "m": m}) for m in (4, 4096)],
    ("gemm", DENSE | {"dtype": "f32", "m": 4096}),
    ("grouped_gemm", {"dtype": "f8e4m3", "groups": 32, "m": 32768, "n": 7168, "k": 2048}),
    ("indexer_logits", INDEXER | {"dtype": "f8e4m3"}),
]


@pytest.mark.parametrize("target", CUDA_TARGETS)
def test_no_default_spills_or_stalls_its_warpgroups(target, shared_store):
    runtime = stoker.Runtime(settings={"CACHE_DIR": shared_store})
    plan = {"kernels": [{"template": name, "with": values} for name, values in KERNELS]}
    runtime.prewarm(plan, targets=[target])
    for name, values in KERNELS:
        binary = runtime.compile(name, target=target, **values)
        assert binary.kernels[0].spills == 0, (name, values)
        assert "serialized" not in binary.log, (name, values)
