"""stoker-nvcc on one real compile of SGLang and one of FlashInfer.

A hit is held against ccache and sccache, and a miss against plain nvcc.
"""

import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path

from figures import is_trial, print_figure
from jit_calls import ROOT, Call, calls_of

WRAPPER = str(ROOT / "build/bin/stoker-nvcc")


def print_ratio(what: str, ratio: float, target: str, is_met: bool) -> None:
    print_figure(what, f"{ratio:.2f} ({target}; {'met' if is_met else 'MISSED'})")


def measure_miss(call: Call, directory: Path, rounds: int) -> None:
    """Each round has an empty store, so it also hashes the whole toolchain."""
    plain, wrapped = [], []
    for index in range(rounds):
        plain.append(call.run([], {})[1])
        wrapped.append(call.run([WRAPPER], {"STOKER_JIT_CACHE_DIR": f"{directory}/{index}"})[1])
    print_figure("a miss, CPU time", f"{min(wrapped):.2f} s; nvcc {min(plain):.2f} s")
    ratio = min(wrapped) / min(plain)
    print_ratio("times as long as nvcc", ratio, "target: at most 1.03", ratio <= 1.03)


def measure_hit(call: Call, directory: Path, rounds: int) -> None:
    """In wall time, since sccache works in a server."""
    variables = {
        "STOKER_JIT_CACHE_DIR": f"{directory}/0",
        "STOKER_JIT_ON_MISS": "error",
        "CCACHE_DIR": f"{directory}/ccache",
        "CCACHE_TEMPDIR": f"{directory}/ccache-temporary",
        "CCACHE_DEPEND": "1",
        "CCACHE_INODECACHE": "1",
        "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime,time_macros",
        "SCCACHE_DIR": f"{directory}/sccache",
        "SCCACHE_SERVER_UDS": f"{directory}/socket",
        "SCCACHE_DIRECT": "true",
    }

    def ask(*command: str) -> str:
        return subprocess.check_output(command, env=os.environ | variables, text=True)

    launchers = {"Stoker": WRAPPER, "ccache": "ccache", "sccache": "sccache"}
    samples: dict[str, list[float]] = {name: [] for name in launchers}
    try:
        for _ in range(2 + rounds):  # The first two fill the caches and their indexes.
            for name, launcher in launchers.items():
                samples[name].append(call.run([launcher], variables)[0])
        counters = json.loads(ask("sccache", "--show-stats", "--stats-format=json"))["stats"]
    finally:
        ask("sccache", "--stop-server")
    hits = {
        "Stoker": rounds,
        "ccache": json.loads(ask("ccache", "--print-stats", "--format=json"))["direct_cache_hit"],
        "sccache": sum(counters["cache_hits"]["counts"].values()),
    }
    times = {name: statistics.median(seconds[2:]) for name, seconds in samples.items()}
    for name, seconds in times.items():
        note = "" if hits[name] >= rounds else " (it does not cache this call)"
        print_figure(f"a hit in {name}", f"{seconds * 1e3:.1f} ms{note}")
    ratio = min(times["ccache"], times["sccache"]) / times["Stoker"]
    print_ratio("times faster than the better peer", ratio, "target: at least 2", ratio >= 2)


def main() -> None:
    trial = is_trial(__doc__)
    for jit in ("sglang", "flashinfer"):
        with tempfile.TemporaryDirectory() as temporary:
            print(f"One file of {jit}")
            [call] = calls_of([str(ROOT / "tests/engines/use_jits.py"), jit], Path(temporary))
            measure_miss(call, Path(temporary), 1 if trial else 2)
            measure_hit(call, Path(temporary), 1 if trial else 5)


main()
