"""Turns a plan's GEMM shapes into the very kernels that DeepGEMM will ask for.

DeepGEMM searches for its tiles, which no template's default can state. This makes the same choice
for each shape, and prints the distinct kernels as a plan in JSON Lines:

    python3 tiles.py plan.json | stoker prewarm /dev/stdin -I DEEPGEMM/include
"""

import argparse
import itertools
import json
import math
import struct
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

SHARED_BYTES = 227 * 1024
BLOCK_K = 128
FLAGS = [
    "--expt-relaxed-constexpr",
    "--expt-extended-lambda",
    "--diag-suppress=39,161,174,177,186,940",
    "--ptxas-options=--register-usage-level=10",
    "--compiler-options=-fPIC,-O3,-fconcepts,-Wno-deprecated-declarations,-Wno-abi",
]
DENSE, CONTIGUOUS, MASKED = "Normal", "MGroupedContiguous", "MGroupedMasked"


class Gemm(NamedTuple):
    """`m` counts all rows, but for the masked layout those expected in each group."""

    layout: str
    m: int
    n: int
    k: int
    groups: int = 1


class Engine(NamedTuple):
    """What DeepGEMM's caller has set."""

    target: str
    sms: int
    alignment: int = 128
    compiled_dims: str = ""


class Tile(NamedTuple):
    """A pair of blocks along `pair`, which is "m", "n" or "", shares the loads of one operand."""

    m: int
    n: int
    pair: str = ""
    swapped: bool = False

    @property
    def cluster(self) -> int:
        return 2 if self.pair else 1

    def count(self, gemm: Gemm) -> int:
        groups = gemm.groups if gemm.layout == MASKED else 1
        return ceil_div(gemm.m, self.m) * ceil_div(gemm.n, self.n) * groups


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, b: int) -> int:
    return ceil_div(a, b) * b


def as_f32(number: float) -> float:
    rounded: float = struct.unpack("f", struct.pack("f", number))[0]
    return rounded


def output_swizzle(tile: Tile) -> int:
    return math.gcd(2 * tile.n, 128)


def hopper_stages(gemm: Gemm, tile: Tile) -> int:
    scale_rows = 1 if BLOCK_K % tile.n == 0 else 2
    weight_scales = round_up(4 * scale_rows * ceil_div(gemm.k, BLOCK_K), 8)
    fixed = round_up(2 * tile.m * tile.n, 1024) + weight_scales + 256
    stage = BLOCK_K * (tile.m + tile.n) + round_up(4 * tile.m, 128)
    return min(16, (SHARED_BYTES - fixed) // stage)


def hopper_tiles(gemm: Gemm, engine: Engine) -> Iterator[Tile]:
    """The tiles that fit, in the order that settles a tie."""
    heights = {
        DENSE: [64, 128, *(height for height in (16, 32) if gemm.m <= height), 256],
        CONTIGUOUS: [engine.alignment],
        MASKED: [64, 128],
    }[gemm.layout]
    widths = (*range(16, 129, 16), 144, 160, 192)
    for pair, m, n in itertools.product(("", "n", "m"), heights, widths):
        tile = Tile(m, n, pair)
        has_odd_pair = pair and gemm.layout == MASKED and ceil_div(gemm.n, n) % 2 != 0
        enough_stages = hopper_stages(gemm, tile) >= (4 if m * n < 128 * 192 else 3)
        if enough_stages and min(m, n) <= 128 and not has_odd_pair:
            yield tile


def hopper_cycles(gemm: Gemm, engine: Engine, tile: Tile) -> float:
    """The time that L1 or L2 takes to move the tiles, stretched by the last wave's idle SMs."""
    count = tile.count(gemm)
    waves = ceil_div(count, engine.sms)
    if tile.pair and waves == 1:
        return math.inf
    output = 2 * tile.m * tile.n
    rows_from_l2 = tile.m // (2 if tile.pair == "n" else 1) + tile.n // (
        2 if tile.pair == "m" else 1
    )
    rows_through_l1 = tile.m + max(tile.m, 64) + 2 * tile.n
    l2 = count * (gemm.k * rows_from_l2 + output) // min(64 * engine.sms, 6153)
    l1 = count * (gemm.k * rows_through_l1 + 2 * output) // (128 * engine.sms)
    # Single precision decides some near ties.
    return int(as_f32(as_f32(max(l1, l2)) / as_f32(count / (waves * engine.sms))))


def blackwell_stages(tile: Tile) -> int:
    stored = 2 * 16 * tile.n if tile.swapped else min(tile.m, 128) * output_swizzle(tile)
    loaded = (
        tile.m // tile.cluster + tile.n if tile.pair == "n" else tile.m + tile.n // tile.cluster
    )
    scales = 4 * (round_up(tile.m, 128) + round_up(tile.n, 128))
    return min(32, (SHARED_BYTES - 2 * stored - 828) // (BLOCK_K * loaded + scales))


def blackwell_tiles(gemm: Gemm, engine: Engine) -> Iterator[Tile]:
    """The tiles that fit, in the order that settles a tie."""

    def can_pair(size: int, block: int) -> bool:
        return ceil_div(size, block) % 2 == 0

    if gemm.layout != DENSE:
        yield Tile(engine.alignment, 128, "n" if can_pair(gemm.n, 128) else "", swapped=True)
        return
    height = 32 if gemm.m <= 32 else 64 if gemm.m <= 64 else 128
    widths = (16, *range(32, (128 if gemm.k <= 256 else 256) + 1, 32))
    for pair in ("", "m") if can_pair(gemm.m, height) else ("",):
        yield from (Tile(height, n, pair) for n in widths)
    for pair in ("", "n") if can_pair(gemm.n, 128) else ("",):
        yield from (Tile(m, 128, pair, swapped=True) for m in range(16, 257, 16))


def blackwell_rank(gemm: Gemm, engine: Engine, tile: Tile) -> tuple[int, ...]:
    """One wave first, then pairs, few waves, a full last wave, and small tiles."""
    count = tile.count(gemm)
    waves = ceil_div(count, engine.sms)
    idle = waves * engine.sms - count
    return (waves > 1, -tile.cluster, waves, idle, tile.m + tile.n, tile.m * tile.n)


def kernel_for(gemm: Gemm, engine: Engine) -> dict[str, Any]:
    """A plan's item, with the entry spelt as DeepGEMM spells it."""
    compiled = engine.compiled_dims if gemm.layout == DENSE else "nk"
    shape = [0, gemm.n if "n" in compiled else 0, gemm.k if "k" in compiled else 0]
    major, layout = "cute::UMMA::Major::K", f"GemmType::{gemm.layout}"
    fp8, bf16 = "cutlass::float_e4m3_t", "cutlass::bfloat16_t"
    arguments: list[object]
    if engine.target == "sm_90a":
        name = "sm90_fp8_gemm_1d2d"
        tile = min(hopper_tiles(gemm, engine), key=lambda tile: hopper_cycles(gemm, engine, tile))
        # For these DeepGEMM compiles n in, asked or not.
        if tile.m == 128 and tile.n > 128 and not tile.pair:
            shape[1] = gemm.n
        arguments = [major, *shape, gemm.groups, tile.m, tile.n, BLOCK_K]
        arguments += [128, 128, output_swizzle(tile), hopper_stages(gemm, tile)]
        arguments += [128, 128 if tile.m <= 64 else 256, tile.cluster, json.dumps(tile.pair == "n")]
        arguments += [engine.sms, layout, bf16, 128]
    else:
        name = "sm100_fp8_fp4_gemm_1d1d"
        tile = min(blackwell_tiles(gemm, engine), key=lambda t: blackwell_rank(gemm, engine, t))
        arguments = [major, major, 128, 128, 128, *shape, tile.m, tile.n, BLOCK_K, gemm.groups]
        arguments += [128, 128, output_swizzle(tile), blackwell_stages(tile), 2]
        arguments += [128, 128, tile.cluster, json.dumps(tile.pair == "n")]
        arguments += [engine.sms, int(tile.swapped), "true", layout, "false", fp8, fp8, bf16]
        arguments += ["epilogue::operators::Identity", "true"]
    return {
        "source": f"#include <deep_gemm/impls/{name}.cuh>\nusing namespace deep_gemm;\n",
        "entry": f"{name}_impl<{', '.join(map(str, arguments))}>",
        "flags": FLAGS,
    }


def listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]


def values_of(given: Any) -> Iterator[int]:
    for value in listed(given):
        if isinstance(value, dict):
            yield from range(value["from"], value["to"] + 1, value.get("step", 1))
        else:
            yield int(value)


def gemms_in(item: dict[str, Any]) -> Iterator[Gemm]:
    """The shapes of a plan's item for one of this directory's templates."""
    name = Path(item["template"]).name
    if not name.startswith(("fp8_gemm", "fp8_grouped_gemm")):
        raise ValueError(f"{name} is not one of this directory's templates")
    for given in listed(item["with"]):
        axes = {"masked": False, "groups": 1} | given
        for masked, n, k, groups in itertools.product(
            *(values_of(axes[axis]) for axis in ("masked", "n", "k", "groups"))
        ):
            layout = MASKED if masked else CONTIGUOUS if "grouped" in name else DENSE
            # Every tile is a multiple of 16 rows high, so one m speaks for 16.
            for m in sorted(
                {round_up(m, 16) for m in values_of(axes["expected_m" if masked else "m"])}
            ):
                if min(m, n, k, groups) < 1:
                    raise ValueError(f"{name} has a size below 1")
                yield Gemm(layout, m, n, k, groups)


def select(plan: dict[str, Any], options: argparse.Namespace) -> Iterator[dict[str, Any]]:
    targets = [options.target] if options.target else listed(plan.get("targets", []))
    if targets not in (["sm_90a"], ["sm_100f"]):
        raise ValueError("expected one target, sm_90a or sm_100f, in the plan or from --target")
    counts = options.sms or listed(plan.get("device", {}).get("sm_count", []))
    if not counts or any(sms < 2 or sms % 2 for sms in counts):
        raise ValueError("expected an even number of SMs, from --sms or the plan's device.sm_count")
    yield {"targets": targets}
    gemms = dict.fromkeys(gemm for item in plan["kernels"] for gemm in gemms_in(item))
    engines = [Engine(targets[0], sms, options.alignment, options.compiled_dims) for sms in counts]
    kernels = (kernel_for(gemm, engine) for engine in engines for gemm in gemms)
    yield from {kernel["entry"]: kernel for kernel in kernels}.values()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("plan", nargs="?", default="/dev/stdin", help="plain JSON, for this directory's templates")
    add("--target", help="sm_90a or sm_100f, in place of the plan's")
    add("--sms", type=int, action="append", help="each count that set_num_sms() will be given")
    add("--compiled-dims", choices=["", "n", "k", "nk"], default="", help="of the dense calls")
    add(
        "--alignment",
        type=int,
        choices=range(16, 257, 16),
        default=128,
        metavar="ROWS",
        help="as given to set_mk_alignment_for_contiguous_layout()",
    )
    options = parser.parse_args()
    try:
        lines = list(select(json.loads(Path(options.plan).read_bytes()), options))
    except KeyError as error:
        sys.exit(f"tiles.py: {options.plan} lacks {error}")
    except (OSError, ValueError, TypeError, AttributeError) as error:
        sys.exit(f"tiles.py: {options.plan}: {error}")
    print("\n".join(map(json.dumps, lines)))


if __name__ == "__main__":
    main()
