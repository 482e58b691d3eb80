"""`stoker check` and `stoker new`."""

import json
import os
import shutil
import subprocess
from urllib.parse import quote
from xml.etree import ElementTree

import pytest
from conftest import BUILD, ROOT, Stoker
from mistakes import ASCEND_HEADER, CUDA_HEADER, MISTAKES

needs_checker = pytest.mark.skipif(
    not (BUILD / "bin/stoker-check").exists(), reason="this build has no stoker-check"
)
BUILT_INS = sorted(path.parent.name for path in ROOT.glob("templates/kernels/*/template.json"))
EXAMPLES = sorted(str(path.parent) for path in ROOT.glob("examples/*/template.json"))

SCALE = """__global__ void scale(const float* x, float* y, float factor, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = factor * x[i];
}
"""


def findings(report, *severities):
    return [found for found in report["diagnostics"] if found["severity"] in severities]


def ascend_template(stoker, body, kind="__vector__", before="", name="k"):
    head = f"__global__ {kind} void k(GM_ADDR x, GM_ADDR y, uint32_t n)"
    stoker.write(f"{name}/k.asc", f"{ASCEND_HEADER}{before}\n{head} {{\nTPipe pipe;\n{body}\n}}\n")
    args = [{"name": "x", "tensor": "f16"}, {"name": "y", "tensor": "f16", "out": True}]
    section = {"source": "k.asc", "entry": "k", "blocks": 1}
    stoker.write(
        f"{name}/template.json",
        {"args": [*args, {"name": "n", "scalar": "u32"}], "ascend": section},
    )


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
            stoker.write(source, text + "".join(mistake.source(wrong) for mistake in mistakes))
            names = [f"{mistake.name}_{wrong}" for mistake in mistakes]
            for name, mistake in zip(names, mistakes, strict=True):
                stoker.write(f"{name}.json", mistake.template(wrong, source))
            stoker.write("plan.json", [{"template": f"./{name}.json"} for name in names])
            report = stoker.json("check", "plan.json", "--target", target, status=int(wrong))
            assert [kernel["name"] for kernel in report["kernels"]] == names
            for name in names:
                found[name] = [
                    {**one, "lines": (stoker.folder / one["file"]).read_text().splitlines()}
                    for one in report["diagnostics"]
                    if {"name": name, "target": target} in one["kernels"]
                ]
    return found


@needs_checker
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


@needs_checker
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


@needs_checker
def test_deepgemm_passes_and_a_missing_tensor_map_does_not(stoker, nvcc):
    headers = os.environ.get("STOKER_DEEPGEMM_INCLUDE")
    if not headers:
        pytest.skip("STOKER_DEEPGEMM_INCLUDE is not set")
    shutil.copytree(ROOT / "examples/deepgemm", ".", dirs_exist_ok=True)
    report = stoker.json("check", "plan-demo.json", "-I", headers)
    assert len(report["kernels"]) > 1
    assert findings(report, "error", "warning") == []
    assert [one["bytes"] for one in report["kernels"][0]["parameters"]][4:] == [4] + [128] * 4

    template = json.loads((stoker.folder / "fp8_gemm/template.json").read_text())
    template["args"].pop()
    stoker.write("fp8_gemm/template.json", template)
    assert (
        "parameter 'tensor_map_sfa'"
        in stoker("check", "./fp8_gemm", "-I", headers, status=1).stdout
    )


@needs_checker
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


@needs_checker
@pytest.mark.parametrize(
    ("body", "rule", "message"),
    [
        ("DataCopy(local<VECIN>(), global(x), n);", "copy-size", "known only at run time"),
        ("local<VECIN>(n);", "capacity", "depends on run-time values"),
        ("DataCopy(n ? local<VECIN>() : local<A1>(), global(x), 16);", "data-path", "be traced"),
        (
            "if (n) set_flag(PIPE_V, PIPE_S, 0); if (n) wait_flag(PIPE_V, PIPE_S, 0);",
            "flags",
            "often",
        ),
        ("void elsewhere(); SetFlag<HardEvent::V_S>(0); elsewhere();", "flow", "has no body"),
        ("(n ? local<VECIN>() : local<A1>()).SetValue(0, 1);", "data-path", "be traced"),
        ("static int once = (SetFlag<HardEvent::V_S>(0), 1);", "flow", "a static variable"),
        ("auto t = local<VECIN>(); Sigmoid(t, t);", "compile", "headers lack"),
        ("auto t = local<VECIN, bool>(); AscendC::Ands(t, t, t, 8);", "compile", "headers lack"),
        ("local<VECIN>().SetUserTag(1);", "compile", "headers lack"),
        ("using namespace matmul;", "compile", "headers lack"),
        ("if (n) DataCopy(local<VECIN>(), global(x), 512);", "tensor", "if it is, DataCopy takes"),
        (
            "auto t = local<VECIN>(); for (int i = 0; i < 8; ++i) { if (i >= n) return;"
            "DataCopy(t[i * 64], global(x), 64); }",
            "tensor",
            "if it is, DataCopy takes",
        ),
        ("AscendC::Novel<half> one = 1; one += 2;", "compile", "unless CANN has more"),
        ("auto* p = (float*)novel_intrinsic(0); *p = NOVEL_SIZE;", "flow", "novel_intrinsic"),
        ("DataCopyParams p(1, Novel(n), 0, 0);", "compile", "Novel"),
        ("struct S { int a; } s{1}; int S::*m = &S::a; n = s.*m;", "flow", "cannot follow"),
        ("pipe.Novel<half>();", "compile", "no member named 'Novel'"),
        ("auto t = local<VECIN>(); t = t + t;", "compile", "invalid operands"),
        ("auto t = local<VECIN>(); Exp<half, 15>(t, t, t, 8);", "compile", "no matching function"),
        ("auto t = local<VECIN>(); AscendC::Ceil(t, t, 8);", "compile", "unless CANN has more"),
        ("struct Plan {}; REGISTER_TILING_DEFAULT(Plan);", "compile", "may follow"),
        ("GET_TILING_DATA_WITH_STRUCT(mine::Plan, plan, x); n = plan.m;", "compile", "may follow"),
        ("[](__novel__ half* p, int at) { p[at] = 0; };", "compile", "__novel__"),
        ("GET_TILING_DATA(plan, x); auto all = plan; n = all.rows;", "compile", "may follow"),
        (
            "Cast(local<VECIN, hifloat8_t>(), local<VECIN>(), RoundMode::CAST_ROUND, 64);",
            "dtype",
            "hifloat8_t",
        ),
    ],
)
def test_what_cannot_be_decided_is_said(stoker, body, rule, message):
    ascend_template(stoker, body)
    report = stoker.json("check", "./k", "--target", "dav-3510")
    assert any(one["rule"] == rule and message in one["message"] for one in report["diagnostics"])
    assert report["not_checked"] == len(report["diagnostics"])


@needs_checker
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("AscendC::Sigmoid(); int rows = 0; n = rowz;", "'rowz'; did you mean 'rows'"),
        ("Sigmoid(); fractol();", "did you mean 'fractal'"),
        ('#include "acl/acl.h"\nn = nowhere;', "undeclared identifier 'nowhere'"),
        ("TCubeTiling tiling; n = tiling.M; float* p = 3;", "cannot initialize"),
        ("struct Mine {} mine; mine + mine;", "invalid operands"),
        ("struct MatmulType {}; struct MatmulType {};", "redefinition of 'MatmulType'"),
        ("struct Mine {} mine; mine.Sum();", "no member named 'Sum'"),
    ],
)
def test_a_mistake_in_the_users_own_names_is_an_error(stoker, body, message):
    ascend_template(stoker, body)
    (found,) = findings(stoker.json("check", "./k", "--target=dav-3510", status=1), "error")
    assert message in found["message"]


@needs_checker
@pytest.mark.parametrize(
    "change",
    [
        "count = AscendC::Novel(count) * 16;",
        "count += AscendC::NOVEL_SIZE;",
        "count = Novel::kSize;",
        "if (n) count = Novel::kSize; else count = 16;",
        "Novel(count);",
        "pipe.Novel(&count);",
        "void elsewhere(uint32_t&); elsewhere(count);",
        'asm("" : "=r"(count));',
    ],
)
def test_code_that_is_not_followed_leaves_no_stale_value(stoker, change):
    body = f"uint32_t count = 100;\n{change}\nDataCopy(local<VECIN>(), global(x), count);"
    ascend_template(stoker, body)
    assert stoker.json("check", "./k", "--target=dav-2201")["errors"] == 0


@needs_checker
@pytest.mark.parametrize(
    "call",
    [
        "Sigmoid(t, t, 64);",
        "Sigmoid<T, true>(t, t); Later(t);",
        "GM_ADDR rest = GetUserWorkspace(x); int64_t size = Novel(t) * 2;",
        "Exp<T, 15>(t, t, t, 8);",
        "t.Novel();",
        "t = t + t;",
        "uint32_t count = 9; count = t.Novel(); DataCopy(t, global<T>(x), count);",
        "asc_vf_call<square_all<T>>((__ubuf__ T*)t.GetPhyAddr());",
    ],
)
def test_a_call_that_the_headers_lack_hides_no_more_of_a_template(stoker, call):
    before = f"""
template <typename T> __simd_vf__ void square_all(__ubuf__ T* p) {{ Reg::RegTensor<T> r; }}
template <typename T> struct Op {{
  __aicore__ void Later(LocalTensor<T> t) {{ Silu(t, t); }}
  __aicore__ void Run(GM_ADDR x) {{
    LocalTensor<T> t = local<VECIN, T>();
    DataCopy(t, global<T>(x), 7);
    {call}
  }}
}};"""
    ascend_template(stoker, "Op<half>().Run(x);", before=before)
    report = stoker.json("check", "./k", "--target=dav-3510", status=1)
    assert [one["rule"] for one in findings(report, "error")] == ["copy-size"]
    assert report["not_checked"] > 0


@needs_checker
def test_a_launch_from_the_host_is_read_as_a_call(stoker):
    stoker.write("go.h", "#define GO(kernel) kernel<<<8, \\\n  nullptr, \\\nstream>>>(x)\n")
    kernel = """#include "go.h"
template <int kN> __global__ __vector__ void k(GM_ADDR x) {
  TPipe pipe; DataCopy(local<VECIN>(), global(x), kN); }
void go(uint8_t* x, void* stream) { k<16><<<(8 >> 1), nullptr, stream>>>(x); GO(k<9>); }
void untyped(void* x, void* stream) { GO(k<16>); }
"""
    stoker.write("k.asc", ASCEND_HEADER + kernel)
    command = ("check", "--source", "k.asc", "--target=dav-2201")
    report = stoker.json(*command, status=1)
    assert [one["errors"] for one in report["kernels"]] == [0, 1]
    assert [one["rule"] for one in findings(report, "error")] == ["copy-size"]

    stoker.write("k.asc", ASCEND_HEADER + kernel.replace(">>>(x)", ">>>(nowhere)"))
    shown = stoker(*command, status=1).stdout
    assert ":74: error: use of undeclared identifier 'nowhere'" in shown
    assert "<<<(8 >> 1), nullptr, stream>>>(nowhere)" in shown


@needs_checker
@pytest.mark.parametrize(
    "body",
    [
        'unsigned lane; asm("mov.u32 %0, %laneid;" : "=r"(lane)); *y = lane;',
        "struct Sum { float all = 0; }; __shared__ Sum sums[4]; *y = sums[0].all;",
        "auto old = __nv_atomic_fetch_add(y, 1, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE);",
    ],
)
def test_what_only_nvcc_accepts_is_no_error(stoker, nvcc, body):
    stoker.write("k.cu", f"__global__ void k(float* y) {{ {body} }}")
    report = stoker.json("check", "--source", "k.cu", "--target=sm_90a")
    assert any("nvcc may accept" in one["message"] for one in report["diagnostics"])


@needs_checker
def test_intrinsics_that_clang_lacks_are_declared_and_hide_no_typo(stoker, nvcc):
    text = """__global__ void k(float* y) {
  __stcs(y, __tanhf(__ldca(y) + __ldlu(y)));
  __stcg(reinterpret_cast<float4*>(y), make_float4(0, 0, 0, 0));
  __stwb(y, 1);
  __novel(y);
  *yy = 0;
}"""
    stoker.write("k.cu", text)
    report = stoker.json("check", "--source", "k.cu", "--target=sm_90a", status=1)
    found = [one for one in report["diagnostics"] if one["rule"] == "compile"]
    assert [(one["severity"], one["line"]) for one in found] == [("error", 6), ("not_checked", 5)]


@needs_checker
@pytest.mark.parametrize(
    ("dtype", "word"), [("f16", "float4"), ("f16", "unsigned"), ("i8", "int"), ("f32", "long")]
)
def test_a_tensor_may_be_taken_as_wider_words(stoker, dtype, word):
    stoker.write("k.cuh", f"__global__ void k(const {word}* x) {{}}")
    section = {"source": "k.cuh", "grid": [1], "block": [1]}
    stoker.write("template.json", {"args": [{"name": "x", "tensor": dtype}], "cuda": section})
    (found,) = stoker.json("check", ".", "--target=host")["diagnostics"]
    assert (found["severity"], found["rule"]) == ("not_checked", "arguments")


@needs_checker
def test_code_that_is_never_read_is_named(stoker):
    body = "if constexpr (g_coreType == AIC) DataCopy(global(y), local<A2>(), 16);"
    ascend_template(stoker, body, "__aicore__")
    (found,) = stoker.json("check", "./k", "--target=dav-2201")["diagnostics"]
    assert (found["severity"], found["rule"]) == ("not_checked", "core-kind")

    stoker.write("k.asc", ASCEND_HEADER + "__global__ __cube__ void k(TCubeTiling tiling) {}")
    for entry in ([], ["--entry=k"]):
        report = stoker.json("check", "--source", "k.asc", "--target=dav-2201", *entry)
        assert [one["rule"] for one in findings(report, "not_checked")] == ["compile", "entry"]

    pattern = "template <typename T> __global__ void fill(T* y) { *y = 0; }\n"
    for rest, status, severity in ((SCALE, 0, "not_checked"), ("", 1, "error")):
        stoker.write("k.cu", pattern + rest)
        report = stoker.json("check", "--source", "k.cu", "--target=host", status=status)
        (found,) = [one for one in report["diagnostics"] if one["rule"] == "entry"]
        assert (found["severity"], found["line"]) == (severity, 1)
        assert "'fill<...>'" in found["message"]


@needs_checker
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


@needs_checker
def test_a_scalar_that_is_given_decides_more(stoker):
    ascend_template(stoker, "DataCopy(local<VECIN>(), global(x), n);")
    assert stoker.json("check", "./k", "n=64", "--target", "dav-2201")["diagnostics"] == []
    assert (
        "drops the last 2" in stoker("check", "./k", "n=65", "--target=dav-2201", status=1).stdout
    )


@needs_checker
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


@needs_checker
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


@needs_checker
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


@needs_checker
def test_without_a_toolkit_cuda_is_read_with_stokers_headers(stoker):
    stoker.env["CUDA_HOME"] = str(stoker.folder)
    stoker.write("k.cu", SCALE + "void launch() { scale<<<1, 1>>>(0, 0, 0, 0); }")
    report = stoker.json("check", "--source", "k.cu")
    assert [one["name"] for one in report["kernels"][0]["parameters"]] == ["x", "y", "factor", "n"]
    assert any("no CUDA toolkit" in one["message"] for one in findings(report, "not_checked"))


@needs_checker
def test_a_source_as_people_save_it_keeps_its_lines(stoker):
    text = "// A comment\r\n__global__ void k(float* y) {\r\n  *y = UNDECLARED;\r\n}\r\n"
    (stoker.folder / "k.cu").write_bytes(text.encode("utf-16"))
    (found,) = findings(
        stoker.json("check", "--source", "k.cu", "--target=host", status=1), "error"
    )
    assert (found["file"], found["line"], found["column"]) == ("k.cu", 3, 8)
    stoker("check", "--source", "k.cu", "--target=host", "-DUNDECLARED=1")


@needs_checker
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


@needs_checker
@pytest.mark.parametrize("has_toolkit", [True, False])
def test_clangd_reads_a_template_with_the_compile_commands(stoker, has_toolkit):
    clangd = shutil.which("clangd-22")
    if clangd is None:
        pytest.skip("there is no clangd-22 in PATH")
    if not has_toolkit:
        stoker.env["CUDA_HOME"] = str(stoker.folder)
    shutil.copytree(ROOT / "templates/kernels/rmsnorm", "my norm")
    other = {"directory": "/", "file": "other.cpp", "command": "c++ other.cpp"}
    stoker.write("my norm/compile_commands.json", [other])
    report = stoker.json("check", "./my norm", "--compile-commands")
    assert json.loads((stoker.folder / report["file"]).read_text())[0] == other

    def errors_in(file):
        command = [clangd, f"--check={file}", "--check-locations=false", "--log=error"]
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


@needs_checker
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
    assert draft == json.loads((stoker.folder / "t/template.json").read_text())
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


@needs_checker
def test_new_finds_an_ascend_kernels_outputs_by_its_copies(stoker):
    draft = stoker.json("new", "t", "--from", ROOT / "examples/ascend_matmul/matmul.asc")[
        "template"
    ]
    assert [arg["name"] for arg in draft["args"] if arg.get("out")] == ["c"]
    assert draft["ascend"]["entry"] == "matmul<{{dtype}}, {{n}}, {{k}}>"


def test_without_the_checker_check_says_what_it_needs(stoker):
    stoker.program = shutil.copy(stoker.program, stoker.folder)
    stoker.env["PATH"] = str(stoker.folder)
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
