import ml_dtypes
import numpy as np
import pytest
from support import DTYPES, assert_same_bits, misaligned, normal, unwritten

import stoker

FORMATS = DTYPES | {"f4e2m1": ml_dtypes.float4_e2m1fn}


def expected(x, out_dtype, scale_dtype, block_rows=1, block_cols=128, power_of_two=False):
    """Block by block, in f32."""
    x = x.astype(np.float32)
    height, width = block_rows, block_cols or x.shape[1]
    largest = np.float32(ml_dtypes.finfo(FORMATS[out_dtype]).max)
    scales = np.empty((-(-x.shape[0] // height), -(-x.shape[1] // width)), np.float32)
    for i, j in np.ndindex(scales.shape):
        block = x[i * height : (i + 1) * height, j * width : (j + 1) * width]
        scales[i, j] = max(np.abs(block).max(), np.float32(1e-4)) / largest
        if power_of_two or scale_dtype == "f8e8m0":
            scales[i, j] = 2 ** np.ceil(np.log2(np.float64(scales[i, j])))
        block *= np.float32(1) / scales[i, j]
    y = x.astype(FORMATS[out_dtype])
    if out_dtype == "f4e2m1":
        y = y.view(np.uint8)[:, 0::2] | y.view(np.uint8)[:, 1::2] << 4
    return y, scales.astype(DTYPES[scale_dtype])


def varied(rows, cols, dtype):
    """Each run of 16 has a size of its own, and some are zero or tiny."""
    rng = np.random.default_rng(cols)
    sizes = rng.choice([0, 1e-7, 1e-3, 0.1, 1, 5, 30, 700], (rows, cols // 16 + 1))
    sizes[:1, :17] = 0
    return (normal((rows, cols)) * sizes.repeat(16, 1)[:, :cols]).astype(DTYPES[dtype])


def check(run, x, out_dtype, scale_dtype, **values):
    wanted_y, wanted_scales = expected(x, out_dtype, scale_dtype, **values)
    rows, blocks = len(wanted_y), len(wanted_scales)
    y = unwritten((rows + 1, wanted_y.shape[1]), wanted_y.dtype)
    scales = unwritten((blocks + 1, wanted_scales.shape[1]), scale_dtype)
    run("quantize", x, y[:rows], scales[:blocks], **values)
    assert_same_bits(scales[:blocks], wanted_scales)
    assert_same_bits(y[:rows], wanted_y)
    assert (y[rows].view(np.uint8) == 255).all()
    assert (scales[blocks].view(np.uint8) == 255).all()


@pytest.mark.parametrize(
    ("dtype", "out_dtype", "scale_dtype", "values"),
    [
        ("bf16", "f8e4m3", "f32", {}),
        ("f32", "f8e5m2", "f32", {"block_cols": 256, "power_of_two": True}),
        ("bf16", "f4e2m1", "f8e8m0", {"block_cols": 32}),
        ("f16", "f4e2m1", "f32", {"block_cols": 16}),
        ("f16", "f8e4m3", "f32", {"block_cols": 0}),
    ],
)
def test_each_token_has_its_own_scales(run, dtype, out_dtype, scale_dtype, values):
    odd = out_dtype != "f4e2m1"
    for rows, cols in [(5, 7168), (7, 576), (4, 1002 + odd), (2, 18434), (3, 2 - odd), (0, 128)]:
        check(run, varied(rows, cols, dtype), out_dtype, scale_dtype, **values)
    check(run, misaligned(varied(3, 512, dtype)), out_dtype, scale_dtype, **values)


@pytest.mark.parametrize(
    ("dtype", "out_dtype", "scale_dtype", "side"),
    [("bf16", "f8e4m3", "f32", 128), ("f32", "f4e2m1", "f8e8m0", 32)],
)
def test_square_blocks_share_a_scale(run, dtype, out_dtype, scale_dtype, side):
    for rows, cols in [(256, 256), (130, 330), (1, 2), (0, 128)]:
        x = varied(rows, cols, dtype)
        check(run, x, out_dtype, scale_dtype, block_rows=side, block_cols=side)


@pytest.mark.parametrize(
    ("scale_dtype", "out_dtype", "cols", "values"),
    [
        ("f32", "f8e4m3", 512, {}),
        ("f8e8m0", "u8", 128, {"block_cols": 32}),
        ("f32", "f8e4m3", 512, {"block_rows": 128}),
    ],
)
def test_a_nan_or_infinity_shows_in_its_scale_alone(run, scale_dtype, out_dtype, cols, values):
    x = normal((1, cols), "bf16")
    x[0, 7], x[0, cols // 2] = -np.nan, -np.inf
    y = unwritten((1, cols // 2), np.uint8) if out_dtype == "u8" else unwritten(x.shape, out_dtype)
    scales = np.ones((1, 4), DTYPES[scale_dtype])
    run("quantize", x, y, scales, **values)
    assert np.isfinite(scales.astype(np.float32)).tolist() == [[False, True, False, True]]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"block_cols": 96}, "power of two from 16"),
        ({"scale_dtype": "f8e8m0", "power_of_two": False}, "always powers of two"),
        ({"out_dtype": "f4e2m1", "cols": 7}, "cols must be even"),
    ],
)
def test_a_layout_that_cannot_be_is_refused(run, values, message):
    with pytest.raises(stoker.InputError, match=message):
        run.runtime.layout("quantize", **values)


@pytest.mark.parametrize(
    ("dtype", "scale_dtype", "out_dtype"), [("f8e4m3", "f32", "bf16"), ("f4e2m1", "f8e8m0", "f32")]
)
def test_dequantize_multiplies_each_block_by_its_scale(run, dtype, scale_dtype, out_dtype):
    for rows, cols, block_rows, block_cols in [
        (5, 7168, 1, 128),
        (131, 262, 128, 128),
        (2, 4114, 1, 16),
        (3, 9000, 2, 0),
        (2, 6000, 1, 2048),
        (0, 64, 1, 32),
    ]:
        blocks = {"block_rows": block_rows, "block_cols": block_cols}
        x, scales = expected(varied(rows, cols, "f32"), dtype, scale_dtype, **blocks)
        codes = np.stack([x & 15, x >> 4], -1).reshape(rows, cols) if dtype == "f4e2m1" else x
        factors = scales.astype("f4").repeat(block_rows, 0).repeat(block_cols or cols, 1)
        wanted = codes.view(FORMATS[dtype]).astype("f4") * factors[:rows, :cols]
        for given in (x, misaligned(x)):
            y = unwritten((rows, cols + 8), out_dtype)
            run("dequantize", given, scales, y[:, :cols], **blocks)
            assert_same_bits(y[:, :cols], wanted.astype(y.dtype))
            assert np.isnan(y[:, cols:]).all()


def check_fused(run, name, inputs, shape, scale_dtype, **named):
    """The bytes are those that quantizing the unfused result gives."""
    plain = unwritten(shape, inputs[0].dtype)
    run(name, *inputs, y=plain, **{key: tensor.copy() for key, tensor in named.items()})
    wanted_y, wanted_scales = expected(plain, "f8e4m3", scale_dtype)
    y, scales = unwritten(shape, "f8e4m3"), unwritten(wanted_scales.shape, scale_dtype)
    run(name, *inputs, y=y, scales=scales, **named)
    assert_same_bits(scales, wanted_scales)
    assert_same_bits(y, wanted_y)


def test_swiglu_casts_to_fp8(run):
    for rows, cols in [(37, 384), (2, 4224), (0, 128)]:
        for x in (varied(rows, 2 * cols, "bf16"), misaligned(normal((rows, 2 * cols), "bf16"))):
            check_fused(run, "swiglu", [x], (rows, cols), "f32")
    with pytest.raises(stoker.InputError, match="multiple of 128"):
        run("swiglu", normal((1, 16)), y=unwritten((1, 8), "f8e4m3"), scales=normal((1, 0)))


def test_rmsnorm_casts_to_fp8(run):
    x, w = varied(7, 7168, "bf16"), normal(7168, "bf16")
    check_fused(run, "rmsnorm", [x, w], x.shape, "f8e8m0", residual=varied(7, 7168, "bf16"))
    # A row that is misaligned, that fits in no buffer, and that ends within a warp. Its squares
    # have the same sum in any order.
    x, w = misaligned(np.round(4 * normal((2, 7808)))), normal(7808)
    check_fused(run, "rmsnorm", [x, w], x.shape, "f32")
    y, scales = x.view(DTYPES["f8e4m3"])[:, :7808], unwritten((2, 61), "f32")
    with pytest.raises(stoker.InputError, match="overlaps"):
        run("rmsnorm", x, w, y, scales=scales)
