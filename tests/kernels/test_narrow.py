"""The conversions in narrow.cuh and ascend/narrow.hpp, against ml_dtypes."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from support import assert_same_bits, unwritten

CONVERT = str(Path(__file__).parent / "sources/convert")
FORMATS = {
    "E4M3": ml_dtypes.float8_e4m3fn,
    "E5M2": ml_dtypes.float8_e5m2,
    "E2M1": ml_dtypes.float4_e2m1fn,
}


def hard_values(dtype):
    """Every number of the format, every tie, and the floats on both sides of each."""
    codes = np.arange(2 ** (ml_dtypes.finfo(dtype).bits - 1), dtype=np.uint8)
    numbers = codes.view(dtype).astype(np.float32)
    numbers = numbers[np.isfinite(numbers)]
    far = np.float32(
        [1e-38, 1e-12, numbers[-1] * 1.1, numbers[-1] * 2, 1e6, 2.0**127, 3e38, np.inf]
    )
    marks = np.concatenate([numbers, (numbers[1:] + numbers[:-1]) / 2, far])
    near = np.concatenate([np.nextafter(marks, 0), marks, np.nextafter(marks, np.inf), [np.nan]])
    return np.resize(np.concatenate([near, -near]).astype(np.float32), 4096)


def unpack(codes):
    return np.stack([codes & 15, codes >> 4], -1).reshape(-1)


def assert_same_numbers(actual, expected):
    numbers = ~np.isnan(expected)
    assert np.isnan(actual[~numbers]).all()
    assert_same_bits(actual[numbers], expected[numbers])


@pytest.mark.parametrize("name", FORMATS)
def test_conversions_equal_those_of_ml_dtypes(run, name):
    dtype = FORMATS[name]
    packed = name == "E2M1"
    x, given = hard_values(dtype), np.arange(256, dtype=np.uint8)
    codes, exponents = unwritten(2048 if packed else 4096, np.uint8), unwritten(4096, np.uint8)
    values, powers = unwritten(512 if packed else 256, "f32"), unwritten(256, "f32")
    run(CONVERT, x, given, codes, exponents, values, powers, format=name)

    largest = float(ml_dtypes.finfo(dtype).max)
    expected = np.clip(x, -largest, largest).astype(dtype)
    if packed:
        codes = unpack(codes)
        assert (codes[np.isnan(x)] & 7 == 7).all()
        assert_same_bits(codes.view(dtype)[~np.isnan(x)], expected[~np.isnan(x)])
    else:
        assert_same_numbers(codes.view(dtype), expected)
    assert_same_numbers(values, (unpack(given) if packed else given).view(dtype).astype(np.float32))

    assert_same_numbers(powers, given.view(ml_dtypes.float8_e8m0fnu).astype(np.float32))
    normal = np.isfinite(x) & (np.abs(x) >= 2.0**-126)
    ceilings = np.ceil(np.log2(np.abs(x[normal]).astype(np.float64))) + 127
    np.testing.assert_array_equal(exponents[normal], ceilings)
    assert (exponents[~np.isfinite(x)] == 255).all()
