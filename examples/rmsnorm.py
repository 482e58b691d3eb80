"""Runs the built-in rmsnorm through the command line, and checks it against NumPy.

Usage: python rmsnorm.py [PATH_TO_STOKER]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np


def run_and_check(stoker: str, directory: Path) -> str:
    """Returns a line that starts with "compiled" or "cached"."""
    random = np.random.default_rng(0)
    x = random.standard_normal((8, 7168), dtype=np.float32)
    w = random.standard_normal(7168, dtype=np.float32)
    np.save(directory / "x.npy", x)
    np.save(directory / "w.npy", w)

    command = [stoker, "run", "rmsnorm", "--json"]
    command += ["--in", f"x={directory}/x.npy", "--in", f"w={directory}/w.npy"]
    command += ["--out", f"y={directory}/y.npy"]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    y = np.load(directory / "y.npy")
    expected = (
        x / np.sqrt(np.mean(np.square(x, dtype=np.float64), axis=1, keepdims=True) + 1e-6) * w
    )
    np.testing.assert_allclose(y, expected, rtol=1e-5, atol=1e-6)
    return (
        f"{report['status']} for {report['target']}; y{list(y.shape)} matches NumPy, "
        f"largest error {np.abs(y - expected).max():.1e}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print(run_and_check(sys.argv[1] if len(sys.argv) > 1 else "stoker", Path(temporary)))
