"""`stoker run` on each built-in's example."""

import json
import subprocess
from pathlib import Path

import pytest
from support import NAMES, TARGETS

import stoker

PROGRAM = Path(stoker.__file__).parents[2] / "bin/stoker"


def outputs(name, target, store):
    command = [PROGRAM, "run", name, "--target", target, "--cache-dir", store, "--json"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["outputs"]


@pytest.mark.parametrize("name", NAMES)
def test_the_cuda_and_ascend_kernels_agree_on_the_example(name, shared_store):
    targets = TARGETS[:1] if name.endswith("_ranks") else TARGETS
    cuda, *chips = [outputs(name, target, shared_store) for target in targets]
    assert any(output["min"] < output["max"] for output in cuda)
    for ascend in chips:
        for ours, theirs in zip(cuda, ascend, strict=True):
            assert (ours["shape"], ours["not_finite"]) == (theirs["shape"], theirs["not_finite"])
            # They sum in different orders, and round to as few as 8 bits.
            tolerance = 2**-6 * max(abs(ours["min"]), abs(ours["max"]))
            for key in ("first", "min", "max", "mean"):
                assert theirs[key] == pytest.approx(ours[key], abs=tolerance), (ours["name"], key)
