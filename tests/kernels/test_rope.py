import numpy as np
import pytest
from support import assert_close, assert_same_bits, misaligned, normal

import stoker

POSITIONS = 50


def check(call, x, rotary_dim, positions=None, **values):
    """The reference multiplies complex numbers."""
    if positions is None:
        positions = np.random.default_rng(1).integers(POSITIONS, size=len(x), dtype=np.int32)
    angles = np.outer(np.arange(POSITIONS), 1e4 ** -np.linspace(0, 1, rotary_dim // 2))
    cos_sin = np.hstack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    before = x.copy()
    call(x, positions, cos_sin, **values)

    turned = values.get("offset", 0) + np.arange(rotary_dim)
    real, imaginary = turned.reshape(-1, 2).T if values.get("interleaved") else np.split(turned, 2)
    exact = before.astype(np.float64)
    magnitude = np.zeros(x.shape)
    heads = values.get("rotary_heads", x.shape[1])
    for token, position in enumerate(positions):
        if 0 <= position < POSITIONS:
            rows = exact[token, :heads]
            factor = np.exp((-1j if values.get("inverse") else 1j) * angles[position])
            pairs = (rows[:, real] + 1j * rows[:, imaginary]) * factor
            rows[:, real], rows[:, imaginary] = pairs.real, pairs.imag
            magnitude[token, :heads, real] = magnitude[token, :heads, imaginary] = abs(pairs).T
    assert_close(x, exact, magnitude=magnitude, f32_steps=2)
    assert_same_bits(x[magnitude == 0], before[magnitude == 0])


def test_halves_turn_at_the_sizes_of_a_small_llama(run):
    rope = run.runtime.template("rope")
    for tokens, heads in [(7, 9), (1, 3), (0, 9), (2, 0)]:
        check(rope, normal((tokens, heads, 64)), 64)
    check(rope, normal((5, 15, 64)), 64, rotary_heads=12)
    check(rope, misaligned(normal((2, 9, 64))), 64)
    check(rope, normal((3, 5, 81)), 64, offset=3)


def test_neighbours_turn_at_the_end_of_a_head_of_deepseek_v3(run):
    rope = run.runtime.template("rope")
    check(rope, normal((5, 128, 192), "bf16"), 64, interleaved=True, offset=128)
    check(rope, normal((9, 1, 576), "bf16"), 64, interleaved=True, offset=512)
    check(rope, misaligned(normal((2, 70, 65), "bf16")), 64, interleaved=True)


@pytest.mark.parametrize(
    ("dtype", "rotary_dim", "interleaved"),
    [("f16", 20, False), ("f32", 2, True), ("bf16", 1024, False), ("f32", 1020, True)],
)
def test_the_inverse_turns_back_at_any_width(run, dtype, rotary_dim, interleaved):
    x = normal((4, 300 if rotary_dim < 64 else 5, rotary_dim + 4), dtype)
    positions = np.int64([3, 2**32 + 1, 49, 0])
    rope = run.runtime.template("rope")
    check(rope, x, rotary_dim, positions, interleaved=interleaved, inverse=True)


def test_a_token_outside_the_table_is_left_alone(run):
    positions = np.int32([-1, 5, POSITIONS, -(2**31), 6, 2**31 - 1, 7, 8])
    check(run.runtime.template("rope"), normal((8, 9, 64)), 64, positions)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("run", ["host"], indirect=True)  # Ascend's only kernel is general.
def test_the_general_kernel_serves_every_width(run, general, interleaved):
    for rotary_dim in (128, 6):
        kernel = general("rope", dtype="f16", rotary_dim=rotary_dim, interleaved=interleaved)
        check(kernel, normal((3, 8, 128), "f16"), rotary_dim, interleaved=interleaved)


@pytest.mark.parametrize(
    ("rotary_dim", "values", "message"),
    [
        (63, {}, "must be even"),
        (64, {"offset": 1}, "more than head_dim"),
        (64, {"rotary_heads": 10}, "more than heads"),
    ],
)
def test_a_part_that_is_not_in_the_tensor_is_refused(run, rotary_dim, values, message):
    with pytest.raises(stoker.InputError, match=message):
        run("rope", normal((1, 9, 64)), np.int32([0]), normal((1, rotary_dim)), **values)
