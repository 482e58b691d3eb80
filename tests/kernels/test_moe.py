"""moe_dispatch, moe_combine, and a whole layer of experts."""

from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_close, assert_same_bits, misaligned, normal, unwritten

import stoker


def most_rows(slots, experts, alignment):
    used = min(experts, slots)
    return alignment * (used + (slots - used) // alignment)


def dispatch(run, x, ids, experts, scales=None, ranks=None, rows=None, **values):
    if rows is None:
        rows = most_rows(ids.size, experts, values.get("alignment", 128))
    out = {
        "y": unwritten((rows, x.shape[1]), x.dtype),
        "row_experts": unwritten(rows, np.int32) - 1,
        "slot_rows": unwritten(ids.shape, np.int32) - 1,
        "expert_counts": unwritten(experts, np.int32),
        "expert_starts": unwritten(experts + 1, np.int32),
    }
    if scales is not None:
        out["y_scales"] = unwritten((rows, scales.shape[1]), scales.dtype)
    if ranks is not None:
        out["rank_counts"] = unwritten(ranks, np.int32)
        out["token_in_rank"] = unwritten((len(x), ranks), np.bool_)
    run("moe_dispatch", x=x, x_scales=scales, expert_ids=ids, **out, **values)
    return SimpleNamespace(**out)


def check_dispatch(run, x, ids, experts, scales=None, ranks=None, **values):
    out = dispatch(run, x, ids, experts, scales, ranks, **values)
    alignment = values.get("alignment", 128)
    ids = ids.astype(np.int64) - values.get("first_expert", 0)
    row_experts, slot_rows = np.full(len(out.y), -1), np.full(ids.shape, -1)
    starts, counts = [0], []
    for expert in range(experts):
        counts.append((ids == expert).sum())
        rows = starts[-1] + np.arange(counts[-1])
        slot_rows[ids == expert], row_experts[rows] = rows, expert
        starts.append(starts[-1] + -(-counts[-1] // alignment) * alignment)
    assert (out.expert_counts.tolist(), out.expert_starts.tolist()) == (counts, starts)
    np.testing.assert_array_equal(out.slot_rows, slot_rows)
    np.testing.assert_array_equal(out.row_experts, row_experts)

    kept = slot_rows >= 0
    for given, copied in [(x, out.y)] + ([] if scales is None else [(scales, out.y_scales)]):
        wanted = unwritten(copied.shape, copied.dtype)
        if values.get("zero_padding", True):
            wanted.view(np.uint8).fill(0)
        wanted[slot_rows[kept]] = given[np.nonzero(kept)[0]]
        assert_same_bits(copied, wanted)
    if ranks is not None:
        in_rank = (ids[..., None] // (experts // ranks) == np.arange(ranks)).any(1)
        assert_same_bits(out.token_in_rank, in_rank)
        np.testing.assert_array_equal(out.rank_counts, in_rank.sum(0))


def some_ids(tokens, top_k, experts, dtype=np.int32):
    """With dropped slots, repeats within a token, and every third expert empty."""
    ids = np.random.default_rng(tokens).integers(experts, size=(tokens, top_k), dtype=dtype)
    ids[ids % 3 == 1] = -1
    return ids


def test_fp8_tokens_of_deepseek_v3_go_with_their_scales(run):
    x, scales = normal((37, 7168), "f8e4m3"), normal((37, 56), seed=1)
    check_dispatch(run, x, some_ids(37, 8, 256), 256, scales, ranks=8, alignment=4)


@pytest.mark.parametrize(
    ("tokens", "top_k", "hidden", "experts", "ranks", "alignment"),
    [
        (4200, 3, 2, 6, 6, 128),
        (70, 32, 3, 2048, 2048, 1),
        (3, 2, 7300, 5, None, 3),
        (1, 1, 8, 1, 1, 128),
        (0, 8, 64, 16, 2, 128),
    ],
)
def test_each_experts_rows_are_in_order_and_aligned(
    run, tokens, top_k, hidden, experts, ranks, alignment
):
    x, ids = normal((tokens, hidden), "bf16"), some_ids(tokens, top_k, experts)
    check_dispatch(run, x, ids, experts, ranks=ranks, alignment=alignment)


def test_the_rows_suffice_for_the_worst_routing_and_may_be_more(run):
    x = misaligned(normal((21, 8), "bf16"))
    ids = np.int32([0, 1, 2, 3] + [4] * 17)[:, None]
    assert dispatch(run, x, ids, 5, alignment=8).expert_starts[-1] == 56
    check_dispatch(run, x, ids, 5, alignment=8)
    check_dispatch(run, x, ids, 5, alignment=8, rows=201)
    check_dispatch(run, x, np.full_like(ids, -1), 5, alignment=8)
    with pytest.raises(stoker.InputError, match="too few rows"):
        dispatch(run, x, ids, 5, alignment=8, rows=55)
    with pytest.raises(stoker.InputError, match="too few rows"):
        dispatch(run, x, ids, 5, rows=56)


def test_a_rank_takes_only_its_own_experts_and_can_leave_the_padding(run):
    ids = some_ids(9, 4, 32, np.int64)
    ids[0] = [2**32 + 9, -(2**63), 2**63 - 1, 9]
    x, scales = normal((9, 96), "f8e4m3"), np.abs(normal((9, 3))).astype("float8_e8m0fnu")
    check_dispatch(run, x, ids, 8, scales, first_expert=8, alignment=4, zero_padding=False)


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(
    ("tokens", "top_k", "hidden"), [(5, 8, 7168), (7, 11, 1003), (2, 1, 8200), (0, 2, 8)]
)
def test_combining_sums_the_rows_that_exist(run, dtype, tokens, top_k, hidden):
    rows = 12
    x, shared = normal((rows, hidden), dtype), normal((tokens, hidden), dtype, 1)
    x[0] = np.nan
    slot_rows = np.random.default_rng(0).choice([-1, *range(1, rows + 1)], (tokens, top_k))
    slot_rows[1:2] = -1
    kept = (slot_rows >= 0) & (slot_rows < rows)
    weights = np.where(kept, normal(kept.shape, seed=2), np.float32(np.nan))
    terms = x.astype(np.float64)[slot_rows % rows] * weights[..., None]
    terms[~kept] = 0
    slot_rows = slot_rows.astype(np.int32)

    for source in (x, misaligned(x)):
        y = unwritten(shared.shape, dtype)
        run("moe_combine", source, slot_rows, weights, y)
        assert_close(y, terms.sum(1), magnitude=np.abs(terms).sum(1))
    terms = np.concatenate([terms, shared.astype(np.float64)[:, None]], 1)
    run("moe_combine", x, slot_rows, weights, shared, shared)
    assert_close(shared, terms.sum(1), magnitude=np.abs(terms).sum(1))


def to_fp8(run, x, block_rows=1):
    rows = x.reshape(-1, x.shape[-1])
    y = unwritten(rows.shape, "f8e4m3")
    scales = unwritten((len(rows) // block_rows, x.shape[-1] // 128), "f32")
    run("quantize", rows, y, scales, block_rows=block_rows)
    return y.reshape(x.shape), scales.reshape(*x.shape[:-2], -1, scales.shape[1])


# The error that each dtype's roundings leave after two products, relative to the whole result.
@pytest.mark.parametrize(("dtype", "error"), [("bf16", 2**-7), ("f8e4m3", 2**-3.5)])
def test_a_layer_of_experts_equals_a_loop_over_tokens(run, dtype, error):
    tokens, hidden, inner, experts, top_k = 20, 256, 128, 4, 2
    x = normal((tokens, hidden), "bf16")
    gate_up = (normal((experts, 2 * inner, hidden), seed=1) / 16).astype(x.dtype)
    down = normal((experts, hidden, inner), "bf16", 2)
    logits = normal((tokens, experts), seed=3)
    logits[:, 2] = -9  # An empty expert.

    def pair(tensor, block_rows=1):
        return (tensor, None) if dtype == "bf16" else to_fp8(run, tensor, block_rows)

    def product(a, a_scales, weight):
        b, b_scales = pair(weight, 128)
        d = unwritten((len(a), b.shape[1]), "bf16")
        run("grouped_gemm", a, b, a_scales, b_scales, out.row_experts, d, alignment=16)
        return d

    weights, ids = unwritten((tokens, top_k), "f32"), unwritten((tokens, top_k), np.int32)
    run("moe_gate", logits, weights, ids)
    ids[3, 1] = -1
    values, scales = pair(x)
    out = dispatch(run, values, ids, experts, scales, alignment=16)
    middle = product(out.y, getattr(out, "y_scales", None), gate_up)
    gated, y = unwritten((len(middle), inner), "bf16"), unwritten(x.shape, "bf16")
    run("swiglu", middle, gated)
    run("moe_combine", product(*pair(gated), down), out.slot_rows, weights, y)

    exact = np.zeros(x.shape)
    for token, k in zip(*np.nonzero(ids >= 0), strict=True):
        expert = ids[token, k]
        gate, up = np.split(gate_up[expert].astype(float) @ x[token].astype(float), 2)
        exact[token] += (
            weights[token, k] * down[expert].astype(float) @ (gate / (1 + np.exp(-gate)) * up)
        )
    assert np.linalg.norm(y.astype(float) - exact) < error * np.linalg.norm(exact)
