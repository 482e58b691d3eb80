"""Has real JITs build and load one small module each. It knows nothing of Stoker.

Usage: use_jits.py [--launch] JIT...

With --launch it runs each kernel on the GPU and checks the result. Without, it builds for Hopper
and needs no GPU.
"""

import ctypes
import os
import sys
from pathlib import Path

import torch

LAUNCH = "--launch" in sys.argv
ARCH = "{}.{}".format(*torch.cuda.get_device_capability()) if LAUNCH else "9.0"

ADD_ONE = """
__global__ void add_one_kernel(float* x) { x[threadIdx.x] += 1; }
extern "C" int add_one(float* x, int count) {
  add_one_kernel<<<1, count>>>(x);
  return cudaDeviceSynchronize();
}
"""


def random(*shape, dtype=torch.float32):
    return torch.randn(*shape, device="cuda").to(dtype)


def use_flashinfer():
    """Its source is generated, and holds its own path."""
    if not LAUNCH:
        os.environ["FLASHINFER_CUDA_ARCH_LIST"] = "9.0a"
    import flashinfer

    assert flashinfer.jit.gen_act_and_mul_module("silu").build_and_load().silu_and_mul
    if LAUNCH:
        x = random(4, 512, dtype=torch.float16)
        expected = torch.nn.functional.silu(x[:, :256].float()) * x[:, 256:].float()
        result = flashinfer.activation.silu_and_mul(x)
        torch.testing.assert_close(result.float(), expected, rtol=1e-2, atol=1e-2)


def use_sglang(constants=(7,)):
    if not LAUNCH:
        torch.cuda.get_device_capability = lambda *_: (9, 0)
    from sglang.kernels.ops.elementwise import add_constant

    for constant in constants:
        assert add_constant._jit_add_constant_module(constant).add_constant
        if LAUNCH:
            x = torch.arange(1000, dtype=torch.int32, device="cuda")
            assert torch.equal(add_constant.add_constant(x, constant), x + constant)


def use_triton():
    import softmax_kernel

    if not LAUNCH:
        assert softmax_kernel.compile_kernel(2).asm["cubin"].startswith(b"\x7fELF")
        return
    x, y = random(4, 1000), random(4, 1000)
    softmax_kernel.scaled_softmax[(4,)](x, y, 1000, 2, 1024)
    torch.testing.assert_close(y, torch.softmax(2 * x, dim=1), rtol=1e-4, atol=1e-6)


def use_tvm_ffi():
    os.environ["TVM_FFI_CUDA_ARCH_LIST"] = ARCH
    import tvm_ffi.cpp

    declaration = "int64_t launch(int64_t x, int count);"
    launch = "int64_t launch(int64_t x, int count) { return add_one((float*)x, count); }"
    module = tvm_ffi.cpp.load_inline(
        "add_one", cpp_sources=declaration, cuda_sources=ADD_ONE + launch, functions=["launch"]
    )
    check_add_one(module.launch)


def use_torch():
    """Without PyTorch's headers, which take a minute to compile."""
    os.environ["TORCH_CUDA_ARCH_LIST"] = ARCH
    from torch.utils import cpp_extension

    cpp_extension.CUDA_HOME = os.environ["CUDA_HOME"]  # A CPU build of PyTorch does not read it.
    library = cpp_extension.load_inline(
        "add_one",
        cpp_sources='extern "C" int answer() { return 42; }',
        cuda_sources=ADD_ONE,
        is_python_module=False,
        no_implicit_headers=True,
    )
    module = ctypes.CDLL(library)
    assert module.answer() == 42
    check_add_one(lambda x, count: module.add_one(ctypes.c_void_p(x), count))


def check_add_one(add_one):
    if LAUNCH:
        x = random(64)
        expected = x + 1
        assert add_one(x.data_ptr(), 64) == 0
        assert torch.equal(x, expected)


def use_tilelang():
    sys.path.insert(0, str(Path(__file__).parents[2] / "examples/tilelang"))
    import kernels
    import tilelang

    target = "cuda" if LAUNCH else {"kind": "cuda", "arch": "sm_90a"}
    kernel = tilelang.compile(kernels.swiglu(4, 1024), target=tilelang.tvm.target.Target(target))
    if LAUNCH:
        x, y = random(4, 2048), random(4, 1024)
        kernel(x, y)
        expected = torch.nn.functional.silu(x[:, :1024]) * x[:, 1024:]
        torch.testing.assert_close(y, expected, rtol=1e-4, atol=1e-5)


def use_deepgemm():
    m, n, k = 128, 256, 512
    if not LAUNCH:
        import call_deepgemm

        call_deepgemm.run([["Normal", m, n, k, 1]])
        return
    import deep_gemm

    a, b = random(m, k, dtype=torch.float8_e4m3fn), random(n, k, dtype=torch.float8_e4m3fn)
    scales = [torch.ones(rows, k // 128, device="cuda") for rows in (m, n // 128)]
    result = random(m, n, dtype=torch.bfloat16)
    deep_gemm.fp8_gemm_nt((a, scales[0]), (b, scales[1]), result)
    torch.testing.assert_close(result.float(), a.float() @ b.float().T, rtol=2e-2, atol=0.5)


if __name__ == "__main__":
    for name in sys.argv[1 + LAUNCH :]:
        globals()[f"use_{name}"]()
