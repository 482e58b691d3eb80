import numpy as np
import pytest
from kv_records import CODE_BYTES, E4M3, FP4, FP8, GROUP, dequantize, quantize
from support import DTYPES, normal

import stoker

RECORDS = pytest.mark.parametrize("record", [FP8, FP4])


def records_of(run, latents, record):
    cache = np.zeros((len(latents), 1, record), np.uint8)
    run("kv_quant", latents, np.arange(len(latents), dtype=np.int32), cache)
    return cache[:, 0]


@pytest.mark.parametrize(("dtype", "record"), [("bf16", FP8), ("bf16", FP4), ("f16", FP8)])
def test_records_go_to_their_slots_and_nothing_else_changes(run, dtype, record):
    latents = normal((77, 512), dtype)
    rng = np.random.default_rng(2)
    slots = rng.permutation(3 * 37)[:77].astype(np.int32)
    slots[[0, 8, 9, 76]] = [-1, 3 * 37, -(2**31), 2**31 - 1]
    cache = rng.integers(0, 256, (3, 37, record), np.uint8)
    expected = cache.reshape(-1, record).copy()
    stored = (slots >= 0) & (slots < len(expected))
    expected[slots[stored]] = quantize(latents[stored], record)
    run("kv_quant", latents, slots, cache)
    np.testing.assert_array_equal(cache.reshape(-1, record), expected)


@RECORDS
def test_every_size_of_scale(run, record):
    powers = np.exp2(np.arange(-140, 125, 0.5)).repeat(32)[: 32 * 512].reshape(32, 512)
    latents = (normal((32, 512)) * powers).astype(np.float32)
    latents[0, :64] = np.repeat([0.0, -0.0], 32)
    latents[-1, -1] = np.finfo(np.float32).max
    np.testing.assert_array_equal(records_of(run, latents, record), quantize(latents, record))


def around(points):
    points = np.asarray(points, np.float32)
    return np.stack([np.nextafter(points, -np.inf), points, np.nextafter(points, np.inf)], axis=-1)


def as_latents(groups):
    return np.resize(groups, (-(-groups.size // 512), 512)).astype(np.float32)


E4M3_STEPS = np.arange(0x7F, dtype=np.uint8).view(E4M3).astype(np.float32)
E4M3_TIES = (E4M3_STEPS[1:] + E4M3_STEPS[:-1]) / 2


def test_fp8_ties_and_the_edge_between_two_scales(run):
    ties = np.resize(around([*E4M3_TIES, *-E4M3_TIES]), (27, 31))
    groups = np.concatenate([np.insert(ties, 5, edge, axis=1) for edge in around(448)])
    latents = as_latents(groups / 8)
    np.testing.assert_array_equal(records_of(run, latents, FP8), quantize(latents, FP8))


def test_fp4_ties_under_every_scale(run):
    ties = np.array([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5], np.float32)
    values = around(np.outer(E4M3_STEPS[1:], [*ties, *-ties, 0, 6])).transpose(2, 0, 1)
    tied_scales = np.pad(around(E4M3_TIES * 6).reshape(-1, 1), ((0, 0), (0, 15)))
    latents = as_latents(np.concatenate([values.reshape(-1, 16), tied_scales]))
    np.testing.assert_array_equal(records_of(run, latents, FP4), quantize(latents, FP4))


@RECORDS
def test_a_nan_or_infinity_makes_its_own_group_nan(run, record):
    latents = normal((4, 512), "bf16")
    expected = dequantize(quantize(latents, record))
    for token, (column, value) in enumerate(
        [(0, np.nan), (57, -np.nan), (300, np.inf), (511, -np.inf)]
    ):
        latents[token, column] = value
        expected.reshape(4, -1, GROUP[record])[token, column // GROUP[record]] = np.nan
    records = records_of(run, latents, record)
    np.testing.assert_array_equal(dequantize(records), expected)
    assert (records[:, CODE_BYTES[record] :] == {FP8: 0xFF, FP4: 0x7F}[record]).sum() == 4


def test_no_tokens_and_no_pages(run):
    cache = np.ones((1, 4, FP8), np.uint8)
    run("kv_quant", np.empty((0, 512), DTYPES["bf16"]), np.empty(0, np.int32), cache)
    run("kv_quant", normal((1, 512), "bf16"), np.zeros(1, np.int32), cache[:0])
    assert (cache == 1).all()


def test_another_record_is_refused(run):
    with pytest.raises(stoker.InputError, match="528"):
        records_of(run, normal((1, 512), "bf16"), 656)
