"""vLLM on a virtual H100, with Qwen3-32B's layers in FP8: cold, prewarming, and from the bundle.

The cold start runs under a `stoker exec` of its own, with an empty store and no standbys. It gives
out no placeholders, so nvcc answers each call in turn, and its report has the time in the JITs.
"""

import contextlib
import ctypes
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from figures import is_trial, print_figure

ROOT = Path(__file__).resolve().parents[2]
STOKER = str(ROOT / "build/bin/stoker")
PR_SET_CHILD_SUBREAPER = 36
sys.path.append(str(ROOT / "tests/engines"))
servers = importlib.import_module("servers")


class Cost(NamedTuple):
    wall: float
    cpu: float
    in_jits: float  # The wall time of the JITs' calls, added up.


def cpu_of_ended_processes() -> float:
    """Waits for standby compilers too, which outlive the command and are handed to this process."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    times = os.times()
    return times.children_user + times.children_system


def start(what: str, words: list[str], report: Path, **settings: str) -> Cost:
    environment = dict(os.environ) | servers.OFFLINE | servers.KEEP_BYTECODE
    environment |= {f"STOKER_JIT_{k}": v for k, v in settings.items()}
    environment["PATH"] = f"{servers.programs_of('vllm')}:{os.environ['PATH']}"
    cpu_before, began = cpu_of_ended_processes(), time.monotonic()
    command = [STOKER, "prewarm", "--gpu=h100", f"--writable={report.parent}", *words]
    with open(log := report.with_name("log"), "w") as output:
        status = subprocess.call(command, env=environment, stdout=output, stderr=output)
    wall = time.monotonic() - began
    if status != 0:
        sys.exit(f"the start failed:\n{log.read_text()}")
    counts = json.loads(report.read_text())
    cost = Cost(wall, cpu_of_ended_processes() - cpu_before, counts["seconds_spent"])
    compiles = counts["compiled"] + counts["passed_on"]
    print_figure(
        what,
        f"{wall:.0f} s, {cost.cpu:.0f} s of CPU, {cost.in_jits:.1f} s in JITs, {compiles} compiles",
    )
    return cost


def print_ratio(what: str, ratio: float, target: float) -> None:
    verdict = "met" if ratio >= target else "MISSED"
    print_figure(what, f"{ratio:.2f} times less (target: {target}; {verdict})")


def main() -> None:
    trial = is_trial(__doc__)
    print("A plain script on a virtual H100" if trial else "vLLM's start on a virtual H100")
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    with tempfile.TemporaryDirectory() as temporary:
        report, bundle = Path(temporary, "report.json"), f"{temporary}/kernels.bundle"
        model = servers.write_model(Path(temporary), "qwen3")
        command = servers.serve("vllm", model, 1, small_steps=False)
        if trial:
            command = ["python", str(ROOT / "tests/engines/use_on_a_gpu.py"), "deepgemm"]
        words, store = [f"--report={report}", "--", *command], f"{temporary}/store"
        prewarm = start("prewarming", words, report, CACHE_DIR=store)
        export = [STOKER, "cache", "export", bundle, "--cache-dir", store]
        subprocess.run(export, check=True, capture_output=True)
        warm = start("from the bundle", words, report, CACHE_DIR=bundle, ON_MISS="error")
        nested = ["--", STOKER, "exec", *words]
        cold = start("cold", nested, report, CACHE_DIR=f"{temporary}/cold", STANDBY_TIME="0")
    print_ratio("wall time of the prewarm", cold.wall / prewarm.wall, 1.5)
    print_figure("CPU time of the prewarm", f"{cold.cpu / prewarm.cpu:.2f} times less")
    print_ratio("time in JITs from the bundle", cold.in_jits / warm.in_jits, 100)


if __name__ == "__main__":
    main()
