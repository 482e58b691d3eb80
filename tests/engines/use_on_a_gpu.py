"""A plain script that launches one kernel of each JIT. It knows nothing of Stoker.

Usage: use_on_a_gpu.py JIT...
"""

import sys

import torch


def empty(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="cuda")


def use_triton():
    import softmax_kernel

    softmax_kernel.scaled_softmax[(4,)](empty(4, 1000), empty(4, 1000), 1000, 2, 1024)


def use_inductor():
    torch.compile(lambda x: torch.softmax(2 * x, dim=1))(empty(64, 1000))


def use_deepgemm():
    from vllm.third_party import deep_gemm

    n, k, fp8 = 2112, 7168, torch.float8_e4m3fn
    weight = empty(n, k, dtype=fp8), empty(-(-n // 128), k // 128)
    for m in (16, 4096):
        rows = empty(m, k, dtype=fp8), empty(k // 128, m).T
        deep_gemm.fp8_gemm_nt(rows, weight, empty(m, n, dtype=torch.bfloat16))


def use_flashinfer():
    import flashinfer

    flashinfer.activation.silu_and_mul(empty(4, 512, dtype=torch.float16))


def use_cute_dsl():
    import cutlass.cute as cute

    @cute.kernel
    def fill(y: cute.Tensor):
        y[cute.arch.thread_idx()[0]] = 1.0

    @cute.jit
    def launch(y: cute.Tensor):
        fill(y).launch(grid=(1, 1, 1), block=(32, 1, 1))

    tensor = cute.runtime.from_dlpack(empty(32))
    cute.compile(launch, tensor)(tensor)
    tensor = cute.runtime.from_dlpack(y := empty(32), enable_tvm_ffi=True)
    cute.compile(launch, tensor, options="--enable-tvm-ffi")(y)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[f"use_{name}"]()
    torch.cuda.synchronize()
