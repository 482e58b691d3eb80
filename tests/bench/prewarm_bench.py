"""vLLM on a virtual H100, with Qwen3-32B's layers in FP8: cold, prewarming, and from the bundle.

The cold start runs under a `stoker exec` of its own, with an empty store. That one gives out no
placeholders, so nvcc answers each call in turn, and its report has the time in the JITs' compilers.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import is_trial, print_figure

ROOT = Path(__file__).resolve().parents[2]
STOKER = str(ROOT / "build/bin/stoker")
sys.path.append(str(ROOT / "tests/engines"))
servers = importlib.import_module("servers")


def start(what: str, words: list[str], report: Path, **settings: str) -> tuple[float, float]:
    """The seconds of wall time, and those in the JITs' calls."""
    environment = os.environ | servers.OFFLINE | servers.KEEP_BYTECODE
    environment |= {f"STOKER_JIT_{k}": v for k, v in settings.items()}
    environment["PATH"] = f"{servers.programs_of('vllm')}:{os.environ['PATH']}"
    began = time.monotonic()
    command = [STOKER, "prewarm", "--gpu=h100", *words]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    wall = time.monotonic() - began
    if done.returncode != 0:
        sys.exit(f"the start failed:\n{done.stdout}{done.stderr}")
    counts = json.loads(report.read_text())
    compiles = counts["compiled"] + counts["passed_on"]
    print_figure(
        what, f"{wall:.0f} s, {counts['seconds_spent']:.1f} s in JITs, {compiles} compiles"
    )
    return wall, counts["seconds_spent"]


def print_ratio(what: str, ratio: float, target: float) -> None:
    verdict = "met" if ratio >= target else "MISSED"
    print_figure(what, f"{ratio:.1f} times less (target: {target}; {verdict})")


def main() -> None:
    trial = is_trial(__doc__)
    print("A plain script on a virtual H100" if trial else "vLLM's start on a virtual H100")
    with tempfile.TemporaryDirectory() as temporary:
        report, bundle = Path(temporary, "report.json"), f"{temporary}/kernels.bundle"
        command = servers.serve("vllm", servers.write_model(Path(temporary), "qwen3"), 1, 28731)
        if trial:
            command = ["python", str(ROOT / "tests/engines/use_on_a_gpu.py"), "deepgemm"]
        words, store = [f"--report={report}", "--", *command], f"{temporary}/store"
        cold = start("cold", ["--", STOKER, "exec", *words], report, CACHE_DIR=f"{temporary}/cold")
        prewarm = start("prewarming", words, report, CACHE_DIR=store)
        export = [STOKER, "cache", "export", bundle, "--cache-dir", store]
        subprocess.run(export, check=True, capture_output=True)
        warm = start("from the bundle", words, report, CACHE_DIR=bundle, ON_MISS="error")
    print_ratio("wall time of the prewarm", cold[0] / prewarm[0], 1.5)
    print_ratio("time in JITs from the bundle", cold[1] / warm[1], 100)


if __name__ == "__main__":
    main()
