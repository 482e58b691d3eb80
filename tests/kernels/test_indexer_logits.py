import numpy as np
import pytest
from support import DTYPES, assert_close, normal, unwritten

import stoker


def check(run, dtype, heads, head_dim, keys, ranges, width=None, scale_dtype="f32", **values):
    starts, ends = np.array(ranges, np.int32).reshape(-1, 2).T.copy()
    q = normal((len(starts), heads, head_dim), dtype, 1)
    k = normal((keys, head_dim), dtype, 2)
    weights = normal((len(starts), heads), seed=3)
    scales = np.exp2(normal((keys, 1), seed=4)).astype(DTYPES[scale_dtype])
    given = [scales] if dtype == "f8e4m3" else []
    inside = (np.arange(keys) >= np.c_[starts]) & (np.arange(keys) < np.c_[ends])
    k[~inside.any(0)] = np.nan  # As a cache's unused places may be.
    logits = unwritten((len(starts), keys if width is None else width), "f32")
    relative = width is not None
    run("indexer_logits", q, k, *given, weights, starts, ends, logits, relative=relative, **values)
    for token, row in enumerate(logits):
        seen = np.flatnonzero(inside[token])[: len(row)]
        columns = np.arange(len(seen)) if relative else seen
        right = k[seen].astype("f8") * (scales[seen].astype("f8") if given else 1)
        check_row(row, columns, q[token], weights[token], right)


def check_row(row, columns, q, weights, keys):
    exact = weights @ np.maximum(q.astype("f8") @ keys.T, 0)
    magnitude = np.abs(weights) @ np.abs(q.astype("f8")) @ np.abs(keys).T
    assert_close(row[columns], exact, magnitude=magnitude)
    assert (np.delete(row, columns) == -np.inf).all()


def check_pages(run, page_size, **values):
    """Each page has its keys and then their scales, as in DeepGEMM's cache."""
    pages, count = 9, 768 // page_size
    cache = np.full((pages, page_size * 132), 0xFF, np.uint8)
    k = cache[:, : page_size * 128].view(DTYPES["f8e4m3"]).reshape(pages, page_size, 128)
    scales = cache[:, page_size * 128 :].view("f4").reshape(pages, page_size, 1)
    k[1:], scales[1:] = normal(k[1:].shape, "f8e4m3", 2), np.exp2(normal(scales[1:].shape))
    starts, ends = np.array(RANGES, np.int32).T.copy()
    table = np.random.default_rng(0).integers(1, pages, (len(starts), count), np.int32)
    table[0, 1], table[-1, -1], table[1, 1:] = -1, pages, 0
    q, weights = normal((len(starts), 64, 128), "f8e4m3", 1), normal((len(starts), 64), seed=3)
    logits = unwritten((len(starts), 750), "f32")
    run("indexer_logits", q, k, scales, weights, starts, ends, logits, block_table=table, **values)
    for token, row in enumerate(logits):
        places = np.arange(max(starts[token], 0), min(ends[token], len(row)))
        page = table[token, places // page_size]
        places, page = places[(page >= 0) & (page < pages)], page[(page >= 0) & (page < pages)]
        keys = k[page, places % page_size].astype("f8") * scales[page, places % page_size]
        check_row(row, places, q[token], weights[token], keys)


RANGES = [(0, 700), (0, 1), (3, 131), (500, 500), (650, 20), (-9, 64), (601, 2**31 - 1)]


@pytest.mark.parametrize(
    ("dtype", "heads", "head_dim", "tile_tokens"),
    [("f8e4m3", 64, 128, 2), ("bf16", 24, 128, 4), ("f32", 3, 50, 1)],
)
def test_each_query_scores_its_own_range(run, dtype, heads, head_dim, tile_tokens):
    check(run, dtype, heads, head_dim, 700, RANGES, tile_tokens=tile_tokens)
    check(run, dtype, heads, head_dim, 700, [(10, 30), (600, 690)], tile_tokens=tile_tokens)


@pytest.mark.parametrize(
    ("dtype", "heads", "head_dim", "tile_tokens"), [("bf16", 24, 128, 4), ("f32", 3, 50, 1)]
)
def test_nans_and_infinities_reach_their_logits(run, dtype, heads, head_dim, tile_tokens):
    q, k = np.ones((2, heads, head_dim), DTYPES[dtype]), np.ones((4, head_dim), DTYPES[dtype])
    q[1, -1, 7] = np.nan
    k[1:, 5] = [np.nan, np.inf, -np.inf]
    weights, logits = np.ones((2, heads), np.float32), np.full((2, 4), 7, np.float32)
    starts, ends = np.array([[0, 0], [4, 4]], np.int32)
    run("indexer_logits", q, k, weights, starts, ends, logits, tile_tokens=tile_tokens)
    np.testing.assert_array_equal(logits, [[heads * head_dim, np.nan, np.inf, 0], [np.nan] * 4])


def test_relative_columns_serve_a_batch_of_sequences(run):
    ranges = [(0, 300), (300, 301), (1000, 1900), (2000, 2600), (2590, 2700)]
    check(run, "f8e4m3", 32, 64, 2600, ranges, width=600, scale_dtype="f8e8m0")


def test_deepseek_v3_decodes_over_a_long_context(run):
    check(run, "f8e4m3", 64, 128, 9000, [(0, 8999), (4500, 4600)])


def test_a_causal_prompt_of_more_tokens_than_cores(run):
    check(run, "f16", 16, 32, 330, [(0, token + 31) for token in range(300)])


@pytest.mark.parametrize(("keys", "ranges"), [(0, [(0, 5)]), (5, [])])
def test_nothing_to_score(run, keys, ranges):
    check(run, "f8e4m3", 64, 128, keys, ranges)


def test_warpgroups(cuda):
    check(cuda, "bf16", 64, 128, 700, RANGES, tile_tokens=2, wgmma=True)


@pytest.mark.parametrize("page_size", [64, 192])
def test_paged_keys(run, page_size):
    check_pages(run, page_size)


PIPELINE = {"tma": True, "device.sm_count": 3}


@pytest.mark.parametrize(
    ("dtype", "heads", "head_dim", "tile_tokens", "width"),
    [("f8e4m3", 64, 128, 2, None), ("bf16", 24, 72, 4, 600)],
)
def test_the_pipeline(cuda, dtype, heads, head_dim, tile_tokens, width):
    values = PIPELINE | {"tile_tokens": tile_tokens, "stages": 2}
    for keys, ranges in [(700, RANGES * 3), (1700, [(10, 30), (600, 1690)]), (0, [(0, 5)])]:
        check(cuda, dtype, heads, head_dim, keys, ranges, width, **values)


@pytest.mark.parametrize("page_size", [64, 192])
def test_the_pipeline_with_paged_keys(cuda, page_size):
    check_pages(cuda, page_size, **PIPELINE)


@pytest.mark.parametrize(
    ("values", "message"),
    [({"keys": 48, "paged": True}, "multiple of 64"), ({"keys": 64}, "unless a block_table")],
)
def test_pages_that_cannot_work_are_refused(run, values, message):
    with pytest.raises(stoker.InputError, match=message):
        run.runtime.layout("indexer_logits", pages=2, table_width=2, **values)


def test_logits_need_a_column_for_each_key(run):
    q, k, bounds = normal((1, 2, 8)), normal((5, 8)), np.zeros(1, np.int32)
    with pytest.raises(stoker.InputError, match="a column for each key"):
        run("indexer_logits", q, k, normal((1, 2)), bounds, bounds, unwritten((1, 4), "f32"))
