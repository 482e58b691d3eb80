"""rmsnorm with a residual. test_rmsnorm.cpp has the plain form."""

import numpy as np
import pytest
from support import assert_close, assert_same_bits, misaligned, normal, unwritten


def check(call, dtype, rows, cols, *, in_place=False, place=np.copy):
    x, w = normal((rows, cols), dtype, 1), normal(cols, dtype, 2)
    residual = place(normal((rows, cols), dtype, 3))
    total = (x.astype(np.float32) + residual.astype(np.float32)).astype(x.dtype)
    y = x if in_place else unwritten(x.shape, dtype)
    call(x, w, y, residual, eps=1e-5)

    assert_same_bits(residual, total)
    exact = total.astype(np.float64)
    exact /= np.sqrt((exact * exact).sum(-1, keepdims=True) / cols + 1e-5)
    assert_close(y, exact * w.astype(np.float64))


@pytest.mark.parametrize(
    ("dtype", "cols"), [("bf16", 7168), ("f32", 5760), ("f16", 1003), ("bf16", 40000)]
)
def test_the_sum_is_stored_and_normalized(run, dtype, cols):
    rmsnorm = run.runtime.template("rmsnorm")
    check(rmsnorm, dtype, 10, cols)
    check(rmsnorm, dtype, 2, cols, in_place=True)
    check(rmsnorm, dtype, 2, cols, place=misaligned)
    check(rmsnorm, dtype, 0, cols)


def test_the_general_kernel_adds_the_residual_too(general):
    for cols in (131, 11524):
        check(general("rmsnorm", dtype="f32", cols=cols, has_residual=True), "f32", 3, cols)
