"""`tools/dev gpu-test` and its program, as far as they go without a device."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest


def device_test(stoker, cases, *words, status=0):
    command = [stoker.build / "bin/device_test", stoker.write("cases.json", cases), *words]
    result = subprocess.run(command, env=stoker.env, text=True, capture_output=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_one_cpu_target_is_held_against_another(stoker):
    stoker.env["STOKER_JIT_TARGET"] = "host-dav-3510"
    case = {"template": "rmsnorm", "with": {"rows": 40}, "check": {"rows": 3}, "beside": "copy"}
    output = device_test(stoker, [case], "rmsnorm")
    assert "rmsnorm, its example\n    passed: agrees with host" in output
    assert " GB/s; a copy " in output
    assert "0 FAILED" in output
    assert "did you mean 'rmsnorm'" in device_test(stoker, [case], "rmsnrom", status=1)


def test_every_case_fits_its_template(stoker):
    text = (stoker.root / "tests/hardware/cases.json").read_text()
    cases = json.loads(re.sub("//.*", "", text))
    built_ins = {one["name"] for one in stoker.json("templates")["templates"]}
    assert {case["template"] for case in cases} == built_ins
    kernels = [
        {"template": case["template"], "with": case.get("with", {}) | each | check}
        for case in cases
        for each in case.get("each", [{}])
        for check in ({}, case["check"])
    ]
    for kernel in kernels:
        kernel["targets"] = ["sm_90a"] if kernel["with"].get("tma") else ["sm_80", "sm_90a"]
    plan = {"device": {"sm_count": 132}, "kernels": kernels}
    report = stoker.json("prewarm", stoker.write("plan.json", plan), "--check", status=1)
    assert report["requested"] == sum(len(kernel["targets"]) for kernel in kernels), report["error"]


def test_a_packed_tree_runs_elsewhere_with_no_build_tools(stoker, nvcc):
    for directory in ("tools", "tests/conformance/kernels", "templates/kernels/rmsnorm"):
        shutil.copytree(stoker.root / directory, f"here/{directory}")
    for name in ("cmake", "apt-get", "dpkg-query", "python3"):
        stoker.write(f"forbidden/{name}", "#!/bin/sh\ntouch $0.used\nexit 1").chmod(0o755)
    stoker.env["PATH"] = f"{stoker.directory}/forbidden:{stoker.env['PATH']}"
    stoker.env["LD_LIBRARY_PATH"] = str(stoker.build / "tests/doubles/cuda")

    def dev(project, *words):
        command = [f"{project}/tools/dev", "gpu-test", *words]
        return subprocess.run(command, env=stoker.env, text=True, capture_output=True, check=False)

    assert dev("here", "device", "rates", "--pack", "--prebuilt", stoker.build).returncode == 0
    assert list(Path("here/build-device/spare-libraries").glob("libsqlite3*"))
    Path("here").rename("there")
    stoker.write("there/tests/hardware/cases.json", "[]")
    assert "has no bin/driver_bench" in dev("there", "calls").stderr
    assert dev("there", "rmsnrom").returncode == 2
    result = dev("there", "device", "rates", "rmsnorm", "--out", stoker.directory / "out")
    report = Path("out/gpu-report.txt").read_text()
    assert re.search(r"\ndevice\n  passed in \d+ s\n", report), result.stdout
    assert "Status: SUCCESS!" in Path("out/gpu-log.txt").read_text()
    profile = json.loads(Path("out/gpu-profile.json").read_text())
    assert (profile["name"], profile["attributes"]["16"]) == ("Stand-in H100", 132)
    # The stand-in runs no code, which the comparison has to notice.
    assert "FAILED: against host, y differs" in report
    assert result.returncode == 1
    # Python is only asked where its wheels are, and the run went on without an answer.
    assert {file.name for file in Path("forbidden").glob("*.used")} <= {"python3.used"}


def test_the_declarations_of_cublas_are_the_toolkits(stoker, nvcc):
    source = stoker.root / "tests/hardware/cublas_declarations.cc"
    command = [nvcc, "-std=c++20", "-c", "-I", stoker.root, source]
    result = subprocess.run(command, text=True, capture_output=True, check=False)
    if "cublasLt.h: No such file" in result.stderr:
        pytest.skip("this toolkit has no cuBLAS")
    assert result.returncode == 0, result.stderr
