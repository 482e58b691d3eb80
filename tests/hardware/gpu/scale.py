"""One small kernel in Stoker and in Triton, with its width compiled in.

As a program, it prints how long the first calls of some widths take:
scale.py stoker|triton FIRST LAST STEP
"""

import json
import sys
import time

import machine
import triton
import triton.language as tl

TEMPLATE = machine.ROOT / "examples/scale_rows"


@triton.jit
def triton_scale(x, y, factor, cols: tl.constexpr, block: tl.constexpr):
    at = tl.arange(0, block)
    row = tl.program_id(0) * cols
    tl.store(y + row + at, tl.load(x + row + at, mask=at < cols) * factor, mask=at < cols)


def first_calls(contender, widths):
    calls = [(machine.random(1, cols), machine.unwritten(1, cols)) for cols in widths]
    machine.synchronize()
    start = time.perf_counter()
    if contender == "stoker":
        scale = machine.cuda_runtime(ON_MISS="error").template(TEMPLATE)
        for x, y in calls:
            scale(x, y, 2.0)
    else:
        for x, y in calls:
            triton_scale[(1,)](x, y, 2.0, x.shape[1], 512)
    machine.synchronize()
    seconds = time.perf_counter() - start
    with machine.cuda_results():
        assert all((y == 2 * x).all() for x, y in calls)
    return 1e3 * seconds


if __name__ == "__main__":
    print(json.dumps(first_calls(sys.argv[1], range(*map(int, sys.argv[2:])))))
