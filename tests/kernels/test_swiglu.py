import numpy as np
import pytest
from support import assert_close, misaligned, normal, unwritten

import stoker


def expected(gate, up, limit=np.inf):
    gate = np.minimum(gate.astype(np.float64), limit)
    return gate / (1 + np.exp(-gate)) * np.clip(up.astype(np.float64), -limit, limit)


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(
    ("rows", "cols"), [(9, 2048), (2, 18432), (150, 256), (7, 1003), (700, 1), (0, 2048)]
)
def test_the_gate_and_up_may_share_a_row_or_be_apart(run, dtype, rows, cols):
    x = normal((rows, 2 * cols), dtype)
    gate, up = x[:, :cols].copy(), x[:, cols:].copy()
    exact = expected(gate, up)
    for inputs in [(x,), (misaligned(x),), (gate, up), (gate, misaligned(up))]:
        y = unwritten((rows + 1, cols), dtype)
        run("swiglu", *inputs, y[:rows])
        assert_close(y[:rows], exact)
        assert np.isnan(y[rows]).all()
    run("swiglu", gate, up, gate)
    assert_close(gate, exact)


def test_a_limit_caps_the_gate_and_clamps_up(run):
    x = 10 * normal((4, 512))
    y = unwritten((4, 256), "f32")
    run("swiglu", x, y, limit=7)
    assert_close(y, expected(x[:, :256], x[:, 256:], 7))
    with pytest.raises(stoker.InputError, match="limit must be positive"):
        run("swiglu", x, y, limit=-1)


@pytest.mark.parametrize("limit", [0, 1000])
def test_large_gates_do_not_overflow_and_a_nan_is_kept(run, limit):
    gate, up = np.float32([[-500, 500, 0, np.nan, 1]]), np.float32([[2, 2, 2, 2, np.nan]])
    run("swiglu", gate, up, gate, limit=limit)
    np.testing.assert_array_equal(gate, [[0, 1000, 0, np.nan, np.nan]])
