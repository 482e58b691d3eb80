"""nvcc's front ends in standby compilers: every result is that of a plain compile."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HEADER = """#pragma once
#include <cassert>
namespace { __device__ int hidden; }
static __device__ __noinline__ int scaled(int x) { int early; return x * hidden; }
template <int kValue> __global__ void add(int* p) {
  int late; *p = late + scaled(kValue); assert(p);
}
"""
SOURCE = """#include <lib.cuh>
namespace { __global__ void own(int* p) { int unused; assert(*p); *p = scaled(%d); } }
void launch(int* p) { own<<<1, 1>>>(p); add<%d><<<1, 1>>>(p); }
"""


@pytest.fixture
def stoker(stoker):
    stoker.env |= {"STOKER_JIT_STANDBY_TIME": "600", "STOKER_JIT_DEBUG": "1"}
    stoker.write("include/lib.cuh", HEADER)
    yield stoker
    shutil.rmtree(stoker.directory / "store", ignore_errors=True)  # So the standbys leave.


def sections(file):
    """All but NVIDIA's notes, which hold the command line."""
    listing = subprocess.check_output(["readelf", "-SW", file], text=True, stderr=subprocess.PIPE)
    rows = re.findall(r"\] (\.\S+) +(\S+) +[0-9a-f]{16} (\w+) (\w+)", listing)
    data = Path(file).read_bytes()
    found = {
        name: data[int(at, 16) :][: int(size, 16)]
        for name, kind, at, size in rows
        if kind not in ("NOTE", "NOBITS")
    }
    assert any(name.startswith(".text") for name in found)
    return found


def answered(messages):
    return re.findall(r"a standby ran (\S+)", messages)


@pytest.mark.parametrize(
    ("flags", "front_ends"),
    [(["-cubin", "-G"], ["cicc"]), (["-c", "-lineinfo"], ["cudafe++", "cicc"])],
)
def test_sources_of_any_name_and_place_compile_as_with_nvcc(stoker, nvcc, flags, front_ends):
    def run(program, index, name):
        source = stoker.directory / name
        if program != nvcc:  # Line information holds the file's time.
            stoker.write(name, SOURCE % (index, index))
        words = [*flags, "-arch=sm_90", "-I../include", source, "-o", "out"]
        # The temporary files' names go into an object, and these are the ones that Stoker uses.
        words += ["--keep"] if program == nvcc else []
        done = subprocess.run(
            [program, *words], cwd=source.parent, env=stoker.env, text=True, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr, sections(source.parent / "out")

    wrapper = stoker.build / "bin/stoker-nvcc"
    assert answered(run(wrapper, 1, "a/one.cu")[0]) == []
    assert answered(run(wrapper, 2, "bb/second.cu")[0]) == front_ends
    messages, ours = run(wrapper, 3, "a-longer-directory/3.cu")
    assert answered(messages) == front_ends
    expected, theirs = run(nvcc, 3, "a-longer-directory/3.cu")
    assert re.sub(r"(?m)^stoker: .*\n", "", messages) == expected
    assert all(word in expected for word in ('"early"', '"late"', '"unused"'))
    assert ours == theirs


def test_kernels_are_the_same_with_and_without_a_standby_and_follow_their_headers(stoker):
    def run(value, *options, status=0):
        source = stoker.write("k.cu", "#include <lib.cuh>\n")
        words = ["--source", source, "--entry", f"add<{value}>", "-Iinclude", "--target", "sm_90a"]
        return stoker("compile", *words, "-o", "out", *options, status=status).stderr

    assert answered(run(1)) == []
    assert answered(run(2))[:2] == ["cc1plus", "cicc"]
    assert answered(run(3))[:2] == ["cc1plus", "cicc"]
    ours = sections("out")
    assert answered(run(3, "--cache-dir", "other")) == []
    assert sections("out") == ours

    # The fork of the preprocessor never opened the header, and its entry still depends on it.
    stoker.write("include/lib.cuh", HEADER.replace("int late;", "int late = 7;"))
    assert "cc1plus runs without a standby: a file has changed" in run(3)
    assert sections("out") != ours


def test_a_second_standby_starts_for_headers_that_go_well_beyond_the_firsts(stoker):
    stoker.write("include/long.cuh", "".join(f"int declared_{i}(int);\n" for i in range(60000)))
    for index, header in enumerate(["lib", "lib", "long", "long", "long"]):
        source = stoker.write("k.cu", f"#include <{header}.cuh>\n__global__ void k{index}() {{}}")
        done = stoker("compile", "--source", source, "-Iinclude", "--target", "sm_90a")
        assert "without a standby" not in done.stderr
        assert ("cicc" in answered(done.stderr)) == (index > 0)


def test_a_missing_header_is_reported_at_its_own_line(stoker):
    source = stoker.write("k.cu", "/* A\n   licence. */\n\n#include <absent.cuh>\nint x;\n")
    assert "k.cu:4:10: fatal error: absent.cuh" in stoker.error(
        "compile", "--source", source, "--target", "sm_90a"
    )


def test_a_plan_starts_with_one_kernel_and_a_failure_stays_its_own(stoker, fill):
    done = stoker("prewarm", fill(*range(10, 16), targets=["sm_90a"]), "-j1", "--json", status=1)
    report = json.loads(done.stdout)
    assert (report["compiled"], report["failed"]) == (5, 1)
    assert "thirteen is unlucky" in json.dumps(report["failures"])
    first = done.stderr.split("-ptx kernel.cu")[1]
    assert answered(first) == ["cc1plus", "cicc"]
    assert not first.startswith(" -o kernel.ptx -Xptxas=--version")  # As a batch's would.
