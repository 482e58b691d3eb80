"""The command line on the stand-in CUDA driver and the stand-in CANN."""

import os

import pytest


def launches(stoker, *words):
    """What the driver was given by a command."""
    log = stoker.write("launches.txt", "")
    stoker.env["STAND_IN_LAUNCH_LOG"] = str(log)
    output = stoker(*words).stdout
    return output, log.read_text().splitlines()


def use_cann(stoker, release, soc):
    root = stoker.build / f"tests/doubles/cann-{release}"
    stoker.env.update(
        ASCEND_HOME_PATH=str(root),
        LD_LIBRARY_PATH=str(root / "lib64"),
        STAND_IN_ASCEND_DEVICES=soc,
    )


@pytest.mark.parametrize(
    ("release", "soc", "target", "vector_cores"),
    [
        ("9.2", "Ascend950PR_9599", "dav-3510", 72),
        ("9.2", "Ascend910_9391", "dav-2201", 48),
        ("8.5", "Ascend910B3", "dav-2201", 40),
    ],
)
def test_rmsnorm_is_compiled_stored_and_launched_on_ascend(
    stoker, release, soc, target, vector_cores
):
    use_cann(stoker, release, soc)
    for status in ("compiled", "cached"):
        output, lines = launches(stoker, "run", "rmsnorm", "rows=100", "--target", target)
        assert f"{status} for {target}" in output
        assert len(lines) == 1
        assert "rmsnorm" in lines[0]
        assert f" blocks={vector_cores} " in lines[0]


def test_doctor_names_the_toolkit_the_chip_and_the_driver(stoker):
    use_cann(stoker, "9.2", "Ascend910B3")
    output = stoker("doctor").stdout
    assert "bisheng 2026-08-18T19:12:48+08:00" in output
    assert "Ascend910B3 (dav-2201)" in output
    assert "ACL 1.17, CANN 9.2.0" in output


def test_a_kernel_for_another_chip_is_refused(stoker):
    use_cann(stoker, "9.2", "Ascend910B3")
    assert "Ascend910B3" in stoker.error("run", "rmsnorm", "--target", "dav-3510")


def test_a_gpu_is_used_without_being_asked_for(stoker, nvcc):
    stoker.env["LD_LIBRARY_PATH"] = str(stoker.build / "tests/doubles/cuda")
    stoker.env["STAND_IN_CUDA_DEVICES"] = "b200"
    output, lines = launches(stoker, "run", "rmsnorm", "rows=100")
    assert "compiled for sm_100f" in output
    assert len(lines) == 1
    assert " blocks=100 " in lines[0]


@pytest.mark.parametrize(
    ("device", "template", "fixed"),
    [("h100", "fp8_gemm", ["block_n=128"]), ("b200", "fp8_gemm_sm100", [])],
)
def test_deepgemm_runs_with_plain_tensors_and_can_be_tuned(stoker, nvcc, device, template, fixed):
    stoker.env["LD_LIBRARY_PATH"] = str(stoker.build / "tests/doubles/cuda")
    stoker.env["STAND_IN_CUDA_DEVICES"] = device
    stoker.env["STOKER_JIT_INCLUDE_PATH"] = os.environ["STOKER_DEEPGEMM_INCLUDE"]
    words = [stoker.root / "examples/deepgemm" / template, "m=130", "n=256", "k=512", "block_m=128"]
    report = stoker.json("tune", *words, *fixed)
    assert [bool(one["problem"]) for one in report["tunings"][0]["candidates"]] == [False, False]
    output, lines = launches(stoker, "run", *words, *fixed)
    assert "cached" in output
    assert len(lines) == 1


def test_the_default_target_is_one_that_nvcc_knows(stoker, nvcc):
    stoker.env["LD_LIBRARY_PATH"] = str(stoker.build / "tests/doubles/cuda")
    stoker.env["STAND_IN_CUDA_DEVICES"] = "b200"
    refusal = "echo \"nvcc fatal   : Unsupported gpu architecture 'sm_100f'\"; exit 1"
    old = stoker.write(
        "nvcc", f'#!/bin/sh\ncase "$*" in *_100f*) {refusal};; esac\nexec {nvcc} "$@"'
    )
    old.chmod(0o755)
    stoker.env["STOKER_JIT_NVCC_COMPILER"] = str(old)
    stoker.write("k.cu", "__global__ void k() {}")
    assert "compiled for sm_100a" in stoker("compile", "--source", "k.cu").stdout
