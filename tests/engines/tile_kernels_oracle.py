"""Holds built-ins against the PyTorch references of TileKernels: tile_kernels_oracle.py TARGET"""

import sys

import torch
from tile_kernels.torch import engram, mhc, norm
from tile_kernels.torch.cast import cast, cast_back

import stoker

template = stoker.Runtime(settings={"TARGET": sys.argv[1]}).template
torch.manual_seed(0)
TOKENS, STREAMS, HIDDEN = 5, 4, 1280


def bf16(*shape):
    return torch.randn(shape).bfloat16()


def assert_same_bytes(actual, expected):
    assert torch.equal(actual.view(torch.uint8), expected.contiguous().view(torch.uint8))


def hyper_connections():
    residual, w = bf16(1, TOKENS, STREAMS, HIDDEN), torch.randn(24, STREAMS * HIDDEN) / 64
    gains, bias = torch.randn(3), torch.randn(24)
    projected = mhc.mhc_pre_norm_fn_ref(residual, w, None, 1e-6)
    pre, post, mix = mhc.mhc_pre_split_mixes_ref(projected, gains, bias, STREAMS, 2.0, 1e-6)
    expected = [
        mhc.mhc_pre_apply_mix_ref(residual, pre),
        post[..., 0],
        mhc.sinkhorn_normalize_ref(mix),
    ]
    actual = [torch.empty(x.shape, dtype=x.dtype) for x in expected]
    template("mhc_pre")(residual, w, gains, bias, *actual)
    torch.testing.assert_close(actual, expected)

    x, post, mix = actual
    y = torch.empty_like(residual)
    template("mhc_post")(x, residual, post, mix, y)
    torch.testing.assert_close(y, mhc.mhc_post_ref(x, residual, post[..., None], mix))


def engram_layer():
    ids = torch.randint(129280, (TOKENS, 3), dtype=torch.int32)
    multipliers, sizes = (
        torch.randint(2**62, (2, 3)),
        torch.randint(10**5, 10**6, (2, 2, 8), dtype=torch.int32),
    )
    offsets, mask = engram.make_offsets(sizes), torch.arange(TOKENS) == 3
    expected = engram.engram_hash_ref(ids, multipliers, sizes, offsets, mask)
    rows = torch.empty_like(expected)
    template("engram_hash")(ids, multipliers, sizes, offsets, rows, mask)
    assert torch.equal(rows, expected)

    operands = [bf16(TOKENS, STREAMS + extra, HIDDEN) for extra in (0, 1)]
    operands += [bf16(STREAMS, HIDDEN), bf16(STREAMS, HIDDEN)]
    y = torch.empty_like(operands[0])
    template("engram_gate")(*operands, y, mask)
    torch.testing.assert_close(
        y, engram.engram_gate_ref(*operands, 1e-6, 1e-6, image_token_mask=mask)
    )


def casts():
    for name, rows, cols in [("e4m3", 1, 128), ("e4m3", 128, 128), ("e2m1", 1, 32)]:
        codes, scales = cast(bf16(256, HIDDEN), name, (rows, cols))
        y = bf16(256, HIDDEN)
        x = codes.view(torch.uint8) if name == "e2m1" else codes
        template("dequantize")(x, scales.contiguous(), y, block_rows=rows, block_cols=cols)
        assert torch.equal(y, cast_back((codes, scales), "bf16", (rows, cols)))

    x, w, gate_up = bf16(TOKENS, HIDDEN), bf16(HIDDEN), bf16(TOKENS, 2 * HIDDEN)
    gate, up = gate_up.float().chunk(2, 1)
    for name, inputs, expected in [
        ("rmsnorm", [x, w], norm.norm_forward_ref(x, w, 1e-6)[0]),
        ("swiglu", [gate_up], (torch.nn.functional.silu(gate) * up).bfloat16()),
    ]:
        plain = torch.empty_like(x)
        template(name)(*inputs, y=plain)
        torch.testing.assert_close(plain, expected)
        wanted = cast(plain, "e4m3", (1, 128), round_sf=True)
        y, scales = (torch.empty(each.shape, dtype=each.dtype) for each in wanted)
        template(name)(*inputs, y=y, scales=scales, power_of_two=True)
        assert_same_bytes(scales, wanted[1])
        assert_same_bytes(y, wanted[0])


for check in (hyper_connections, engram_layer, casts):
    check()
    print(check.__name__)
