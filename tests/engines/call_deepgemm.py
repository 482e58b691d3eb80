"""Makes the calls that stdin lists through DeepGEMM's own Python package. See absent_gpu.cc.

A call is [layout, m, n, k, groups].
"""

import ctypes
import functools
import importlib.util
import json
import os
import sys
from pathlib import Path

import torch

IS_BLACKWELL = os.environ["ABSENT_GPU_MAJOR"] == "10"
DLPACK_CUDA = 2

pointer_in = ctypes.pythonapi.PyCapsule_GetPointer
pointer_in.restype = ctypes.c_void_p
pointer_in.argtypes = [ctypes.py_object, ctypes.c_char_p]
torch.cuda._lazy_init = lambda: None


def on_gpu(tensor):
    """The same memory, which nothing reads, as a tensor that claims to be on a GPU."""
    capsule = torch.utils.dlpack.to_dlpack(tensor)
    ctypes.c_int.from_address(pointer_in(capsule, b"dltensor") + 8).value = DLPACK_CUDA
    return torch.utils.dlpack.from_dlpack(capsule)


def view(tensor, size, stride, offset=None):
    return on_gpu(torch.empty_strided(size, stride, dtype=tensor.dtype))


def load_deepgemm():
    ctypes.CDLL("libtorch_cuda.so", ctypes.RTLD_GLOBAL)
    # Bound lazily, the library needs only the functions that these calls reach.
    (library,) = Path(importlib.util.find_spec("deep_gemm").origin).parent.glob("_C*.so")
    ctypes.CDLL(None).dlopen(bytes(library), os.RTLD_LAZY)
    return importlib.import_module("deep_gemm")


def ceil_div(a, b):
    return -(-a // b)


def empty(*shape, dtype):
    return on_gpu(torch.empty(shape, dtype=dtype))


def rows(*shape):
    """FP8 values, and their scales in the layout that the kernel reads."""
    *groups, m, k = shape
    width, dtype = (512, torch.int32) if IS_BLACKWELL else (128, torch.float32)
    scales = torch.empty(*groups, ceil_div(k, width), 4 * ceil_div(m, 4), dtype=dtype)
    return empty(*shape, dtype=torch.float8_e4m3fn), on_gpu(scales.mT[..., :m, :])


@functools.cache
def weight(*shape):
    if IS_BLACKWELL:
        return rows(*shape)
    *groups, n, k = shape
    scales = empty(*groups, ceil_div(n, 128), ceil_div(k, 128), dtype=torch.float32)
    return empty(*shape, dtype=torch.float8_e4m3fn), scales


def call(deep_gemm, layout, m, n, k, groups):
    if layout == "Normal":
        result = empty(m, n, dtype=torch.bfloat16)
        deep_gemm.fp8_gemm_nt(rows(m, k), weight(n, k), result)
    elif layout == "MGroupedContiguous":
        operands = rows(m, k), weight(groups, n, k), empty(m, n, dtype=torch.bfloat16)
        deep_gemm.m_grouped_fp8_gemm_nt_contiguous(*operands, empty(m, dtype=torch.int32))
    else:
        room = 1024
        result = empty(groups, room, n, dtype=torch.bfloat16)
        operands = rows(groups, room, k), weight(groups, n, k), result
        deep_gemm.m_grouped_fp8_gemm_nt_masked(*operands, empty(groups, dtype=torch.int32), m)


def run(calls):
    operators = torch.library.Library("aten", "IMPL")
    operators.impl("as_strided", view, "CUDA")
    deep_gemm = load_deepgemm()
    for item in calls:
        call(deep_gemm, *item)


if __name__ == "__main__":
    run(json.load(sys.stdin))
