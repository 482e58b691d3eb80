"""`stoker tune`. tests/runtime/tune has the rules for candidates and winners."""

import json
import signal
from pathlib import Path

import pytest


def write_template(stoker, body, tune):
    stoker.write("k/k.cuh", f"template <int kKind> __global__ void k(int* y) {{ {body} }}")
    stoker.write(
        "k/template.json",
        {
            "params": {"kind": {"type": "int", "default": 0, "tune": tune}},
            "dims": {"rows": {}},
            "args": [{"name": "y", "tensor": "i32", "shape": ["rows"], "out": True}],
            "example": {"rows": 1},
            "cuda": {"source": "k.cuh", "entry": "k<{{kind}}>", "grid": [1], "block": [1]},
        },
    )


def problems(tuning):
    return {int(one["values"]["kind"]): one["problem"] for one in tuning["candidates"]}


def test_a_crash_costs_one_candidate_and_the_winner_is_used(stoker):
    write_template(
        stoker,
        """if (kKind == 1) *y = *(volatile int*)8;
           // The default has a million times more to do, which no noise can hide.
           for (volatile int i = 0; i < (kKind == 0 ? 10000000 : 0);) i = i + 1;
           *y = kKind == 3 ? 8 : 7;""",
        [1, 2, 3],
    )
    first = stoker("tune", "k", "rows=1,16", "--again")
    assert "kind=1 crashed" in first.stderr
    assert "shape 2/2" in first.stderr
    assert first.stdout.count("kept kind=2\n") == 2
    assert "wrong: y differs in 1 of 16 elements, first at [0]: 8, not 7" in first.stdout

    [tuning] = stoker.json("tune", "k")["tunings"]
    assert tuning["winner"] == {"kind": "2"}
    assert tuning["compiled"] == 0
    assert all(one["resumed"] for one in tuning["candidates"])
    assert "crashes" in problems(tuning)[1]
    assert [one["shape"] for one in stoker.json("tune", "--list")["tunings"]] == [
        {"rows": "1"},
        {"rows": "16"},
    ]

    ran = stoker.json("run", "k", "rows=5")
    assert (ran["values"]["kind"], ran["status"]) == ("2", "cached")
    assert stoker.json("compile", "k", "rows=5", "--target", "host")["key"] == ran["key"]
    assert stoker.json("run", "k", "kind=3")["values"]["kind"] == "3"
    assert stoker.json("render", "k", "--device-model", "none")["entry"] == "k<0>"

    # With trusted keys, a bundle's winners count only if they are signed.
    stoker("keygen", "key")
    stoker("cache", "export", "plain.bundle")
    stoker.env["STOKER_JIT_SIGNING_KEY"] = "key"
    stoker("cache", "export", "signed.bundle")
    stoker.env["STOKER_JIT_TRUSTED_KEYS"] = "key.pub"
    for bundle, entry in (("plain", "k<0>"), ("signed", "k<2>")):
        assert stoker.json("render", "k", "--cache-dir", f"new:{bundle}.bundle")["entry"] == entry

    assert stoker("tune", "--forget", "k").stdout == "forgot 2 winners\n"
    assert stoker("tune", "--list", "k").stdout == "nothing is tuned\n"
    assert stoker.json("render", "k")["entry"] == "k<0>"


def test_a_candidate_that_hangs_is_dropped(stoker):
    write_template(stoker, "while (kKind == 1) pause(); *y = 7;", [1])
    stoker.write("k/k.cuh", "#include <unistd.h>\n" + (stoker.directory / "k/k.cuh").read_text())
    result = stoker("tune", "k", "--timeout", "1")
    assert result.stderr.count("kind=1 hangs; going on in a new process") == 2
    assert "crashes or hangs" in result.stdout and "kept the default" in result.stdout


def test_a_fault_that_spoils_the_context_costs_one_candidate(stoker, nvcc):
    write_template(stoker, "*y = kKind;", [1, 2])
    stoker.env["LD_LIBRARY_PATH"] = str(stoker.build / "tests/doubles/cuda")
    stoker.env["STAND_IN_FAULTY_KERNEL"] = "Li1E"
    [tuning] = stoker.json("tune", "k")["tunings"]
    assert tuning["device_model"] == "Stand-in H100"
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in problems(tuning)[1]
    assert problems(tuning)[2] is None
    assert tuning["values"] == {}  # The stand-in's launches all take as long.


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes(stoker, stop):
    write_template(stoker, "*y = 7; y[0] += kKind * (y[0] - 7);", [1])
    process = stoker.start("tune", "k", "rows=" + ",".join(map(str, range(1, 40))))
    while "shape" not in (line := process.stderr.readline()) or "shape 1/" in line:
        assert line
    process.send_signal(stop)
    process.communicate()  # It returns only when the child has ended too.
    assert process.returncode == (1 if stop == signal.SIGINT else -stop)
    first, last = stoker.json("tune", "k", "rows=1,39")["tunings"]
    assert all(one["resumed"] for one in first["candidates"])
    assert not any(one["resumed"] for one in last["candidates"])


def test_a_model_plans_for_the_optional_tensors_that_have_winners_of_their_own(stoker):
    config = Path(__file__).parents[2] / "examples/models/deepseek-v3.json"
    plan = json.loads(stoker("prewarm", "--model", config, "--emit-plan").stdout)
    values = {item["template"]: item["with"] for item in plan["kernels"]}
    assert values["moe_combine"]["has_shared"] == [False, True]
    assert values["moe_dispatch"]["has_rank_counts"] == [False, True]


def test_wrong_use(stoker, fill):
    report = stoker.json("tune", "fill", "value=1", status=1)
    assert "nothing to tune" in report["error"]
    assert report["tunings"] == []
    assert "did you mean 'rows'" in stoker.error("tune", "rmsnorm", "row=1,2")
    assert "no device 3" in stoker.error("tune", "rmsnorm", "--device", "3")
    assert "cannot tune while" in stoker.error("tune", "rmsnorm", "--device-model", "none")
    assert "TEMPLATE" in stoker.error("tune", "--forget", status=2)
    assert "excludes" in stoker.error("tune", "rmsnorm", "rows=1", "--forget", status=2)
