"""A hit of triton.compile() with Stoker's cache manager, against Triton's own file cache."""

import importlib
import os
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from figures import is_trial, print_figure, print_time_ratio

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / ".deps/triton"), str(ROOT / "tests/engines")]


def measure(directory: Path, kernels: range, rounds: int) -> None:
    # The event log is on, as it is under `stoker exec`.
    (directory / "events").touch()
    os.environ["STOKER_EVENT_LOG"] = str(directory / "events")
    os.environ["STOKER_JIT_CACHE_DIR"] = str(directory / "store")
    triton = importlib.import_module("triton")
    compile_kernel = importlib.import_module("triton_kernels").compile_kernel
    managers = {
        "theirs": "triton.runtime.cache:FileCacheManager",
        "ours": "stoker.triton:CacheManager",
    }

    def microseconds(side: str) -> float:
        """For each kernel."""
        os.environ["TRITON_CACHE_MANAGER"] = managers[side]
        os.environ["TRITON_CACHE_DIR"] = str(directory / side)
        start = time.perf_counter()
        for factor in kernels:
            compile_kernel(factor)
        return 1e6 * (time.perf_counter() - start) / len(kernels)

    def on_a_new_machine() -> float:
        shutil.rmtree(directory / "ours")
        return microseconds("ours")

    triton.runtime.cache.triton_key()
    compiling = microseconds("theirs")
    microseconds("ours")
    # They take turns, so that a slow spell hits both.
    turns = [[microseconds(side) for side in managers] for _ in range(rounds)]
    theirs, ours = (statistics.median(times) for times in zip(*turns, strict=True))
    first = statistics.median(on_a_new_machine() for _ in range(rounds))

    print(f"A hit of triton.compile(), over {len(kernels)} kernels")
    print_figure("Triton's own file cache", f"{theirs:.0f} us")
    print_figure("Stoker", f"{ours:.0f} us")
    print_time_ratio(ours, theirs)
    print("The same with Triton's directory empty")
    print_figure("Triton, which compiles", f"{compiling:.0f} us")
    print_figure("Stoker, which writes the files", f"{first:.0f} us")


if __name__ == "__main__":
    trial = is_trial(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary), range(20, 22 if trial else 40), 101)
