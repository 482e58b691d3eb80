"""Lowers two TileLang kernels for Hopper. It needs no GPU, and knows nothing of Stoker."""

# mypy: disable-error-code="valid-type, untyped-decorator"

from typing import Any

import tilelang
import tilelang.language as T


def matmul(m: int, n: int, k: int, tile: int = 128, depth: int = 64) -> Any:
    @T.prim_func
    def matmul(
        a: T.Tensor((m, k), "bfloat16"),
        b: T.Tensor((n, k), "bfloat16"),
        d: T.Tensor((m, n), "bfloat16"),
    ) -> None:
        with T.Kernel(T.ceildiv(n, tile), T.ceildiv(m, tile), threads=256) as (column, row):
            a_tile = T.alloc_shared((tile, depth), "bfloat16")
            b_tile = T.alloc_shared((tile, depth), "bfloat16")
            total = T.alloc_fragment((tile, tile), "float32")
            T.clear(total)
            for step in T.Pipelined(T.ceildiv(k, depth), num_stages=3):
                T.copy(a[row * tile, step * depth], a_tile)
                T.copy(b[column * tile, step * depth], b_tile)
                T.gemm(a_tile, b_tile, total, transpose_B=True)
            T.copy(total, d[row * tile, column * tile])

    return matmul


def swiglu(rows: int, cols: int, width: int = 1024) -> Any:
    @T.prim_func
    def swiglu(
        x: T.Tensor((rows, 2 * cols), "float32"), y: T.Tensor((rows, cols), "float32")
    ) -> None:
        with T.Kernel(T.ceildiv(cols, width), rows, threads=128) as (part, row):
            for i in T.Parallel(width):
                gate = x[row, part * width + i]
                y[row, part * width + i] = (
                    x[row, cols + part * width + i] * gate / (1 + T.exp(-gate))
                )

    return swiglu


def main() -> None:
    target = tilelang.tvm.target.Target({"kind": "cuda", "arch": "sm_90a"})
    for function in (matmul(4096, 7168, 2048), swiglu(4096, 2048)):
        with target:
            tilelang.lower(function, target=target, enable_device_compile=True)


if __name__ == "__main__":
    main()
