"""The row kernels give the same results for a strided tensor as for a dense copy of it."""

import numpy as np
import pytest
from support import assert_same_bits, normal, unwritten

import stoker


def assert_as_if_dense(run, name, whole, views, **values):
    """`views` cuts the call's tensors from the arrays `whole`, in which nothing else may change."""
    copies = [array.copy() for array in whole]
    dense = [view.copy() for view in views(*copies)]
    run(name, *dense, **values)
    for view, before, result in zip(views(*copies), views(*whole), dense, strict=True):
        if result.tobytes() != before.tobytes():
            view[...] = result
    run(name, *views(*whole), **values)
    for actual, expected in zip(whole, copies, strict=True):
        # A row that is not aligned is summed in another order.
        np.testing.assert_allclose(actual.astype("f8"), expected.astype("f8"), rtol=1e-6)


@pytest.mark.parametrize("gap", [0, 1])
def test_rmsnorm_takes_the_heads_of_a_fused_tensor(run, gap):
    def heads(array, first):
        return array[..., 64 * first : 64 * (first + 3)].reshape(2, 5, 3, 64)

    qkv, w, residual = normal((2, 5, 6 * 64 + gap)), normal(64), normal((2, 5, 3, 72), seed=1)
    assert_as_if_dense(
        run,
        "rmsnorm",
        [qkv, w, residual],
        lambda a, w, r: [heads(a, 0), w, heads(a, 3), r[..., 8:]],
    )
    expected = heads(qkv, 0).copy().reshape(30, 64)
    run("rmsnorm", expected, w, expected)
    run("rmsnorm", heads(qkv, 0), w, heads(qkv, 0))
    np.testing.assert_allclose(heads(qkv, 0).reshape(30, 64), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.reshape(2, 3, -1)[..., :512].reshape(2, 3, 4, 128),
        lambda x: (
            x.reshape(-1)[:-1][: 6 * 643].reshape(2, 3, 643)[..., 1:513].reshape(2, 3, 4, 128)
        ),
        lambda x: x.reshape(6, 2, 3, 128).transpose(1, 2, 0, 3),
    ],
    ids=["slice", "misaligned", "heads first"],
)
def test_rope_takes_strided_tokens_and_heads(run, view):
    whole = [normal(6 * 6 * 128), np.int32([[3, 0, 1], [2, 2, 7]]), normal((8, 64), seed=1)]
    assert np.shares_memory(view(whole[0]), whole[0])
    assert_as_if_dense(run, "rope", whole, lambda x, *others: [view(x), *others], offset=32)


@pytest.mark.parametrize("cols", [64, 61, 5000])
def test_swiglu_takes_halves_and_a_broadcast_row(run, cols):
    def fresh():
        return [normal((2, 3, 2 * cols + 8)), unwritten((2, 3, cols + 4), "f32")]

    for inputs in [
        lambda x: [x[..., 8:]],
        lambda x: [x[..., :cols], x[..., -cols:]],
        lambda x: [x[..., :cols], np.broadcast_to(x[0, 0, -cols:], (2, 3, cols))],
    ]:
        assert_as_if_dense(run, "swiglu", fresh(), lambda x, y, of=inputs: [*of(x), y[..., 4:]])
    x = fresh()[0]
    gate, up, expected = x[..., :cols], x[..., -cols:], unwritten((2, 3, cols), "f32")
    run("swiglu", gate, up, expected)
    run("swiglu", gate, up, gate)
    assert_same_bits(gate.copy(), expected)


@pytest.mark.parametrize(("block_rows", "scales"), [(1, (2, 65, 2)), (128, (2, 2))])
@pytest.mark.parametrize("gap", [128, 3])
def test_quantize_takes_strided_rows(run, block_rows, scales, gap):
    whole = [
        normal((2, 65, 256 + gap), "bf16"),
        unwritten((2, 65, 256), "f8e4m3"),
        unwritten(scales, "f32"),
    ]
    assert_as_if_dense(
        run, "quantize", whole, lambda x, *outputs: [x[..., gap:], *outputs], block_rows=block_rows
    )


def test_what_no_stride_can_describe_is_refused(run):
    x, y = normal((4, 6, 128)), unwritten((4, 6, 64), "f32")
    for arguments, message in [
        ((x[:, :3], y[:, :3].copy()), "leading dimensions that can be viewed as one"),
        ((x[..., ::2], y[..., :32]), r"expected strides \[x_stride, 1\]"),
        ((x[0, ::-1], y[0]), "strides from 0 up"),
        (
            (x[0], np.lib.stride_tricks.as_strided(y[0], strides=(128, 4))),
            "memory for each element",
        ),
        ((x, x[..., 32:96]), "'y' is written, but overlaps 'x'"),
    ]:
        with pytest.raises(stoker.InputError, match=message):
            run("swiglu", *arguments)
