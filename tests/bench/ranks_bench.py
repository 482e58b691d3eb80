"""Cold ranks that each want the same SGLang modules, FlashInfer module and Triton kernels.

Every rank has a home directory and JIT caches of its own. On Stoker's side each runs under its own
`stoker exec`, so the store is all that they share.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from figures import is_trial, print_figure

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = [ROOT / ".deps/engines", ROOT / ".deps/triton", ROOT / "tests/engines"]


def cpu_seconds() -> float:
    """Of this process, and of all below it that have ended."""
    return sum(os.times()[:4])


def run_ranks(directory: Path, ranks: int, trial: bool, with_stoker: bool) -> tuple[float, float]:
    """The CPU seconds of the JITs' calls, and of the whole processes."""
    before, processes = cpu_seconds(), []
    for rank in range(ranks):
        home = directory / f"{with_stoker}-{rank}"
        home.mkdir()
        environment = os.environ | {
            "HOME": str(home),
            "XDG_CACHE_HOME": str(home / ".cache"),
            "PYTHONPATH": ":".join(map(str, PACKAGES)),
            "PYTHONPYCACHEPREFIX": str(ROOT / "build/tests/pycache"),
            "STOKER_JIT_CACHE_DIR": str(directory / "store"),
            "STOKER_JIT_STANDBY_TIME": "0",  # A standby's CPU time would go uncounted.
        }
        command = [sys.executable, str(ROOT / "tests/engines/cold_rank.py"), *["--trial"] * trial]
        if with_stoker:
            command[:0] = [
                str(ROOT / "build/bin/stoker"),
                "exec",
                "--report",
                f"{home}/report",
                "--",
            ]
        with (home / "log").open("w") as log:
            process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=log)
        processes.append((home, process))

    in_jits, compiled = 0.0, 0
    for home, process in processes:
        output = process.communicate()[0]
        if process.returncode != 0:
            sys.exit(f"a rank failed:\n{(home / 'log').read_text()}")
        in_jits += float(output.split()[-1])
        if with_stoker:
            report = json.loads((home / "report").read_text())
            compiled += report["compiled"] + report["passed_on"]
    whole = cpu_seconds() - before
    side = f"under stoker exec, {compiled} compiles" if with_stoker else "each with its own cache"
    print_figure(side, f"{in_jits:.1f} s, or {whole:.1f} s with the imports")
    return in_jits, whole


def main() -> None:
    trial = is_trial(__doc__)
    ranks = 2 if trial else 8
    print(f"CPU time of {ranks} cold ranks of SGLang, FlashInfer and Triton")
    with tempfile.TemporaryDirectory() as temporary:
        theirs, ours = (run_ranks(Path(temporary), ranks, trial, side) for side in (False, True))
    ratio = theirs[0] / ours[0]
    verdict = "met" if ratio >= 7 else "MISSED"
    print_figure("the JITs' calls", f"{ratio:.1f} times less (target: 7; {verdict})")
    print_figure("with the imports", f"{theirs[1] / ours[1]:.1f} times less")


if __name__ == "__main__":
    main()
