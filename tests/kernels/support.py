"""What the tests of the built-in kernels share."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

import stoker

TARGETS = ["host", "host-dav-3510", "host-dav-2201"]
CUDA_TARGETS = ["sm_80", "sm_90a", "sm_100f"]
NAMES = stoker.Runtime(settings={"TEMPLATE_PATH": ""}).template_names()
DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e8m0": ml_dtypes.float8_e8m0fnu,
}


@dataclass
class Runner:
    runtime: stoker.Runtime
    target: str

    def __call__(self, name, /, *arguments, **values):
        self.runtime.template(name)(*arguments, **values)

    @property
    def is_ascend(self):
        return self.target != "host"


def normal(shape, dtype="f32", seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(DTYPES[dtype])


def unwritten(shape, dtype):
    """An output of all bits set, which is a NaN or -1, so that a skipped element shows."""
    array = np.empty(shape, DTYPES.get(dtype, dtype))
    array.reshape(-1).view(np.uint8).fill(0xFF)
    return array


def assert_close(actual, exact, *, magnitude=None, f32_steps=8):
    """`actual` is `exact` rounded to its dtype, after f32 arithmetic on terms of `magnitude`.

    For a sum, `magnitude` is the sum of the terms' sizes. By default it is the result's own.
    """
    assert actual.shape == exact.shape
    info = ml_dtypes.finfo(actual.dtype)
    rounding = float(info.eps) / 2 * np.abs(exact) + float(info.smallest_subnormal)
    arithmetic = f32_steps * 2.0**-23 * (np.abs(exact) if magnitude is None else magnitude)
    error = np.abs(actual.astype(np.float64) - exact)
    wrong = ~(error <= rounding + arithmetic)
    assert not wrong.any(), (
        f"{wrong.sum()} of {wrong.size} differ, first at {np.argwhere(wrong)[0]}: "
        f"{actual[wrong][0]} for {exact[wrong][0]}"
    )


def misaligned(array):
    """A copy that starts one element past a multiple of 16 bytes."""
    copy = np.empty(array.size + 1, array.dtype)[1:].reshape(array.shape)
    copy[...] = array
    return copy


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    bits = f"u{actual.itemsize}"
    np.testing.assert_array_equal(actual.view(bits), expected.view(bits))


@dataclass
class Attention:
    y: np.ndarray
    lse: np.ndarray
    magnitude: np.ndarray  # The weighted sum of the values' sizes.
    largest_score: float

    def check(self, y, lse=None, *, rounds_weights=True):
        # A score's error becomes a relative one in its weight. Tensor cores also round each weight.
        steps = 8 * max(self.largest_score, 1)
        rounding = float(ml_dtypes.finfo(y.dtype).eps) * 2**22 * rounds_weights
        assert_close(y, self.y, magnitude=self.magnitude, f32_steps=steps + rounding)
        if lse is not None:
            np.testing.assert_allclose(lse, self.lse, rtol=0, atol=steps * 2.0**-22)


def attention_of(q, k, v, seen, scale=0):
    """With grouped queries, in f64. `seen` is [tokens, keys], and a token with none gets zeros."""
    k, v = (np.repeat(x.astype("f8"), q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = np.einsum("thd,khd->thk", q.astype("f8"), k) * (scale or q.shape[2] ** -0.5)
    weights = np.exp(scores) * seen[:, None]
    totals = weights.sum(2)
    weights /= np.where(totals == 0, 1, totals)[..., None]
    y, magnitude = (np.einsum("thk,khd->thd", weights, x) for x in (v, np.abs(v)))
    with np.errstate(divide="ignore"):
        return Attention(y, np.log(totals), magnitude, np.abs(scores).max(initial=0))
