"""stoker.tilelang, with kernels that use the cube cores and both kinds of vector function."""

import ml_dtypes
import numpy as np
import pytest
import tilelang
import tilelang.ascend.language as T
import torch
from tilelang.ascend.callback import register_ascend_postproc

import stoker


@tilelang.jit(target="ascend")
def gemm_relu(a, b, tile: int = 64):
    m, n, k = T.const("m, n, k")
    a: T.Tensor((m, k), T.bfloat16)
    b: T.Tensor((n, k), T.bfloat16)
    d = T.empty((m, n), T.float32)

    with T.Kernel(2) as core:
        a_tile = T.alloc_l1((tile, 2 * tile), T.bfloat16)
        b_tile = T.alloc_l1((tile, 2 * tile), T.bfloat16)
        total = T.alloc_l0c((tile, tile), T.float32)
        half = T.alloc_shared((tile // 2, tile), T.float32)
        for row, column in T.Persistent([m // tile, n // tile], 2, core):
            for step in T.Pipelined(k // (2 * tile), num_stages=2):
                T.copy(a[row * tile, step * 2 * tile], a_tile)
                T.copy(b[column * tile, step * 2 * tile], b_tile)
                T.gemm(a_tile, b_tile, total, transpose_B=True, clear_accum=step == 0)
            T.dual_copy(total, half)
            with T.SimtVF(threads=128):
                for i, j in T.Parallel(tile // 2, tile):
                    half[i, j] = T.max(half[i, j], 0)
            T.dual_copy(half, d[row * tile : (row + 1) * tile, column * tile : (column + 1) * tile])
    return d


def test_gemm():
    a, b = torch.randn(128, 384).bfloat16(), torch.randn(192, 384).bfloat16()
    expected = torch.relu(a.double() @ b.double().T).float()
    torch.testing.assert_close(gemm_relu(a, b), expected)


@tilelang.jit
def scaled_gemm(a, b, a_scales, b_scales):
    m, n, k = T.const("m, n, k")
    a: T.Tensor((m, k), T.float8_e4m3fn)
    b: T.Tensor((n, k), T.float8_e4m3fn)
    a_scales: T.Tensor((m, k // 64), T.int16)
    b_scales: T.Tensor((n, k // 64), T.int16)
    d = T.empty((m, n), T.bfloat16)

    with T.Kernel(T.ceildiv(m, 32)) as row:
        a_tile, b_tile = T.alloc_l1((32, 128), a.dtype), T.alloc_l1((n, 128), b.dtype)
        a_pairs, b_pairs = T.alloc_l1((32, 2), T.int16), T.alloc_l1((n, 2), T.int16)
        total = T.alloc_l0c((32, n), T.float32)
        for step in T.Pipelined(k // 128, num_stages=2):
            T.copy(a[row * 32, step * 128], a_tile)
            T.copy(b[0, step * 128], b_tile)
            T.copy(a_scales[row * 32, step * 2], a_pairs)
            T.copy(b_scales[0, step * 2], b_pairs)
            T.gemm_blockscaled(
                a_tile, b_tile, total, a_pairs, b_pairs, transpose_B=True, clear_accum=step == 0
            )
        T.copy(total, d[row * 32, 0])
    return d


def test_gemm_with_mx_scales_and_a_ragged_edge():
    a, b = (torch.randn(rows, 384).to(torch.float8_e4m3fn) for rows in (40, 48))
    scales = [torch.randint(124, 131, (len(x), 12), dtype=torch.uint8) for x in (a, b)]
    left, right = (
        x.double() * (s - 127.0).exp2().repeat_interleave(32, 1)
        for x, s in zip((a, b), scales, strict=True)
    )
    d = scaled_gemm(a, b, *(s.view(torch.int16) for s in scales))
    torch.testing.assert_close(d, (left @ right.T).bfloat16())


@tilelang.jit
def softmax_times(x, v):
    """The vector cores hand their rows to the cube core through L1."""
    x: T.Tensor((32, 64), T.float32)
    v: T.Tensor((16, 64), T.bfloat16)
    d = T.empty((32, 16), T.float32)

    with T.Kernel(1):
        rows, weights = T.alloc_shared((16, 64), T.float32), T.alloc_shared((16, 64), T.bfloat16)
        left, right = T.alloc_l1((32, 64), T.bfloat16), T.alloc_l1((16, 64), T.bfloat16)
        total = T.alloc_l0c((32, 16), T.float32)
        T.dual_copy(x, rows)
        with T.SimtVF(threads=128):
            powers, sums = T.alloc_fragment((16, 64), T.float32), T.alloc_fragment(16, T.float32)
            for i, j in T.Parallel(16, 64):
                powers[i, j] = T.exp(rows[i, j])
            T.reduce_sum(powers, sums, dim=1)
            for i, j in T.Parallel(16, 64):
                weights[i, j] = powers[i, j] / sums[i]
        T.dual_copy(weights, left)
        T.copy(v, right)
        T.gemm(left, right, total, transpose_B=True, clear_accum=True)
        T.copy(total, d)
    return d


def test_a_softmax_feeds_a_gemm():
    x, v = torch.randn(32, 64), torch.randn(16, 64).bfloat16()
    expected = x.softmax(1).bfloat16().float() @ v.float().T
    torch.testing.assert_close(softmax_times(x, v), expected, rtol=0, atol=1e-3)


@tilelang.jit(out_idx=-1)
def get_scaled_rows():
    rows = T.dynamic("rows")

    @T.prim_func
    def scaled_rows(
        x: T.Tensor((rows, 64), T.bfloat16), factor: T.float32, y: T.Tensor((rows, 64), T.bfloat16)
    ):
        with T.Kernel(rows) as row:
            line = T.alloc_shared((64,), T.bfloat16)
            T.copy(x[row, 0], line)
            with T.SimtVF(threads=32):
                for i in T.Parallel(64):
                    line[i] = line[i] * factor
            T.copy(line, y[row, 0])

    return scaled_rows


@pytest.mark.parametrize("rows", [0, 1, 5])
def test_numpy_arrays_with_a_dynamic_size(rows):
    x = np.arange(rows * 64).reshape(rows, 64).astype(ml_dtypes.bfloat16)
    y = get_scaled_rows()(x, 0.5)
    assert isinstance(y, np.ndarray)
    assert y.dtype == x.dtype
    np.testing.assert_array_equal(y.astype(np.float32), x.astype(np.float32) / 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([torch.zeros(2, 64), 1], "x has the dtype torch.float32, and must have torch.bfloat16"),
        ([torch.zeros(2, 32).bfloat16(), 1], "size 1 of x is 32, and must be 64"),
        ([torch.zeros(2, 128).bfloat16()[:, :64], 1], "stride 0 of x is 128, and must be 64"),
        ([torch.zeros(64).bfloat16(), 1], "x has 1 axes, and must have 2"),
        ([np.zeros((2, 64), ml_dtypes.bfloat16)[::-1], 1], "an array has a negative stride"),
        ([np.zeros((2, 64), "S2"), 1], "no tensors of NumPy's dtype"),
        ([torch.zeros(2, 64).bfloat16(), "half"], "factor must be a number"),
        ([[1.0], 1], "x must be a NumPy array or a PyTorch tensor on the CPU"),
        ([torch.zeros(2, 64).bfloat16()], "takes 2 arguments, not 1"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(arguments, message):
    with pytest.raises(stoker.InputError, match=message):
        get_scaled_rows()(*arguments)


def test_several_kernels_run_in_order_but_not_in_a_loop():
    def doubling(loop):
        @T.prim_func
        def double(x: T.Tensor((64,), T.float32)):
            for _ in loop(3):
                with T.Kernel(1), T.SimtVF(threads=64):
                    for i in T.Parallel(64):
                        x[i] *= 2

        return double

    with pytest.raises(stoker.InputError, match="within a loop or a branch"):
        tilelang.compile(doubling(T.serial))
    x = np.ones(64, np.float32)
    tilelang.compile(doubling(lambda n: tuple(range(n))))(x)
    assert (x == 8).all()


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        (
            "asc_sync_wait(PIPE_MTE2, PIPE_V",
            "(void)(0",
            "pipe V reads bytes of UB that asc_copy_gm2ub",
        ),
        (
            "asc_sync_wait(PIPE_V, PIPE_MTE3",
            "(void)(0",
            "pipe MTE3 reads bytes of UB that the SIMT",
        ),
        ("&(y[", "&(y[1 + ", "writes bytes 130 to 258 of argument 2, a tensor of 256 bytes"),
        ("&(x[", "&(x[1 + ", "reads bytes 130 to 258 of argument 1, a tensor of 256 bytes"),
    ],
)
def test_a_mistake_in_the_emitted_source_is_caught(right, wrong, message):
    register_ascend_postproc(lambda code, _: code.replace(right, wrong))
    try:
        kernel = tilelang.compile(get_scaled_rows.get_tir(), out_idx=-1)
    finally:
        register_ascend_postproc(lambda code, _: code)
    with pytest.raises(stoker.DriverError, match=rf"scaled_rows.asc:\d+: .*{message}"):
        kernel(torch.zeros(2, 64).bfloat16(), 1)
