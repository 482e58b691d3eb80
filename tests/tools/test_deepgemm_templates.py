"""examples/deepgemm: its templates. tests/engines has the real DeepGEMM."""

import json
import os

import pytest
from test_wrappers import DEEPGEMM, DEEPJIT, NO_COMPILING, machine_code, run

K = "cute::UMMA::Major::K"
HOPPER = f"{K}, %s, 132, GemmType::%s, cutlass::bfloat16_t, 128"
BLACKWELL = (
    f"{K}, {K}, 128, 128, 128, %s, 148, 1, true, GemmType::%s, false, cutlass::float_e4m3_t,"
    " cutlass::float_e4m3_t, cutlass::bfloat16_t, epilogue::operators::Identity, true"
)
# The template arguments that sgl-deep-gemm 0.2.5 generated for these shapes.
CASES = {
    "sm_90a": [
        (
            "fp8_gemm",
            {"m": 1, "n": 2112, "k": 7168},
            HOPPER
            % ("0, 2112, 7168, 1, 16, 16, 128, 128, 128, 32, 16, 128, 128, 1, false", "Normal"),
        ),
        (
            "fp8_grouped_gemm",
            {"expected_m": 40, "n": 4096, "k": 7168, "groups": 4, "masked": True},
            HOPPER
            % (
                "0, 4096, 7168, 4, 64, 128, 128, 128, 128, 128, 8, 128, 128, 1, false",
                "MGroupedMasked",
            ),
        ),
    ],
    "sm_100f": [
        (
            "fp8_gemm_sm100",
            {"m": 128, "n": 2112, "k": 7168},
            BLACKWELL
            % (
                "0, 2112, 7168, 16, 128, 128, 1, 128, 128, 128, 11, 2, 128, 128, 1, false",
                "Normal",
            ),
        ),
        (
            "fp8_grouped_gemm_sm100",
            {"m": 1024, "n": 4096, "k": 7168, "groups": 4},
            BLACKWELL
            % (
                "0, 4096, 7168, 128, 128, 128, 4, 128, 128, 128, 8, 2, 128, 128, 2, true",
                "MGroupedContiguous",
            ),
        ),
    ],
}
GPUS = {"sm_90a": (132, "sm90_fp8_gemm_1d2d"), "sm_100f": (148, "sm100_fp8_fp4_gemm_1d1d")}
SOURCE = """// Includes' hash value: 0123

#include <deep_gemm/impls/{name}.cuh>

using namespace deep_gemm;

static void __instantiate_kernel() {{
    auto ptr = reinterpret_cast<void*>(&{name}_impl<
        {arguments}
    >);
}};
"""


def parameter_size(arg):
    if "map" in arg:
        return 128
    return 8 if "tensor" in arg or arg.get("scalar") == "u64" else arg.get("bytes", 4)


@pytest.mark.parametrize("target", CASES)
def test_where_the_tiles_agree_deepgemms_calls_hit_a_plans_kernels(stoker, nvcc, target):
    headers = os.environ["STOKER_DEEPGEMM_INCLUDE"]
    sms, name = GPUS[target]
    kernels = [
        {
            "template": str(stoker.root / "examples/deepgemm" / template),
            "with": shape | {"sms": sms},
        }
        for template, shape, _ in CASES[target]
    ]
    plan = stoker.write("plan.json", {"targets": [target], "kernels": kernels})
    report = stoker.json("prewarm", plan, "-I", headers, "-j1")
    assert (report["compiled"], report["alone"]) == (2, 0)

    for (template, shape, arguments), line in zip(CASES[target], (DEEPGEMM, DEEPJIT), strict=True):
        stoker.write("kernel.cu", SOURCE.format(name=name, arguments=arguments))
        line = line.replace("sm_90a", target)
        words = line.format(source="kernel.cu", output="kernel.cubin", headers=headers).split()
        run(stoker, stoker.build / "bin/stoker-nvcc", *words, **NO_COMPILING)

        directory = stoker.root / "examples/deepgemm" / template
        values = [f"{param}={value}" for param, value in (shape | {"sms": sms}).items()]
        report = stoker.json("compile", directory, *values, "--target", target, "-I", headers)
        assert report["status"] == "cached"
        manifest = json.loads((directory / "template.json").read_text())
        by_name = {arg["name"]: arg for arg in manifest["args"]}
        args = manifest["cuda"].get("args", manifest["args"])
        sizes = [parameter_size(by_name[arg] if isinstance(arg, str) else arg) for arg in args]
        assert [kernel["parameter_sizes"] for kernel in report["kernels"]] == [sizes]

    batched = machine_code("kernel.cubin")
    run(stoker, nvcc, *words)
    assert machine_code("kernel.cubin") == batched and len(batched) == 1


@pytest.mark.parametrize("target", GPUS)
def test_a_models_layers_reach_the_templates(stoker, target):
    model = ["--model", stoker.root / "examples/models/deepseek-v3.json", "--max-tokens=64"]
    model += ["--tp=8", "--ep=8", "--template", stoker.root / "examples/deepgemm"]
    model += ["--target", target, f"--device=sm_count={GPUS[target][0]}"]
    report = stoker.json("prewarm", *model, "--check", status=1)
    assert len(report["missing"]) == report["distinct"] > 0
