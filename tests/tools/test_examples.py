"""What examples/ holds."""

import os
import re
import subprocess
import sys

import pytest


def output_of(stoker, *command):
    return subprocess.run(
        command, env=stoker.env, check=True, text=True, stdout=subprocess.PIPE
    ).stdout


def test_the_embedding_example_computes_and_compiles_once(stoker):
    stoker.env["MYENGINE_JIT_CACHE_DIR"] = str(stoker.directory / "engine")
    results = (
        "rmsnorm: 1.000 2.000 3.000 4.000 1.200 0.000 -4.800 0.000\n"
        "plus 10: 11.000 12.000 13.000 14.000 11.200 10.000 5.200 10.000\n"
    )
    assert output_of(stoker, stoker.build / "bin/embed_example") == results + "compiled 2\n"
    assert output_of(stoker, stoker.build / "bin/embed_example") == results + "compiled 0\n"
    assert stoker.json("cache", "stats", "--cache-dir", "engine")["entries"] == 2


def test_the_serving_example_meets_a_new_shape_under_each_policy(stoker):
    program = stoker.build / "bin/serve_example"
    result = subprocess.run([program], env=stoker.env, check=True, text=True, capture_output=True)
    assert re.sub(r"\d+\.\d\d ms", "T", result.stdout).splitlines() == [
        "compile   served 20, refused 0, by the fallback kernel 0, worst latency T",
        "warn      served 20, refused 0, by the fallback kernel 0, worst latency T",
        "error     served 19, refused 1, by the fallback kernel 0, worst latency T",
        "fallback  served 20, refused 0, by the fallback kernel 1, worst latency T",
    ]
    assert result.stderr.count("is not in the store") == 1


def test_the_numpy_example_checks_rmsnorm(stoker, shared_store):
    stoker.env["STOKER_JIT_CACHE_DIR"] = str(shared_store)
    script = stoker.root / "examples/rmsnorm.py"
    assert "matches NumPy" in output_of(stoker, sys.executable, script, stoker.program)


@pytest.mark.parametrize(
    ("values", "tiles"),
    [
        ("m=1 n=2112 k=7168", "16, 16, 128, 128, 128, 32, 16, 128, 128, 1, false"),
        ("m=128 n=7168 k=2048", "64, 112, 128, 128, 128, 32, 9, 128, 128, 1, false"),
        ("m=4096 n=7168 k=16384", "128, 128, 128, 128, 128, 128, 5, 128, 256, 2, false"),
    ],
)
def test_deepgemm_tiles_follow_the_shape(stoker, values, tiles):
    gemm = stoker.root / "examples/deepgemm/fp8_gemm"
    report = stoker.json("render", gemm, *values.split(), "device.sm_count=132", "--target=sm_90a")
    assert f", 1, {tiles}, 132, GemmType::Normal" in report["entry"]


@pytest.mark.parametrize(
    "plan", ["plan.json", "plan-tp1.json", "plan-demo.json", "plan-experts.json"]
)
def test_every_deepgemm_default_is_within_the_templates_limits(stoker, nvcc, plan):
    # An export goes through the whole plan without compiling, and finds all of it missing.
    error = stoker.error("cache", "export", "x", "--plan", stoker.root / "examples/deepgemm" / plan)
    assert "the store lacks" in error


def test_deepgemm_kernels_compile_in_one_batch(stoker, nvcc):
    headers = os.environ["STOKER_DEEPGEMM_INCLUDE"]
    gemm = stoker.root / "examples/deepgemm/fp8_gemm"
    kernels = [{"template": str(gemm), "with": {"n": 2112, "k": 7168, "m": [1, 128, 4096]}}]
    plan = stoker.write("plan.json", {"device": {"sm_count": 132}, "kernels": kernels})
    report = stoker.json("prewarm", plan, "--target=sm_90a", "-I", headers, "-j", "1")
    assert (report["compiled"], report["batches"], report["alone"]) == (3, 1, 0)

    stoker.env["STOKER_JIT_INCLUDE_PATH"] = headers
    report = stoker.json("compile", gemm, "m=2", "n=2112", "k=7168", "sms=132", "--target=sm_90a")
    assert report["status"] == "cached"
    assert report["kernels"][0]["parameter_sizes"] == [8, 8, 4, 4, 4, 128, 128, 128, 128]
