"""`stoker check`: its verdicts and its output."""

import json
import os
import shutil
from urllib.parse import quote
from xml.etree import ElementTree

import pytest
from checking import SCALE, ascend_template, findings
from conftest import ROOT, Stoker
from mistakes import ASCEND_HEADER, C_API_HEADER, CUDA_HEADER, MISTAKES

BUILT_INS = sorted(path.parent.name for path in ROOT.glob("templates/kernels/*/template.json"))
EXAMPLES = sorted(str(path.parent) for path in ROOT.glob("examples/*/template.json"))


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    """Each mistake's diagnostics, and its twin's. Those of a target share one parse."""
    stoker = Stoker(tmp_path_factory.mktemp("mistakes"), tmp_path_factory.mktemp("temporary"))
    found = {}
    for target in sorted({mistake.target for mistake in MISTAKES}):
        mistakes = [mistake for mistake in MISTAKES if mistake.target == target]
        is_cuda = target.startswith("sm_")
        for wrong in (True, False):
            source = f"{target}_{wrong}.{'cuh' if is_cuda else 'asc'}"
            text = CUDA_HEADER if is_cuda else ASCEND_HEADER
            text += C_API_HEADER if target == "dav-3510" else ""
            stoker.write(source, text + "".join(mistake.source(wrong) for mistake in mistakes))
            names = [f"{mistake.name}_{wrong}" for mistake in mistakes]
            for name, mistake in zip(names, mistakes, strict=True):
                stoker.write(f"{name}.json", mistake.template(wrong, source))
            stoker.write("plan.json", [{"template": f"./{name}.json"} for name in names])
            report = stoker.json("check", "plan.json", "--target", target, status=int(wrong))
            assert [kernel["name"] for kernel in report["kernels"]] == names
            for name in names:
                found[name] = [
                    {**one, "lines": (stoker.directory / one["file"]).read_text().splitlines()}
                    for one in report["diagnostics"]
                    if {"name": name, "target": target} in one["kernels"]
                ]
    return found


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake.name)
def test_a_mistake_is_found_on_its_line_and_its_twin_is_clean(verdicts, mistake):
    assert [one["message"] for one in verdicts[f"{mistake.name}_False"]] == []
    found = verdicts[f"{mistake.name}_True"]
    assert [(one["severity"], one["rule"]) for one in found] == [(mistake.severity, mistake.rule)]
    assert mistake.message in found[0]["message"]
    *above, line = found[0]["lines"][: found[0]["line"]]
    if mistake.at:
        assert found[0]["file"] == f"{mistake.name}_True.json"
        assert line.strip().startswith(mistake.at)
    else:
        assert line.endswith("//!")
        assert [text for text in above if text.startswith("namespace")][-1].split()[
            1
        ] == mistake.name


@pytest.mark.parametrize("template", BUILT_INS + EXAMPLES)
def test_built_ins_and_examples_are_clean_on_each_target(stoker, template):
    stoker.env["STOKER_JIT_ON_MISS"] = "fallback"
    report = stoker.json("check", template)
    assert findings(report, "error", "warning") == []
    assert all(skipped["reason"].endswith(")") for skipped in report["skipped"])  # By `require`.
    if any(kernel["target"] == "sm_90a" for kernel in report["kernels"]):
        others = stoker.json(
            "check", template, "--target=sm_80", "--target=sm_100f", "--target=host"
        )
        assert findings(others, "error", "warning") == []
    # The rules that need a tensor's memory would pass by silence if it got lost.
    assert [one for one in report["diagnostics"] if one["rule"] in ("flow", "data-path")] == []
    for kernel in report["kernels"]:
        assert kernel["target"] == "sm_90a" or any(move["to"] == "GM" for move in kernel["moves"])


def test_deepgemm_passes_and_a_missing_tensor_map_does_not(stoker, nvcc):
    headers = os.environ["STOKER_DEEPGEMM_INCLUDE"]
    shutil.copytree(ROOT / "examples/deepgemm", ".", dirs_exist_ok=True)
    report = stoker.json("check", "plan-demo.json", "-I", headers)
    assert len(report["kernels"]) > 1
    assert findings(report, "error", "warning") == []
    assert [one["bytes"] for one in report["kernels"][0]["parameters"]][4:] == [4] + [128] * 4

    template = json.loads((stoker.directory / "fp8_gemm/template.json").read_text())
    template["args"].pop()
    stoker.write("fp8_gemm/template.json", template)
    assert (
        "parameter 'tensor_map_sfa'"
        in stoker("check", "./fp8_gemm", "-I", headers, status=1).stdout
    )


def test_a_diagnostic_has_its_line_a_caret_and_the_calls_that_lead_to_it(stoker):
    helper = (
        "__aicore__ void fetch(GM_ADDR x) {\n\t/* é */ DataCopy(local<VECIN>(), global(x), 9);\n}"
    )
    ascend_template(stoker, "fetch(x);", before=helper, name="a b")
    line = ASCEND_HEADER.count("\n") + 2
    result = stoker("check", "./a b", "--target", "host-dav-2201", status=1)
    assert result.stdout.splitlines()[:5] == [
        "In a b for dav-2201:",
        f"a b/k.asc:{line}:11: error: DataCopy rounds 18 bytes down to 0, and drops the last 18; "
        "use DataCopyPad, or round the count up [copy-size]",
        f"   {line} | \t/* é */ DataCopy(local<VECIN>(), global(x), 9);",
        "      | \t        ^~~~~~~~",
        f"a b/k.asc:{line + 4}:1: note: in this call of fetch",
    ]
    assert "found 1 error" in result.stderr

    run = json.loads(stoker("check", "./a b", "--sarif", status=1).stdout)["runs"][0]
    (found,) = run["results"]  # Once for both chips.
    assert (
        run["tool"]["driver"]["rules"][found["ruleIndex"]]["id"] == found["ruleId"] == "copy-size"
    )
    assert found["level"] == "error"
    assert found["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b/k.asc"},
        "region": {"startLine": line, "startColumn": 10, "endColumn": 18},
    }


@pytest.mark.parametrize(
    ("dtype", "word"), [("f16", "float4"), ("f16", "unsigned"), ("i8", "int"), ("f32", "long")]
)
def test_a_tensor_may_be_taken_as_wider_words(stoker, dtype, word):
    stoker.write("k.cuh", f"__global__ void k(const {word}* x) {{}}")
    section = {"source": "k.cuh", "grid": [1], "block": [1]}
    stoker.write("template.json", {"args": [{"name": "x", "tensor": dtype}], "cuda": section})
    (found,) = stoker.json("check", ".", "--target=host")["diagnostics"]
    assert (found["severity"], found["rule"]) == ("not_checked", "arguments")


def test_names_and_paths_stay_text(stoker):
    name = "核 '\"<b>&{0}[a](b)\x1b\uffff#"
    ascend_template(stoker, "DataCopy(global(y), local<VECOUT>(), 9);", name=name)
    command = ("check", f"./{name}", "--target=dav-2201")
    stoker(*command, "--svg", "chip.svg", status=1)
    words = [node.text for node in ElementTree.parse("chip.svg").findall(".//{*}text")]
    assert words[0] == "核 '\"<b>&{0}[a](b)??#"
    assert stoker.json(*command, status=1)["diagnostics"][0]["file"] == f"{name}/k.asc"
    (found,) = json.loads(stoker(*command, "--sarif", status=1).stdout)["runs"][0]["results"]
    assert "&{{0}}[a] (b)" in found["message"]["text"]
    uri = found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert uri == quote(f"{name}/k.asc")


def test_a_scalar_that_is_given_decides_more(stoker):
    ascend_template(stoker, "DataCopy(local<VECIN>(), global(x), n);")
    assert stoker.json("check", "./k", "n=64", "--target", "dav-2201")["diagnostics"] == []
    assert (
        "drops the last 2" in stoker("check", "./k", "n=65", "--target=dav-2201", status=1).stdout
    )


def test_bytes_and_signs_are_judged_by_what_is_known(stoker):
    stoker.write("k.cuh", "__global__ void k(char* x, unsigned a, unsigned b, unsigned c) {}")
    scalars = [{"name": name, "scalar": "i32"} for name in "abc"]
    template = {
        "dims": {"a": {}, "b": {"min": -1}},
        "args": [{"name": "x", "tensor": "f32"}, *scalars],
    }
    stoker.write(
        "template.json", {**template, "cuda": {"source": "k.cuh", "grid": [1], "block": [1]}}
    )
    found = stoker.json("check", ".", "--target=host")["diagnostics"]
    assert [(one["severity"], one["message"].split("'")[1]) for one in found] == [
        ("warning", "b"),
        ("not_checked", "x"),
        ("not_checked", "c"),
    ]


def test_correct_idioms_raise_nothing(stoker):
    before = """
struct Guard {
  __aicore__ Guard() { SetFlag<HardEvent::V_S>(3); }
  __aicore__ ~Guard() { WaitFlag<HardEvent::V_S>(3); }
};
__aicore__ uint32_t depth(uint32_t n) { return n == 0 ? 0 : 1 + depth(n - 1); }"""
    body = """
TQue<VECIN, 1> queues[2];
for (auto& queue : queues) pipe.InitBuffer(queue, 1, 512);
LocalTensor<half> bias;
if (n > 4) bias = local<VECCALC>();
union { float real; uint32_t bits; } pun;
pun.bits = 1;
pun.real = 0;
uint32_t count = 1;
__builtin_memcpy(&count, x, 4);
for (uint32_t i = 0; i < 100000; ++i) {
  Guard guard;
  if (i == n) break;
  auto tile = queues[i % 2].AllocTensor<half>();
  DataCopy(tile, global(x), (n + 15) / 16 * 16);
  if (n > 4) Add(tile[pun.bits], tile[count], bias, 16 * depth(3));
  queues[i % 2].FreeTensor(tile);
}
if constexpr (g_coreType == AIC) DataCopy(global(y), local<A2>(), 3);
half sum = 1;
sum += half(2);
auto rows = local<VECOUT>();
for (uint32_t i = 0; i < 4; ++i) {
  if (i >= n) return;
  DataCopy(rows[i * 64], global(x), 64);
}
assert(false);"""
    ascend_template(stoker, body, before=before)
    assert stoker.json("check", "./k")["diagnostics"] == []


@pytest.mark.parametrize("target", ["sm_90a", "host"])
def test_a_library_hides_neither_the_signature_nor_its_shared_memory(stoker, target):
    stoker.write(
        "library/tiles.cuh",
        """__device__ inline float odd() { return only_nvcc_knows_this(); }
           __device__ inline float* tile() { __shared__ float words[16384]; return words; }""",
    )
    stoker.write("k/k.cuh", "#include <tiles.cuh>\n__global__ void k(int* y) { *y = *tile(); }")
    section = {"source": "k.cuh", "entry": "k", "grid": [1], "block": [1]}
    stoker.write("k/template.json", {"args": [{"name": "y", "tensor": "f32"}], "cuda": section})
    report = stoker.json("check", "./k", "-I", "library", "--target", target, status=1)
    assert [(one["severity"], one["rule"]) for one in report["diagnostics"]] == [
        ("error", "arguments"),
        ("error", "launch"),
        ("not_checked", "compile"),
    ]


def test_without_a_toolkit_cuda_is_read_with_stokers_headers(stoker):
    stoker.env["CUDA_HOME"] = str(stoker.directory)
    stoker.write("k.cu", SCALE + "void launch() { scale<<<1, 1>>>(0, 0, 0, 0); }")
    report = stoker.json("check", "--source", "k.cu")
    assert [one["name"] for one in report["kernels"][0]["parameters"]] == ["x", "y", "factor", "n"]
    assert any("no CUDA toolkit" in one["message"] for one in findings(report, "not_checked"))


def test_a_source_as_people_save_it_keeps_its_lines(stoker):
    text = "// A comment\r\n__global__ void k(float* y) {\r\n  *y = UNDECLARED;\r\n}\r\n"
    (stoker.directory / "k.cu").write_bytes(text.encode("utf-16"))
    (found,) = findings(
        stoker.json("check", "--source", "k.cu", "--target=host", status=1), "error"
    )
    assert (found["file"], found["line"], found["column"]) == ("k.cu", 3, 8)
    stoker("check", "--source", "k.cu", "--target=host", "-DUNDECLARED=1")


def test_explain_shows_the_flow_and_the_fill_and_draws_them(stoker):
    mix = ROOT / "examples/ascend_mix"
    result = stoker("check", mix, "--explain", "--svg", "chip.svg")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "GM a -> L1 a1_ MTE2 DataCopy tile_product.hpp:80" in lines
    assert any(line.startswith("L0C sums_ -> UB buffer FIX Fixpipe") for line in lines)
    assert "L0A [########################] 65,536 of 65,536 bytes (100%)" in lines
    assert "skipped dav-2201" in result.stdout
    words = [node.text for node in ElementTree.parse("chip.svg").findall(".//{*}text")]
    assert sorted(word for word in words if word in ("MTE1", "MTE2", "MTE3", "FIX")) == [
        *("FIX", "MTE1", "MTE1", "MTE2", "MTE2", "MTE3")
    ]

    ascend_template(stoker, "DataCopy(global(y), local<A1>(), 16);", "__cube__", name="<&>")
    stoker("check", "./<&>", "--svg", "chip.svg", status=1)
    words = [node.text for node in ElementTree.parse("chip.svg").findall(".//{*}text")]
    assert (words.count("<&>"), words.count("no path"), words.count("MTE3")) == (2, 1, 1)


def test_without_the_checker_check_says_what_it_needs(stoker):
    stoker.program = shutil.copy(stoker.program, stoker.directory)
    stoker.env["PATH"] = str(stoker.directory)
    report = stoker.json("check", "rmsnorm", status=1)
    assert report["error_kind"] == "toolchain"
    assert "libclang-22-dev" in report["error"]
    assert report["diagnostics"] == []
    shutil.copytree(ROOT / "examples/ascend_matmul", ".", dirs_exist_ok=True)
    sources = stoker.json("check", "--compile-commands")["sources"]
    assert sources == ["matmul.asc", "tile_product.hpp"]


def test_wrong_requests_are_refused(stoker):
    stoker.write("plan.json", [{"template": "rmsnorm"}])
    assert "expected a TEMPLATE" in stoker.error("check", status=2)
    assert "takes no values" in stoker.error("check", "plan.json", "cols=4", status=2)
    assert "excludes" in stoker.error("check", "rmsnorm", "--sarif", "--explain", status=2)
    assert "did you mean 'cols'" in stoker.error("check", "rmsnorm", "col=4")
    assert "Ascend chip" in stoker.error("check", "rmsnorm", "--target=sm_80", "--svg=a.svg")
    assert "built in" in stoker.error("check", "rmsnorm", "--compile-commands")
