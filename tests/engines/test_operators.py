"""The built-ins that TileKernels also has, against its PyTorch references."""

import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize("target", ["host", "host-dav-3510", "host-dav-2201"])
def test_they_agree_with_tile_kernels(stoker, target):
    deps = stoker.root / ".deps"
    packages = [stoker.build / "python", deps / "tile-kernels", deps / "tilelang"]
    command = [
        deps / "torch/bin/python",
        Path(__file__).with_name("tile_kernels_oracle.py"),
        target,
    ]
    env = stoker.env | {"PYTHONPATH": ":".join(map(str, packages))}
    result = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert result.stdout.split()[-3:] == ["hyper_connections", "engram_layer", "casts"]
