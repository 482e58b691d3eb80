"""TileKernels' Ascend kernels, unmodified, against its own PyTorch references.

There is one test for each of its 33 `*_asc.py` files, named after it. Where TileKernels has no
reference for a backward kernel, autograd derives one from the forward reference.
"""

import os
from unittest import mock

import pytest
import torch

# TileKernels takes this file for an NPU, and remembers the answer.
with mock.patch("os.path.exists", lambda p, real=os.path.exists: "davinci" in str(p) or real(p)):
    import tile_kernels

    assert tile_kernels.config.is_ascend()

from tile_kernels import engram, mhc, moe, quant, transform
from tile_kernels import torch as ref

# Few cores, so that each goes round its loop and reuses its buffers.
CUBE_CORES = 2
VECTOR_CORES = 2 * CUBE_CORES
tile_kernels.config.get_device_num_sms = lambda: CUBE_CORES

TOKENS = 37
HIDDEN = 256


class NpuName(str):
    type = "npu"


class OnNpu(torch.Tensor):
    """A CPU tensor for the functions that choose their kernel by `device.type`."""

    device = NpuName("cpu")


def f32(*shape):
    return torch.randn(shape)


def bf16(*shape):
    return torch.randn(shape).bfloat16()


def unwritten(*shape, dtype=torch.float32):
    return torch.full(shape, torch.nan, dtype=dtype)


def close(actual, expected):
    """Within the last bit of a bfloat16, or the error of a float32 sum in another order."""
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            close(*pair)
        return
    rtol, atol = (2**-7, 1e-4) if actual.dtype == torch.bfloat16 else (1e-4, 1e-4)
    expected = expected.detach().to(actual.dtype).reshape(actual.shape)
    torch.testing.assert_close(actual, expected, rtol=rtol, atol=atol)


def same(actual, expected):
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            same(*pair)
        return
    actual = actual.as_subclass(torch.Tensor)
    if actual.itemsize == 1:
        actual, expected = actual.view(torch.uint8), expected.view(torch.uint8)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def same_when_cast_back(actual, expected):
    """For FP8 results of inexact arithmetic, where a rare value may round the other way."""
    values = ref.cast_back(actual, "fp32", (1, 32))
    torch.testing.assert_close(values, expected.float(), rtol=0.07, atol=1e-3)


def gradients(function, inputs, output_gradients):
    leaves = [x.float().detach().requires_grad_() for x in inputs]
    outputs = function(*leaves)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    seeds = [g.to(o.dtype).reshape(o.shape) for g, o in zip(output_gradients, outputs, strict=True)]
    return torch.autograd.grad(outputs, leaves, seeds)


def test_engram_fused_weight():
    a, b = bf16(4, 1024), bf16(4, 1024)
    same(engram.fused_weight(a, b), a.float() * b.float())


def test_engram_gate_fwd():
    x, kv, wh, we = bf16(TOKENS, 4, 512), bf16(TOKENS, 5, 512), bf16(4, 512), bf16(4, 512)
    images = torch.rand(TOKENS) < 0.3
    fused = wh.float() * we.float()
    close(
        engram.engram_gate_fwd(x, kv, fused, 1e-6, 1e-6),
        ref.engram_gate_ref(x, kv, wh, we, 1e-6, 1e-6, True),
    )
    close(
        engram.engram_gate_fwd(x, kv, fused, 1e-6, 1e-6, False, images)[0],
        ref.engram_gate_ref(x, kv, wh, we, 1e-6, 1e-6, False, images),
    )


def test_engram_gate_bwd():
    x, kv, w, dy = bf16(TOKENS, 4, 512), bf16(TOKENS, 5, 512), f32(4, 512), bf16(TOKENS, 4, 512)
    ones = torch.ones_like(w)
    saved = ref.engram_gate_ref(x, kv, w, ones, 1e-6, 1e-6, True)[1:]
    dx, dkv, dw = engram.engram_gate_bwd(dy, x, kv, w, *(s.contiguous() for s in saved), 1e-6)
    expected = gradients(lambda *v: ref.engram_gate_ref(*v, ones, 1e-6, 1e-6), (x, kv, w), [dy])
    close((dx, dkv, dw.sum(0)), expected)


def test_engram_grad_w_reduce():
    parts, wh, we = f32(6, 4, HIDDEN), bf16(4, HIDDEN), bf16(4, HIDDEN)
    dwh, dwe = f32(4, HIDDEN), f32(4, HIDDEN)
    expected = dwh + parts.sum(0) * we, dwe + parts.sum(0) * wh
    engram.grad_w_reduce(parts, wh, we, dwh, dwe)
    close((dwh, dwe), expected)


def test_engram_hash():
    ids = torch.randint(100_000, (TOKENS, 3), dtype=torch.int32)
    sizes = torch.randint(100_000, 1_000_000, (2, 2, 8), dtype=torch.int32)
    inputs = ids, torch.randint(1 << 40, (2, 3)), sizes, ref.make_offsets(sizes)
    same(engram.engram_hash(*inputs), ref.engram_hash_ref(*inputs))


def test_engram_sinkhorn():
    grad, momentum = bf16(TOKENS, 256), f32(TOKENS, 256)
    theirs = momentum.clone()
    matrix = engram.engram_sinkhorn_momentum_update(grad, momentum, 0.9)
    close((matrix, momentum), (ref.engram_sinkhorn_momentum_update_ref(grad, theirs, 0.9), theirs))

    rows, columns = torch.rand(TOKENS) + 0.5, torch.rand(256) + 0.5
    their_rows, sums, their_sums = rows.clone(), unwritten(256), unwritten(256)
    norms, parts = engram.engram_sinkhorn_step(matrix, rows, columns, 1e-6)
    engram.engram_sinkhorn_step_reduce(parts, sums)
    their_norms = ref.engram_sinkhorn_step_ref(matrix, their_rows, columns, their_sums, 1e-6)
    close((norms, rows, sums), (their_norms, their_rows, their_sums))

    inputs = matrix, rows, columns, 1e-6, 0.5
    close(engram.engram_sinkhorn_finalize(*inputs), ref.engram_sinkhorn_finalize_ref(*inputs))


def test_expand():
    x, y = bf16(TOKENS, HIDDEN), unwritten(TOKENS, 4, HIDDEN, dtype=torch.bfloat16)
    mhc.expand_to_mhc_fwd(x, y)
    same(y, ref.expand_to_mhc_ref(x, 4))
    dy, dx = bf16(TOKENS, 4, HIDDEN), torch.empty_like(x)
    mhc.expand_to_mhc_bwd(dy, dx)
    close([dx], gradients(lambda v: ref.expand_to_mhc_ref(v, 4), [x], [dy]))


def test_head_compute_mix():
    inputs, y, dy = (f32(TOKENS, 4), f32(1), f32(4)), unwritten(TOKENS, 4), f32(TOKENS, 4)
    mhc.mhc_head_compute_mix_fwd(*inputs, y, 1e-2)
    close(y, ref.mhc_head_compute_mix_ref(*inputs, 1e-2))
    dx, dscale, dbase = unwritten(TOKENS, 4), unwritten(VECTOR_CORES, 1), unwritten(VECTOR_CORES, 4)
    mhc.mhc_head_compute_mix_bwd(dy, *inputs, dx, dscale, dbase, VECTOR_CORES)
    expected = gradients(lambda *v: ref.mhc_head_compute_mix_ref(*v, 1e-2), inputs, [dy])
    close((dx, dscale.sum(0), dbase.sum(0)), expected)


def post_inputs():
    shape = 1, TOKENS
    return bf16(*shape, HIDDEN), bf16(*shape, 4, HIDDEN), f32(*shape, 4, 1), f32(*shape, 4, 4)


def test_multilayer_recompute():
    x, residual, post, comb = post_inputs()
    mixes = [f32(1, TOKENS, 4, 1), f32(1, TOKENS, 4, 1)]
    layer_inputs, after = [torch.empty_like(x), torch.empty_like(x)], torch.empty_like(residual)
    # It asks for pinned memory, which a PyTorch without a device lacks.
    with mock.patch("torch.empty", lambda *a, pin_memory=0, real=torch.empty, **k: real(*a, **k)):
        mhc.mhc_multilayer_recompute(residual, mixes, [x], [post], [comb], layer_inputs, [after])
    close(after, ref.mhc_post_ref(x, residual, post, comb))
    close(layer_inputs, list(map(ref.mhc_pre_apply_mix_ref, (residual, after), mixes)))


def test_norm_fn():
    residual, fn, weight = bf16(1, TOKENS, 4, 128), f32(24, 512), f32(512)
    merged, dmerged = unwritten(24, 512), f32(24, 512)
    mhc.mhc_fn_normw_merge_fwd(fn, weight, merged)
    dfn, dweight = torch.zeros_like(fn), torch.zeros_like(weight)
    mhc.mhc_fn_normw_merge_bwd(fn, weight, dmerged, dfn, dweight)
    close((dfn, dweight), gradients(torch.mul, (fn, weight), [dmerged]))

    products, squares, y = unwritten(TOKENS, 1, 24), unwritten(TOKENS, 1), unwritten(TOKENS, 24)
    parts = ref.mhc_pre_norm_fn_partials_ref(residual, merged, 4)
    mhc.mhc_reduce_partials_and_rmsnorm_fwd(*parts, products, squares, y, 512, 1e-6, 4)
    close(y, ref.mhc_pre_norm_fn_ref(residual, fn, weight, 1e-6))

    dy, dproducts, dsquares = f32(TOKENS, 24), unwritten(TOKENS, 1, 24), unwritten(TOKENS, 1)
    mhc.mhc_reduce_partials_and_rmsnorm_bwd(dy, products, squares, dproducts, dsquares, 512, 1e-6)
    expected = gradients(
        lambda p, s: p * (s[..., None] / 512 + 1e-6).rsqrt(), (products, squares), [dy]
    )
    close((dproducts, dsquares), expected)


def test_post():
    inputs, dy = post_inputs(), bf16(1, TOKENS, 4, HIDDEN)
    close(mhc.mhc_post_fwd(*inputs), ref.mhc_post_ref(*inputs))
    close(mhc.mhc_post_bwd(*inputs, dy), gradients(ref.mhc_post_ref, inputs, [dy]))


def test_pre_apply_mix():
    x, mix, dy = bf16(TOKENS, 4, HIDDEN), f32(TOKENS, 4), bf16(TOKENS, HIDDEN)
    y, dx = torch.empty_like(dy), torch.zeros_like(x)
    mhc.mhc_pre_apply_mix_fwd(x, mix, y)
    close(y, ref.mhc_pre_apply_mix_ref(x, mix[..., None]))
    dmix = mhc.mhc_pre_apply_mix_bwd(dy, x, mix, dx)
    close((dx, dmix), gradients(ref.mhc_pre_apply_mix_ref, (x, mix[..., None]), [dy]))


def test_pre_big_fuse():
    residual, fn, scale, base = bf16(1, TOKENS, 4, HIDDEN), f32(24, 1024) / 32, f32(3), f32(24)
    products, squares = ref.mhc_pre_norm_fn_partials_ref(residual, fn, 1)
    outputs = unwritten(TOKENS, 4), unwritten(TOKENS, 16), bf16(TOKENS, HIDDEN)
    inputs = products.view(1, TOKENS, 24), squares.view(1, TOKENS), scale, base, residual[0]
    mhc.mhc_pre_big_fuse_fwd(*inputs, *outputs, 1e-6, 1e-6, 1e-6, 2.0, 3)
    mixes = ref.mhc_pre_norm_fn_ref(residual, fn, None, 1e-6)
    pre, post, comb = ref.mhc_pre_split_mixes_ref(mixes, scale, base, 4, 2.0, 1e-6)
    layer_input = ref.mhc_pre_apply_mix_ref(residual, pre)
    close(outputs, (post, ref.sinkhorn_normalize_ref(comb, 3), layer_input))


def test_pre_split_mixes():
    def reference(x, scale, base):
        return ref.mhc_pre_split_mixes_ref(x[None], scale, base, 4, 2.0, 1e-2)

    x, scale, base = inputs = f32(150, 24), f32(3), f32(24)
    outputs = [unwritten(150, width) for width in (4, 4, 16)]
    mhc.mhc_pre_split_mixes_fwd(*inputs, *outputs, 2.0, 1e-2)
    close(outputs, reference(*inputs))
    seeds, results = [torch.randn_like(y) for y in outputs], [torch.empty_like(v) for v in inputs]
    mhc.mhc_pre_split_mixes_bwd(*seeds, x, outputs[1], scale, base, *results, 2.0)
    close(results, gradients(reference, inputs, seeds))


def test_sinkhorn():
    x, y, dy, dx = f32(TOKENS, 4, 4), unwritten(TOKENS, 4, 4), f32(TOKENS, 4, 4), f32(TOKENS, 4, 4)
    mhc.mhc_sinkhorn_fwd(x, y, 3, 1e-6)
    close(y, ref.sinkhorn_normalize_ref(x, 3))
    mhc.mhc_sinkhorn_bwd(dy, x, dx, 3, 1e-6)
    close([dx], gradients(lambda v: ref.sinkhorn_normalize_ref(v, 3), [x], [dy]))


def test_moe_topk_gate_forward():
    inputs, bias = (f32(TOKENS, 256), 6, True, 1, 1.5, 0, "sqrtsoftplus"), f32(256)
    experts, weights = moe.moe_topk_gate_forward(*inputs, bias=bias)
    their_experts, their_weights = ref.moe_topk_gate_forward(*inputs, bias=bias)
    same(experts, their_experts)
    close(weights, their_weights)


def test_moe_topk_gate_backward():
    logits = f32(TOKENS, 256)
    chosen = ref.moe_topk_gate_forward(logits, 6, False, 0, 1.5, 0, "sqrtsoftplus")
    inputs = ref.topk.sqrt_softplus_ref(logits), *chosen, f32(TOKENS, 6), 1.5, "sqrtsoftplus"
    inputs += torch.rand(TOKENS) < 0.8, f32(1, 256)
    close(moe.moe_topk_gate_backward(*inputs), ref.moe_topk_gate_backward(*inputs))


def test_normalize_weight():
    weights = torch.rand(300, 6)
    close(moe.normalize_weight(weights), ref.normalize_weight(weights))


def test_topk_gate():
    scores = f32(TOKENS, 72).round(decimals=1)  # With ties.
    same(moe.topk_gate(scores, 6), ref.stable_topk(scores, 6))


def test_batched_transpose_weight_sf():
    scales = [2.0 ** torch.randint(-9, 9, shape) for shape in ((8, 12), (2, 36, 4))]
    on_npu = [scale.as_subclass(OnNpu) for scale in scales]
    same(
        quant.batched_transpose_weight_sf(on_npu, 32, [False, True], [None, None]),
        ref.batched_transpose_weight_sf(scales, 32, [False, True]),
    )


def test_cast():
    """It rounds at random, so each result is one of two neighbours, and the errors cancel."""
    x = torch.rand(1 << 15) + 1
    errors = (quant.cast(x, torch.bfloat16, stochastic_rounding=True).float() - x) * 2**7
    torch.testing.assert_close(errors, torch.zeros_like(x), rtol=0, atol=1)
    moments = torch.stack((errors.mean(), errors.square().mean()))
    torch.testing.assert_close(moments, torch.tensor([0, 1 / 6]), rtol=0, atol=0.01)


PACKED = {"round_sf": True, "use_packed_ue8m0": True}
FORMATS = pytest.mark.parametrize(
    ("fmt", "options"), [("e4m3", {}), ("e2m1", PACKED)], ids=["fp8", "fp4"]
)


@FORMATS
def test_cast_back(fmt, options):
    x, scales = ref.cast(bf16(TOKENS, HIDDEN), fmt, (1, 32), **options)
    result = quant.cast_back((x.as_subclass(OnNpu), scales), "bf16", (1, 32))
    same(result, ref.cast_back((x, scales), "bf16", (1, 32)))


def test_norm_forward():
    x, weight, residual = bf16(TOKENS, HIDDEN), bf16(HIDDEN), bf16(TOKENS, HIDDEN)
    expected = ref.norm_forward_ref(x, weight, 1e-6, residual)
    close(quant.norm_forward(x, weight, 1e-6, residual, with_rstd=True), expected)
    result = quant.norm_forward_and_per_token_cast(x, weight, 1e-6, "e4m3", 32, residual, **PACKED)
    same_when_cast_back(result[0], expected[0])


def test_norm_backward():
    x, weight = bf16(TOKENS, HIDDEN), bf16(HIDDEN)
    inputs = bf16(TOKENS, HIDDEN), x, weight, ref.norm_forward_ref(x, weight, 1e-6)[1]
    close(quant.norm_backward(*inputs), ref.norm_backward_ref(*inputs))


@FORMATS
def test_per_block_cast(fmt, options):
    x = bf16(128, HIDDEN)
    same(quant.per_block_cast(x, fmt, (32, 32), **options), ref.cast(x, fmt, (32, 32), **options))


def test_per_block_cast_lossless():
    x, scales = ref.cast(bf16(128, HIDDEN), "e2m1", (1, 32), **PACKED)
    on_npu = x.as_subclass(OnNpu), scales
    result = quant.per_block_cast_lossless(on_npu, "e4m3", (1, 32), (32, 32), **PACKED)
    same(ref.cast_back(result, "fp32", (32, 32)), ref.cast_back((x, scales), "fp32", (1, 32)))


def test_per_channel_cast():
    x = bf16(128, HIDDEN)
    same(quant.per_channel_cast(x, "e4m3", 32, **PACKED), ref.cast(x, "e4m3", (32, 1), **PACKED))


@FORMATS
def test_per_token_cast(fmt, options):
    x = bf16(TOKENS, HIDDEN)
    same(quant.per_token_cast(x, fmt, 32, **options), ref.cast(x, fmt, (1, 32), **options))


@pytest.mark.parametrize(
    ("fmt", "width", "option"), [("e4m3", 32, "round_sf"), ("e2m1", 16, "use_e4m3_sf")]
)
def test_per_token_cast_and_cast_back(fmt, width, option):
    x = bf16(TOKENS, HIDDEN)
    expected = ref.cast_back(ref.cast(x, fmt, (1, width), **{option: True}), "bf16", (1, width))
    quant.per_token_cast_and_cast_back(x.as_subclass(OnNpu), fmt, width, **{option: True})
    same(x, expected)


def test_swiglu_forward():
    x, options = bf16(TOKENS, 2 * HIDDEN), {"topk_weights": torch.rand(TOKENS), "clamp_value": 1.5}
    counts, their_counts = torch.zeros(2, 4, dtype=torch.int64)
    expected = ref.swiglu_forward(x, **options, clamped_count=their_counts)
    close(quant.swiglu_forward(x, "bf16", **options, clamped_count=counts), expected)
    same(counts, their_counts)
    result = quant.swiglu_forward_and_per_token_cast(x, "e4m3", 32, **options, **PACKED)
    same_when_cast_back(result, expected)


def test_swiglu_backward():
    x, dy = bf16(TOKENS, 2 * HIDDEN), bf16(TOKENS, HIDDEN)
    options = {"topk_weights": torch.rand(TOKENS), "clamp_value": 1.5}
    close(
        quant.swiglu_backward(x, dy, "bf16", **options, do_recompute=True),
        ref.swiglu_backward(x, dy, **options),
    )


def test_randn():
    """The reference is the normal distribution."""
    from tile_kernels.rand.randn_asc import get_randn_kernel_asc

    x = unwritten(30_000)
    get_randn_kernel_asc(torch.float32, VECTOR_CORES, 4096, 2, 1024, 4)(x, 7)
    shares = torch.linspace(0.02, 0.98, 25)
    torch.testing.assert_close(torch.special.ndtr(x.quantile(shares)), shares, rtol=0, atol=0.01)


@pytest.mark.parametrize("interleaved", [False, True])
def test_rope(interleaved):
    x, angles, positions = bf16(TOKENS, 4, 64), f32(50, 32), torch.randint(50, (TOKENS,))
    cos, sin = angles.cos(), angles.sin()
    expected = ref.rotary_embedding_ref(x, cos, sin, positions, interleaved=interleaved)
    transform.apply_rotary(x, torch.cat((cos, sin), 1), None, positions, interleaved)
    close(x, expected)
