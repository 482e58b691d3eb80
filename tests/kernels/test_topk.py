import numpy as np
import pytest
from support import DTYPES, normal, unwritten

import stoker


def best_columns(row, k, by_value):
    """NaNs first, then descending, with ties in the order of their columns."""
    row = row.astype(np.float64)
    nan = np.isnan(row)
    columns = np.lexsort((-np.where(nan, 0, row), ~nan))[:k]
    return columns if by_value else np.sort(columns)


def check(run, x, k, lengths=None, index_dtype=np.int32, **values):
    found, indices = unwritten((len(x), k), x.dtype), np.full((len(x), k), -7, index_dtype)
    offsets = values.get("offsets", [0] * len(x))
    optional = [] if lengths is None else [np.array(lengths, np.int32)]
    run("topk", x, found, indices, *optional, **values)
    for i, row in enumerate(x):
        row = row if lengths is None else row[: max(lengths[i], 0)]
        columns = best_columns(row, k, values.get("sorted", True))
        missing = k - len(columns)
        np.testing.assert_array_equal(indices[i], [*(columns + offsets[i]), *[-1] * missing])
        expected = np.array([*row[columns].astype(np.float64), *[-np.inf] * missing])
        actual = found[i].astype(np.float64)
        np.testing.assert_array_equal(actual, expected)
        np.testing.assert_array_equal(
            np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0])
        )


@pytest.mark.parametrize("by_value", [True, False])
@pytest.mark.parametrize(
    ("dtype", "rows", "cols", "k"),
    [
        ("f32", 1, 49152, 1),
        ("f32", 2, 129280, 50),
        ("bf16", 2, 131072, 2048),
        ("f32", 1, 163841, 4096),
        ("bf16", 3, 4099, 4095),
        ("f16", 5, 1001, 33),
        ("f32", 80, 37, 37),
        ("bf16", 9, 1, 1),
    ],
)
def test_random_rows(run, dtype, rows, cols, k, by_value):
    check(run, normal((rows, cols), dtype), k, sorted=by_value)


@pytest.mark.parametrize("k", [7, 3000])
def test_rows_in_order_and_rows_of_ties(run, k):
    rising = np.arange(20001, dtype=np.float32)
    neighbours = (rising.astype(np.int32) * 7919 % 5003 + 0x3F800000).view(np.float32)
    rows = [rising, -rising, rising // 5000, rising % 3, neighbours, np.full_like(rising, -np.inf)]
    check(run, np.stack(rows), k)


@pytest.mark.parametrize("by_value", [True, False])
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_nans_infinities_and_zeros(run, dtype, by_value):
    tiny = np.array(1, f"u{np.dtype(DTYPES[dtype]).itemsize}").view(DTYPES[dtype]).item()
    kinds = [np.nan, -np.nan, np.inf, tiny, 0.0, -0.0, -tiny, -np.inf]
    rng = np.random.default_rng(1)
    # Each row is mostly one kind, and has a few of each better one.
    x = np.empty((len(kinds), 6007), DTYPES[dtype])
    for i, kind in enumerate(kinds):
        x[i] = kind
        x[i, rng.choice(x.shape[1], 90, replace=False)] = rng.choice(kinds, 90)
    check(run, x, 300, sorted=by_value)


@pytest.mark.parametrize("by_value", [True, False])
def test_a_row_ends_at_its_length(run, by_value):
    lengths = [5003, 0, 1, 511, 512, 513, 2049, -4, 1 << 30]
    x = normal((len(lengths), 5003), "bf16")
    for row, length in zip(x, lengths, strict=True):
        row[max(length, 0) :] = np.nan
    check(run, x, 512, lengths, sorted=by_value)
    check(run, normal((2, 5)), 8, [5, 3], sorted=by_value)


@pytest.mark.parametrize(("index_dtype", "offset"), [(np.int32, -9), (np.int64, 1 << 40)])
@pytest.mark.parametrize("splits", [1, 3])
def test_each_row_has_an_offset_for_its_indices(run, index_dtype, offset, splits):
    x, offsets = normal((4, 2500), "bf16"), np.array([0, offset, 5, 7], index_dtype)
    for k, by_value in [(1, True), (50, False)]:
        values = {"offsets": offsets, "sorted": by_value, "splits": splits}
        check(run, x, k, [2500, 2500, 20, 0], index_dtype, **values)
    check(run, x, 9, index_dtype=index_dtype, splits=splits)


@pytest.mark.parametrize(("splits", "k", "capacity"), [(2, 7, 2048), (16, 300, 600), (64, 40, 80)])
def test_blocks_that_share_a_row_find_the_same(cuda, splits, k, capacity):
    rising = np.arange(20001, dtype=np.float32)
    special = np.where(rising % 997 == 0, np.nan, -np.inf)
    x = np.stack([normal(20001), rising, rising % 3, special, rising]).astype(DTYPES["bf16"])
    check(cuda, x, k, [20001] * 4 + [37], splits=splits, capacity=capacity, threads=64)


def test_no_rows_and_no_columns(run):
    check(run, normal((0, 64)), 4)
    check(run, normal((2, 0)), 4, [0, 9])


@pytest.mark.parametrize(("threads", "capacity"), [(32, 200), (96, 1000), (1024, 12288)])
def test_tuning_changes_no_result(run, threads, capacity):
    check(run, normal((2, 30011), "bf16"), 100, threads=threads, capacity=capacity)


@pytest.mark.parametrize(
    ("cols", "k", "message"), [(8, 9, "length of a row"), (5000, 4097, "4096")]
)
def test_too_large_a_k_is_refused(run, cols, k, message):
    with pytest.raises(stoker.InputError, match=message):
        check(run, normal((1, cols)), k)
