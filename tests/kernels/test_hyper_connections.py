"""mhc_pre, mhc_post, engram_hash and engram_gate."""

import numpy as np
import pytest
from support import assert_close, assert_same_bits, normal, unwritten

import stoker


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def rms(x, eps):
    return np.sqrt((x * x).mean(-1, keepdims=True) + eps)


@pytest.mark.parametrize(
    ("dtype", "streams", "tokens", "hidden"), [("bf16", 4, 67, 136), ("f32", 7, 2, 1032)]
)
def test_the_streams_are_joined_and_mixed_again(run, dtype, streams, tokens, hidden):
    count, eps = streams * (streams + 2), 0.01
    residual = normal((tokens, streams, hidden), dtype, 1)
    w = normal((count, streams * hidden), seed=2) / np.float32(np.sqrt(streams * hidden))
    gains, bias = np.float32([0.5, -1, 2]), normal(count, seed=3)
    bias[-1] = 200  # Its exponential is no f32.
    y, post = unwritten((tokens, hidden), dtype), unwritten((tokens, streams), "f32")
    mix = unwritten((tokens, streams, streams), "f32")
    values = {"norm_eps": 0.1, "eps": eps, "post_factor": 3, "rounds": 4}
    run("mhc_pre", residual, w, gains, bias, y, post, mix, **values)

    exact = residual.astype("f8")
    joined = exact.reshape(tokens, -1)
    logits = joined / rms(joined, 0.1) @ w.T * gains.repeat([streams, streams, streams**2]) + bias
    shares = sigmoid(logits[:, :streams, None]) + eps
    matrix = np.exp(logits[:, 2 * streams :]).reshape(mix.shape)
    matrix = matrix / matrix.sum(2, keepdims=True) + eps
    for axis in [1, *[2, 1] * 3]:
        matrix /= matrix.sum(axis, keepdims=True) + eps
    assert_close(y, (shares * exact).sum(1), magnitude=np.abs(exact).sum(1))
    assert_close(post, 3 * sigmoid(logits[:, streams : 2 * streams]), f32_steps=32)
    assert_close(mix, matrix, f32_steps=64)

    terms = [
        np.einsum("tij,tih->tijh", mix, exact),
        post[:, None, :, None] * y[:, None, None].astype("f8"),
    ]
    terms = np.concatenate(terms, 1)
    mixed = unwritten(residual.shape, dtype)
    run("mhc_post", y, residual, post, mix, mixed)
    assert_close(mixed, terms.sum(1), magnitude=np.abs(terms).sum(1))

    # A token's result does not depend on the others.
    alone = [unwritten(x[-1:].shape, x.dtype) for x in (y, post, mix)]
    run("mhc_pre", residual[-1:], w, gains, bias, *alone, **values)
    for actual, batched in zip(alone, (y, post, mix), strict=True):
        assert_same_bits(actual, batched[-1:])

    run("mhc_post", y, residual, post, mix, residual)
    assert_same_bits(residual, mixed)
    run("mhc_pre", residual[:0], w, gains, bias, y[:0], post[:0], mix[:0])
    run("mhc_post", y[:0], residual[:0], post[:0], mix[:0], mixed[:0])


def test_a_wide_stream_is_mixed_in_pieces(run):
    x, residual = normal((2, 4104), "bf16"), normal((2, 4, 4104), "bf16", 1)
    post, mix = np.float32([[0, 0, 0, 1]] * 2), np.stack([np.eye(4, k=-1, dtype="f4")] * 2)
    y = unwritten(residual.shape, "bf16")
    run("mhc_post", x, residual, post, mix, y)
    assert_same_bits(y, np.concatenate([residual[:, 1:], x[:, None]], 1))
    with pytest.raises(stoker.InputError, match="multiple of 8"):
        run("mhc_post", x[:, :12].copy(), residual[..., :12].copy(), post, mix, y[..., :12].copy())


def test_each_ngram_is_hashed_into_each_table(run):
    rng = np.random.default_rng(0)
    tokens, layers, ngram, tables = 70, 2, 4, 3
    ids = rng.integers(-5, 2**31, (tokens, ngram), np.int32)
    multipliers = rng.integers(-(2**63), 2**63, (layers, ngram), np.int64)
    sizes = rng.integers(1, 2**30, (layers, ngram - 1, tables), np.int32)
    offsets = rng.integers(0, 2**30, (layers, (ngram - 1) * tables), np.int32)
    hashes = np.bitwise_xor.accumulate(ids * multipliers[:, None], 2)[..., 1:, None]
    expected = (hashes % sizes[:, None]).reshape(layers, tokens, -1) + offsets[:, None]

    rows = np.full(expected.shape, -7, np.int32)
    run("engram_hash", ids, multipliers, sizes, offsets, rows)
    np.testing.assert_array_equal(rows, expected)

    mask = np.arange(tokens) % 9 == 0
    sizes[1, 0, 1] = 0
    expected[:, mask] = expected[1, :, 1] = -1
    run("engram_hash", ids, multipliers, sizes, offsets, rows, mask)
    np.testing.assert_array_equal(rows, expected)


@pytest.mark.parametrize(("dtype", "streams", "hidden"), [("bf16", 4, 4104), ("f32", 1, 40)])
def test_a_value_is_added_as_far_as_its_key_agrees(run, dtype, streams, hidden):
    x, kv = normal((4, streams, hidden), dtype, 1), normal((4, streams + 1, hidden), dtype, 2)
    x_weights, k_weights = (normal((streams, hidden), dtype, seed) for seed in (3, 4))
    kv[1, 0] = 0
    mask = np.array([False, False, True, False])
    kv[mask] = np.nan
    own, keys, value = x.astype("f8"), kv[:, :-1].astype("f8"), kv[:, -1:].astype("f8")
    products = own / rms(own, 0.5) * x_weights * (keys / rms(keys, 0.5) * k_weights)
    scores = products.sum(2, keepdims=True) / hidden**0.5
    exact = own + sigmoid(np.sign(scores) * np.maximum(np.abs(scores), 0.25) ** 0.5) * value
    assert (np.abs(scores[~mask]) < 0.25).any() and (np.abs(scores[~mask]) > 0.25).any()

    y = unwritten(x.shape, dtype)
    run("engram_gate", x, kv, x_weights, k_weights, y, mask, eps=0.5, least=0.25)
    assert_close(y[~mask], exact[~mask], magnitude=(np.abs(own) + np.abs(value))[~mask])
    assert_same_bits(y[mask], x[mask])
    run("engram_gate", x[:2], kv[:2], x_weights, k_weights, x[:2], eps=0.5, least=0.25)
    assert_same_bits(x[:2], y[:2])
