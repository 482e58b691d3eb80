from dataclasses import dataclass

import numpy as np
import pytest
from kv_records import FP4, FP8, dequantize, quantize
from support import DTYPES, normal, unwritten

import stoker


@dataclass
class Keys:
    """A paged cache, and each token's indices into it."""

    cache: np.ndarray
    indices: np.ndarray
    lengths: np.ndarray | None = None

    @property
    def records(self):
        return self.cache.reshape(-1, self.cache.shape[2])

    def slots_of(self, token):
        row = self.indices[token]
        row = row if self.lengths is None else row[: max(self.lengths[token], 0)]
        return row[(row >= 0) & (row < len(self.records))]

    def read(self, token):
        records = self.records[self.slots_of(token)]
        return dequantize(records) if records.dtype == np.uint8 else records.astype(np.float64)

    def spoil_unused_slots(self):
        """All bits set is a NaN in every record."""
        used = np.concatenate([self.slots_of(token) for token in range(len(self.indices))])
        self.records.view(np.uint8)[np.setdiff1d(np.arange(len(self.records)), used)] = 0xFF


def keys_of(record, tokens, top_k, pages=9, page_size=37, seed=1):
    rng = np.random.default_rng([seed, record])
    slots = pages * page_size
    if record in (FP8, FP4):
        sizes = np.exp2(rng.uniform(-3, 1, (slots, 32))).repeat(16, axis=1)
        records = quantize(normal((slots, 512), seed=seed) * sizes, record)
    else:
        records = normal((slots, record), "bf16", seed)
    indices = rng.integers(0, slots, (tokens, top_k), np.int32)
    return Keys(records.reshape(pages, page_size, record), indices)


def attend(run, q, main, extra=None, sinks=None, **values):
    out = unwritten((*q.shape[:2], 512), "bf16")
    lse, max_logits = unwritten(q.shape[:2], "f32"), unwritten(q.shape[:2], "f32")
    values |= {"sinks": sinks, "lengths": main.lengths, "max_logits": max_logits}
    if extra:
        values |= {f"extra_{name}": tensor for name, tensor in vars(extra).items()}
    run("sparse_attention", q, main.cache, main.indices, out, lse, **values)
    return out.astype(np.float64), lse, max_logits


def check(run, q, main, extra=None, sinks=None, **values):
    out, lse, max_logits = attend(run, q, main, extra, sinks, **values)
    scale = values.get("scale", q.shape[2] ** -0.5)
    for token, queries in enumerate(q.astype(np.float64)):
        keys = np.concatenate([source.read(token) for source in (main, extra) if source])
        if len(keys) == 0:
            assert (out[token] == 0).all()
            assert (lse[token] == np.inf).all() and (max_logits[token] == -np.inf).all()
            continue
        scores = queries @ keys.T * scale
        exact_lse = np.logaddexp.reduce(scores, axis=1)
        whole = exact_lse if sinks is None else np.logaddexp(exact_lse, sinks)
        weights = np.exp(scores - whole[:, None])
        exact = weights @ keys[:, :512]

        # Scores are sums in f32. Each weight and each result is rounded to bf16, and the errors of
        # many weights are independent, so they stay within a few times their root sum of squares.
        score_error = 2.0**-21 * (1 + (np.abs(queries) @ np.abs(keys.T)).max(axis=1) * abs(scale))
        size = weights @ np.abs(keys[:, :512])
        spread = np.minimum(size, 4 * np.sqrt(weights**2 @ keys[:, :512] ** 2))
        limit = 2.0**-8 * (np.abs(exact) + spread) + 2 * score_error[:, None] * size + 1e-30
        assert (np.abs(out[token] - exact) <= limit).all(), f"token {token}"
        assert (np.abs(lse[token] - exact_lse) <= 4 * score_error).all()
        assert (np.abs(max_logits[token] - scores.max(axis=1)) <= score_error).all()


def queries(tokens, heads, dim=512):
    return (normal((tokens, heads, dim), seed=7) * 2).astype(DTYPES["bf16"])


def test_prefill_at_the_sizes_of_deepseek_v3(run):
    keys = keys_of(576, 1, 2048, pages=4096, page_size=1)
    check(run, queries(1, 128, 576), keys, scale=0.1352, splits=1)


def test_decode_at_the_sizes_of_deepseek_v4(run):
    window, compressed = keys_of(FP8, 1, 128, 4, 64), keys_of(FP4, 1, 512, 16, 64)
    check(run, queries(1, 64), window, compressed, sinks=normal(64) + 6)


@pytest.mark.parametrize("splits", [1, 3])
@pytest.mark.parametrize(
    ("record", "heads", "top_k"), [(512, 21, 300), (576, 70, 45), (FP8, 5, 130), (FP4, 1, 1)]
)
def test_ragged_sizes(run, record, heads, top_k, splits):
    q = queries(2, heads, 576 if record == 576 else 512)
    check(run, q, keys_of(record, 2, top_k), splits=splits)


def test_more_tasks_than_cores(run):
    keys = keys_of(512, 40, 20)
    keys.lengths = np.arange(40, dtype=np.int32) % 7 * 3
    check(run, queries(40, 17), keys, splits=2)


@pytest.mark.parametrize("splits", [1, 4])
@pytest.mark.parametrize(("record", "extra_record"), [(512, None), (FP8, FP4), (FP8, FP8)])
def test_masked_keys_let_no_nan_in(run, record, extra_record, splits):
    main = keys_of(record, 5, 150, pages=40)
    main.indices[main.indices == 0] = 1
    main.indices[0, ::3] = np.resize([-1, 40 * 37, 2**31 - 1, -(2**31)], 50)
    main.indices[1, :140] = -1  # Whole tiles come before the first key.
    main.indices[2] = -1
    main.lengths = np.array([1 << 30, 150, 20, 0, -3], np.int32)
    main.spoil_unused_slots()
    extra = extra_record and keys_of(extra_record, 5, 40, seed=2)
    if extra:
        extra.indices[:, 1::2] = -1
        extra.lengths = np.array([33, 0, 0, 17, 0], np.int32)
        extra.spoil_unused_slots()
    check(run, queries(5, 21 if record == 512 else 16), main, extra, splits=splits)


@pytest.mark.parametrize("splits", [1, 2])
def test_sinks_and_scores_far_from_zero(run, splits):
    keys = keys_of(512, 3, 260)
    keys.records[:, 0] = np.linspace(-40, 40, len(keys.records))
    keys.indices.sort()  # So each tile raises the maxima of some heads.
    keys.indices[2] = -1
    q = queries(3, 24)
    q[:, :, 0] = np.linspace(-100, 100, 24)
    sinks = np.resize(np.array([-np.inf, np.inf, 0, 170, -200], np.float32), 24)
    check(run, q, keys, sinks=sinks, splits=splits)


def test_a_nan_in_a_named_key_reaches_its_token_only(run):
    keys = keys_of(FP8, 2, 8)
    keys.indices[:] = np.arange(16).reshape(2, 8)
    keys.records[3, 512] = 0xFF
    for result in attend(run, queries(2, 4), keys):
        assert np.isnan(result[0]).all() and np.isfinite(result[1]).all()


@pytest.mark.parametrize("splits", [1, 3])
def test_the_greatest_score_may_be_nan_or_infinite(run, splits):
    keys = keys_of(512, 3, 300, pages=30)
    keys.indices[:] = np.arange(900).reshape(3, 300)
    keys.records[[5, 305], 0] = np.inf
    keys.records[170, 1] = np.nan
    q = queries(3, 21)
    q[:, :, 0] = 1
    q[2, 9, 3] = np.nan
    _, _, max_logits = attend(run, q, keys, splits=splits)
    assert np.isnan(max_logits[0]).all() and (max_logits[1] == np.inf).all()
    assert np.flatnonzero(np.isnan(max_logits[2])).tolist() == [9]


def test_no_tokens_no_indices_and_no_pages(run):
    check(run, queries(0, 4), keys_of(FP8, 0, 8))
    check(run, queries(2, 4), keys_of(FP8, 2, 0))
    keys = keys_of(FP8, 2, 8)
    check(run, queries(2, 4), Keys(keys.cache[:0], keys.indices))


def test_it_reads_what_topk_and_kv_quant_write(run):
    latents, keys = normal((64, 512), "bf16"), keys_of(FP8, 2, 24, pages=2, page_size=32)
    run("kv_quant", latents, np.arange(64, dtype=np.int32), keys.cache)
    contexts = np.array([64, 9], np.int32)
    run("topk", normal((2, 64)), unwritten((2, 24), "f32"), keys.indices, contexts, sorted=False)
    assert [len(keys.slots_of(token)) for token in range(2)] == [24, 9]
    check(run, queries(2, 4), keys)


def test_an_extra_cache_beside_bf16_is_refused(run):
    with pytest.raises(stoker.InputError, match="needs a quantized main cache"):
        attend(run, queries(1, 4), keys_of(512, 1, 8), keys_of(FP4, 1, 8))


@pytest.mark.parametrize(("record", "extra_record", "splits"), [(576, None, 1), (FP8, FP4, 2)])
def test_the_pipeline(cuda, record, extra_record, splits):
    main = keys_of(record, 4, 210, pages=40)
    main.indices[main.indices == 0] = 1
    main.indices[0, ::3] = np.resize([-1, 40 * 37, 2**31 - 1, -(2**31)], 70)
    main.indices[2, :140] = -1
    main.lengths = np.array([1 << 30, 0, 150, 20], np.int32)
    main.spoil_unused_slots()
    extra = extra_record and keys_of(extra_record, 4, 40, seed=2)
    if extra:
        extra.lengths = np.array([33, 0, 0, 17], np.int32)
        extra.spoil_unused_slots()
    q, values = queries(4, 70, 576 if record == 576 else 512), {"device.sm_count": 3}
    check(cuda, q, main, extra, sinks=normal(70), splits=splits, tma=True, **values)
