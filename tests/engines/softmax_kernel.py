"""Compiles variants of one Triton kernel for Hopper, which needs no GPU, and prints their digests.

Usage: softmax_kernel.py FACTOR...   The factor 13 does not compile.
"""

import hashlib
import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def scaled_softmax(x, y, columns, FACTOR: tl.constexpr, BLOCK: tl.constexpr):
    tl.static_assert(FACTOR != 13, "thirteen is unlucky")
    offsets = tl.arange(0, BLOCK)
    row = tl.program_id(0) * columns + offsets
    values = tl.load(x + row, mask=offsets < columns, other=-float("inf")) * FACTOR
    powers = tl.exp(values - tl.max(values, axis=0))
    tl.store(y + row, powers / tl.sum(powers, axis=0), mask=offsets < columns)


def compile_kernel(factor):
    signature = {"x": "*fp32", "y": "*fp32", "columns": "i32"}
    signature |= {"FACTOR": "constexpr", "BLOCK": "constexpr"}
    source = ASTSource(scaled_softmax, signature, {"FACTOR": factor, "BLOCK": 1024})
    return triton.compile(source, target=GPUTarget("cuda", 90, 32))


if __name__ == "__main__":
    for word in sys.argv[1:]:
        print(hashlib.sha256(compile_kernel(int(word)).asm["cubin"]).hexdigest())
