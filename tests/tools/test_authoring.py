"""`stoker new`, and the compile commands for a template's editor."""

import json
import shutil
import subprocess

import pytest
from checking import SCALE
from conftest import ROOT


@pytest.mark.parametrize("has_toolkit", [True, False])
def test_clangd_reads_a_template_with_the_compile_commands(stoker, has_toolkit):
    if not has_toolkit:
        stoker.env["CUDA_HOME"] = str(stoker.directory)
    shutil.copytree(ROOT / "templates/kernels/rmsnorm", "my norm")
    other = {"directory": "/", "file": "other.cpp", "command": "c++ other.cpp"}
    stoker.write("my norm/compile_commands.json", [other])
    report = stoker.json("check", "./my norm", "--compile-commands")
    assert json.loads((stoker.directory / report["file"]).read_text())[0] == other

    def errors_in(file):
        command = ["clangd-22", f"--check={file}", "--check-locations=false", "--log=error"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert (result.returncode == 0) == (result.stderr == ""), result.stderr
        return result.stderr

    assert errors_in("my norm/rmsnorm.cuh") == ""
    if has_toolkit:
        assert errors_in("my norm/rmsnorm.asc") == ""
        with open("my norm/rmsnorm.asc", "a") as source:
            source.write("AscendC::TQeu<AscendC::TPosition::A1, 1> queue;\n")
        assert "no template named 'TQeu'" in errors_in("my norm/rmsnorm.asc")


def test_compile_commands_lie_where_clangd_finds_them_from_a_borrowed_source(stoker):
    stoker.write("src/k.cuh", '#include "mine.h"\n' + SCALE)
    for name in ("mine.h", "other.h", "other.cuh"):
        stoker.write(f"src/{name}", "")
    stoker.write("t/template.json", {"cuda": {"source": "../src/k.cuh", "entry": "scale"}})
    report = stoker.json("check", "./t", "--compile-commands")
    assert report["file"] == "src/compile_commands.json"
    assert report["sources"] == ["src/k.cuh", "src/mine.h"]


def test_new_drafts_a_template_that_checks_and_runs(stoker):
    stoker.write(
        "src/kernels.cuh",
        SCALE
        + """namespace mine {
             enum class Mode { plain, twice };
             template <typename T, Mode kMode, int kBlockSize = 64>
             __global__ __launch_bounds__(kBlockSize) void shift(const T* x, T* y, long n) {
               const long i = blockIdx.x * kBlockSize + threadIdx.x;
               if (i < n) y[i] = x[i] + T(kMode == Mode::twice ? 2 : 1);
             }
             }""",
    )
    assert "scale, mine::shift" in stoker.error("new", "t", "--from", "src/kernels.cuh")
    draft = stoker.json("new", "t", "--from", "src/kernels.cuh", "--entry", "shift")["template"]
    assert draft == json.loads((stoker.directory / "t/template.json").read_text())
    assert draft["params"] == {
        "dtype": {"type": "dtype"},
        "mode": {"type": "choice", "values": ["mine::Mode::plain", "mine::Mode::twice"]},
        "block_size": {"type": "int", "default": 64},
    }
    assert draft["args"] == [
        {"name": "x", "tensor": "dtype", "shape": ["n"]},
        {"name": "y", "tensor": "dtype", "shape": ["n"], "out": True},
        {"name": "n", "scalar": "i64"},
    ]
    assert draft["cuda"]["block"] == ["block_size"]
    assert stoker.json("check", "./t")["diagnostics"] == []
    (output,) = stoker.json("run", "./t", "mode=mine::Mode::twice", "--target=host")["outputs"]
    assert 1 <= output["min"] < output["max"] < 3
    assert "exists already" in stoker.error("new", "t", "--from", "src/kernels.cuh")


def test_new_takes_no_stride_for_a_size(stoker):
    stoker.write("k.cu", "__global__ void k(float* y, long rowStride, int cols) {}")
    assert list(stoker.json("new", "t", "--from", "k.cu")["template"]["dims"]) == ["cols"]


def test_new_finds_an_ascend_kernels_outputs_by_its_copies(stoker):
    draft = stoker.json("new", "t", "--from", ROOT / "examples/ascend_matmul/matmul.asc")[
        "template"
    ]
    assert [arg["name"] for arg in draft["args"] if arg.get("out")] == ["c"]
    assert draft["ascend"]["entry"] == "matmul<{{dtype}}, {{n}}, {{k}}>"
