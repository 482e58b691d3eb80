"""embedding and attention."""

import numpy as np
import pytest
from support import assert_close, normal, unwritten


@pytest.mark.parametrize(
    ("dtype", "cols"), [("f32", 576), ("f32", 8197), ("bf16", 7168), ("bf16", 3)]
)
def test_embedding_copies_rows_and_gives_zeros_outside_its_share(run, dtype, cols):
    table = normal((5, cols), dtype)
    ids = np.array([12, 10, 14, 12, 9, 15, -(2**31)] * 12, np.int32)
    y = unwritten((len(ids), cols), dtype)
    run("embedding", table, ids, y, first_id=10)
    inside = (ids >= 10) & (ids < 15)
    assert y[inside].tobytes() == table[ids[inside] - 10].tobytes()
    assert not y[~inside].view(np.uint8).any()
    run("embedding", table, ids[:0], y[:0])


@pytest.mark.parametrize(
    ("dtype", "head_dim", "heads", "kv_heads", "scale"),
    [("f32", 64, 9, 3, 0), ("bf16", 256, 2, 2, 0), ("f16", 80, 4, 1, 3.0)],
)
def test_attention_sees_the_keys_up_to_its_position(run, dtype, head_dim, heads, kv_heads, scale):
    positions = np.array([0, 1, 31, 32, 64, 128, 149, -1], np.int32)
    q = normal((len(positions), heads, head_dim), dtype, 1)
    k, v = (normal((160, kv_heads, head_dim), dtype, seed) for seed in (2, 3))
    k[150:] = v[150:] = np.nan  # Never written, and never to be read.
    y = unwritten(q.shape, dtype)
    run("attention", q, k, v, positions, y, scale=scale)

    keys, values = (np.repeat(x[:150].astype("f8"), heads // kv_heads, 1) for x in (k, v))
    scores = np.einsum("thd,khd->thk", q[:-1].astype("f8"), keys) * (scale or head_dim**-0.5)
    largest = np.abs(scores).max()
    scores = np.where(np.arange(150) <= positions[:-1, None, None], scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    exact, magnitude = (np.einsum("thk,khd->thd", weights, x) for x in (values, np.abs(values)))
    # A score's error becomes a relative one in its weight.
    assert_close(y[:-1], exact, magnitude=magnitude * largest)
    assert not y[-1].any()
