"""One rank of tests/bench/ranks_bench.py. Prints the CPU seconds that it spends after its imports.

Triton's hash of its own library counts as an import: every process pays it, with any cache.
"""

import os
import sys

import torch

os.environ |= {"FLASHINFER_CUDA_ARCH_LIST": "9.0a", "FLASHINFER_NO_DOWNLOAD": "1"}
torch.cuda.get_device_capability = lambda *_: (9, 0)


def main(trial):
    import flashinfer.jit
    import softmax_kernel
    import triton
    from sglang.kernels.jit.utils import load_jit

    def sglang_module(name, entry):
        load_jit(name, cuda_files=[f"elementwise/{name}.cuh"], cuda_wrappers=[("run", entry)])

    triton.runtime.cache.triton_key()
    before = sum(os.times()[:4])

    types = [torch.bfloat16] * 3 + [torch.int32]
    attention = flashinfer.jit.gen_batch_mla_module("fa2", *types, 512, 64, False)
    sglang_module("add_constant", "add_constant<7>")
    if not trial:
        sglang_module("clamp_position", "ClampPosition<int64_t>::run")
        sglang_module("add3", "Add3Kernel<true>::launch")
        attention.build_and_load()
    for factor in range(20, 22 if trial else 40):
        softmax_kernel.compile_kernel(factor)
    print(sum(os.times()[:4]) - before)


main("--trial" in sys.argv)
