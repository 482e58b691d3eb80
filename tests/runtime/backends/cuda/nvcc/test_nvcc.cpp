#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "tests/runtime/backends/cuda/nvcc/fixture.hpp"

using namespace stoker;
using namespace stoker::test;

namespace {

constexpr const char* kSimple = "template <int N> __global__ void k(int* p) { *p = N; }\n";

std::vector<std::string> files_below(const fs::path& directory) {
  std::vector<std::string> names;
  for (const auto& item : fs::recursive_directory_iterator(directory)) {
    if (item.is_regular_file()) names.push_back(item.path().filename());
  }
  return names;
}

}  // namespace

TEST_CASE("one bad specialization costs the others nothing") {
  Sandbox box;
  Runtime runtime(box.options());
  auto entries = instances(6);
  entries.emplace_back("missing<1>");
  entries.emplace_back("helper");
  const PrewarmReport report = runtime.prewarm(plan_of({.text = R"(
    __device__ void helper(int* p) { *p = 1; }
    template <int N> __global__ void k(int* p) {
      static_assert(N != 1, "one will not do");
      __shared__ int big[N == 3 ? 1 << 20 : 8];
      big[threadIdx.x] = *p;
      __syncthreads();
      *p = big[N];
      if (N == 4) asm volatile("no.such.instruction;");
    })"},
                                                       entries));
  CHECK(report.compiled == 3);
  REQUIRE(report.failures.size() == 5);
  CHECK_CONTAINS(report.failures[0].message, "one will not do");
  CHECK_CONTAINS(report.failures[1].message, "too much shared data");
  CHECK_CONTAINS(report.failures[2].message, "k<4>");
  CHECK_CONTAINS(report.failures[3].message, "\"missing\" is undefined");
  CHECK_CONTAINS(report.failures[4].message, "helper is not a __global__ function");
  CHECK(runtime.store().stats().entries == 3);
}

TEST_CASE("inline PTX with stray braces fails only its own kernel, in ptxas's words") {
  for (const char* stray : {"{", "}", "} {"}) {
    CAPTURE(stray);
    Sandbox box;
    const std::string text = fmt::format(R"(template <int N> __global__ void k(int* p) {{
      if (N == 1) asm volatile("{}");
      *p = N;
    }})",
                                         stray);
    const auto report = Runtime(box.options()).prewarm(plan_of({.text = text}, instances(3)));
    CHECK(report.compiled == 2);
    REQUIRE(report.failures.size() == 1);
    CHECK_CONTAINS(report.failures[0].message, "k<1>");
    CHECK_CONTAINS(report.failures[0].message, "syntax error");
  }
}

TEST_CASE("a batch that compiles cleanly leaves an empty log") {
  Sandbox box;
  Runtime runtime(box.options());
  CHECK(runtime.prewarm(plan_of({.text = kSimple}, instances(2))).batches == 1);
  const Binary binary = runtime.compile(Source{.text = kSimple, .entry = "k<1>"}, "sm_90a");
  CHECK_FALSE(binary.was_compiled);
  CHECK(binary.log == "");
}

TEST_CASE("source that is wrong for every entry is not compiled for each") {
  Sandbox box;
  const PrewarmReport report =
      Runtime(box.options()).prewarm(plan_of({.text = "#include <nowhere.h>"}, instances(12)));
  CHECK(report.batches == 2);
  REQUIRE(report.failures.size() == 12);
  CHECK_CONTAINS(report.failures[11].message, "nowhere.h");
}

TEST_CASE("a failed compile shows the compiler's words, and keeps the source") {
  Sandbox box;
  const std::string file =
      box.write("my kernels/bad.cu", "// one\n__global__ void k() { undeclared(); }\n");
  Runtime runtime(box.options());
  const std::string message =
      error_of<CompileError>([&] { runtime.compile(read_source(file), "sm_90a"); });
  CHECK_CONTAINS(message, file + "(2): error: identifier \"undeclared\" is undefined");
  CHECK_CONTAINS(read_file(message.substr(message.rfind("kept in ") + 8)), "undeclared();");
  CHECK(runtime.store().stats().entries == 0);
}

TEST_CASE("unchanged PTX needs no second ptxas run, wherever it stands in its batch") {
  Sandbox box;
  const std::string header = R"(
    #include <cstdio>
    template <int N> __global__ void k(float* p, int n) {
      for (int i = 0; i < n; ++i) if (p[i] > N) printf(N % 2 ? "odd" : "even"); else p[i] = sinf(p[i]);
    })";
  box.write("include/k.cuh", header);
  const Source source{.text = "#include <k.cuh>", .include_dirs = {box / "include"}};
  CHECK(Runtime(box.options()).prewarm(plan_of(source, instances(3))).compiled == 3);

  box.write("include/k.cuh", header + "\n__device__ inline int unused() { return 1; }");
  Runtime runtime(box.options());
  CHECK(runtime.prewarm(plan_of(source, {"k<3>", "k<2>", "k<1>"})).compiled == 3);
  CHECK(runtime.counters().assembled == 1);
  CHECK(runtime.prewarm(plan_of(source, {"k<0>"})).compiled == 1);
  CHECK(runtime.counters().assembled == 1);
}

TEST_CASE("text without an entry is compiled whole") {
  Sandbox box;
  Runtime runtime(box.options());
  const Binary binary = runtime.compile(
      {.text = "__global__ void a(int) {}\nextern \"C\" __global__ void b(char, double) {}"},
      "sm_80");
  CHECK(binary.symbol.empty());
  CHECK(binary.kernels.size() == 2);
  CHECK_CONTAINS(error_of<CompileError>([&] { runtime.compile({.text = kSimple}, "sm_80"); }),
                 "defines no kernel");
}

TEST_CASE("a template, the API and an engine's generated source reach one entry") {
  Sandbox box;
  box.write("include/lib/k.cuh", fmt::format("namespace lib {{ {} }}", kSimple));
  box.write("op/op.cuh",
            "#pragma once\n// The kernel.\n#include <lib/k.cuh>\nusing namespace lib;\n");
  box.write("op/template.json", R"({"name": "op", "params": {"n": {"type": "int"}},
      "cuda": {"source": "op.cuh", "entry": "k<{{n}}>", "flags": ["--expt-relaxed-constexpr"]}})");
  const Binary first = Runtime(box.options({{"INCLUDE_PATH", box / "include"}}))
                           .compile((box / "op").string(), {{"n", 7}}, "sm_90a");
  CHECK(first.was_compiled);

  const Binary second =
      Runtime(box.options())
          .compile({.text = "// Includes' hash value: 1234\n\n#include <lib/k.cuh>\n\nusing "
                            "namespace lib;\n\n"
                            "static void __instantiate_kernel() {\n  auto ptr = "
                            "reinterpret_cast<void*>(&k<\n    7\n  >);\n};\n",
                    .flags = {"-std=c++20", "--expt-relaxed-constexpr", "-O3",
                              "--gpu-architecture=sm_90a", "-I" + (box / "include").string()}},
                   "sm_90a");
  CHECK_FALSE(second.was_compiled);
  CHECK(second.key == first.key);
}

TEST_CASE("macros reach the source as text, ahead of CUDA's own headers") {
  Sandbox box;
  const std::string canary = box / "canary";
  const Binary binary =
      Runtime(box.options())
          .compile({.text = "static_assert(sizeof(TEXT) > 20 && PAIR(1, 2) == 3);\n"
                            "__global__ void k(int* p) { assert(p); }",
                    .flags = {"-DNDEBUG", "-D", "PAIR(a,b)=a+b", "-include", "assert.h"},
                    .defines = {{"TEXT", fmt::format("\"$(touch {0}), `touch {0}`\"", canary)}}},
                   "sm_90a");
  CHECK_FALSE(contains(binary.bytes, "__assertfail"));
  CHECK_FALSE(fs::exists(canary));
}

TEST_CASE("flags that cannot be honoured are refused by name") {
  Sandbox box;
  Runtime runtime(box.options());
  const auto refusal = [&](std::vector<std::string> flags, const char* target = "sm_90a") {
    return error_of<InputError>([&] {
      runtime.compile({.text = kSimple, .entry = "k<1>", .flags = std::move(flags)}, target);
    });
  };
  CHECK_CONTAINS(refusal({"-Xcompiler", "$(reboot)"}), "would hand to a shell");
  CHECK_CONTAINS(refusal({"--options-file", "more.txt"}), "would go unnoticed");
  CHECK_CONTAINS(refusal({"-arch=sm_80"}), "the target is sm_90a");
  CHECK_CONTAINS(refusal({"-rdc=true"}), "link step");
  CHECK_CONTAINS(refusal({"-rdc", "true"}), "link step");
  CHECK_CONTAINS(refusal({"--no-such-flag"}), "--no-such-flag");
  CHECK_CONTAINS(refusal({"-I"}), "needs a value");
  CHECK_CONTAINS(refusal({}, "sm_91"), "It knows sm_");
  CHECK_CONTAINS(refusal({}, "sm90a"), "did you mean 'sm_90a'");
}

TEST_CASE("DeepJIT's variables have their effect") {
  Sandbox box;
  const Source spilling{.text = R"(
    __global__ void k(float* p, int n) {
      float a[64];
      for (int i = 0; i < 64; ++i) a[i] = p[i * n];
      for (int r = 0; r < n; ++r) for (int i = 0; i < 64; ++i) a[i] = a[i] * a[(i + 7) % 64] + p[r];
      for (int i = 0; i < 64; ++i) p[i * n] = a[i];
    })",
                        .flags = {"-maxrregcount=24"}};
  const auto compile = [&](const std::string& variable, const Source& source,
                           const char* value = "1") {
    RuntimeOptions options = box.options();
    (*options.environment)["DJ_JIT_" + variable] = value;
    return Runtime(options).compile(source, "sm_90a");
  };
  const Source simple{.text = kSimple, .entry = "k<1>"};

  SUBCASE("the checks, also on a kernel from the store") {
    CHECK(compile("PTXAS_VERBOSE", spilling).kernels[0].spills > 0);
    CHECK_CONTAINS(box.log(), "bytes spill stores");
    CHECK_CONTAINS(error_of<CompileError>([&] { compile("CHECK_NO_SPILLS", spilling); }),
                   "spills registers");
    CHECK_CONTAINS(error_of<CompileError>([&] { compile("CHECK_NO_LOCAL_MEMORY", spilling); }),
                   "local memory");
    CHECK_CONTAINS(error_of<CompileError>([&] { compile("PTXAS_CHECK", spilling); }),
                   "local memory");
    CHECK_NOTHROW(compile("PTXAS_CHECK", simple));
  }
  SUBCASE("those that change the binary") {
    const Source standard{.text = "static_assert(__cplusplus == 201703); __global__ void k() {}"};
    CHECK(compile("CPP_STANDARD", standard, "17").was_compiled);
    CHECK_FALSE(contains(compile("PRINT_COMPILER_COMMAND", simple).bytes, ".debug_line"));
    CHECK_CONTAINS(box.log(), "-ptx kernel.cu");
    CHECK(contains(compile("WITH_LINEINFO", simple).bytes, ".debug_line"));
    CHECK_FALSE(compile("DEBUG", simple).was_compiled);
  }
  SUBCASE("dumps, also of a kernel that was stored without") {
    compile("DEBUG", simple);
    compile("DUMP_PTX", simple);
    CHECK(std::ranges::count(files_below(box / "cache/dumps"), "kernel.ptx") == 1);
    CHECK_FALSE(compile("DUMP_PTX", simple).was_compiled);

    box.script("bin/cuobjdump", "echo \"listing of $2\"");
    box.environment["PATH"] += ":" + (box / "bin").string();
    compile("DUMP_SASS", simple);
    CHECK(std::ranges::count(files_below(box / "cache/dumps"), "kernel.sass") == 1);
    compile("DUMP_ASM", simple);
    CHECK(std::ranges::count(files_below(box / "cache/dumps"), "kernel.sass") == 2);
    CHECK(std::ranges::count(files_below(box / "cache/dumps"), "kernel.ptx") == 2);
  }
}

TEST_CASE("nvcc is found where people have it") {
  Sandbox box;
  const fs::path real = real_nvcc(box);
  box.environment = {{"PATH", box / "bin"}};

  box.environment["CUDA_PATH"] = box / "toolkit";
  CHECK_CONTAINS(error_of<ToolchainError>([&] { real_nvcc(box); }),
                 "CUDA_PATH is " + (box / "toolkit").string());
  const std::string named = box.script("toolkit/bin/nvcc", "");
  CHECK(real_nvcc(box) == named);
  box.environment.erase("CUDA_PATH");

  // Through a link elsewhere, nvcc would not find its own headers.
  fs::create_directory(box / "bin");
  fs::create_symlink(real, box / "bin/nvcc");
  CHECK(fs::exists(fs::path(real_nvcc(box)).parent_path() / "nvcc.profile"));
  fs::remove(box / "bin/nvcc");

  const std::string wheel =
      box.script("venv/lib/python3.12/site-packages/nvidia/cu13/bin/nvcc", "");
  box.environment["VIRTUAL_ENV"] = box / "venv";
  CHECK(real_nvcc(box) == wheel);

  box.environment["STOKER_JIT_NVCC_COMPILER"] = "/no/such/nvcc";
  CHECK_CONTAINS(error_of<ToolchainError>([&] { real_nvcc(box); }),
                 "STOKER_JIT_NVCC_COMPILER names '/no/such/nvcc'");
}

TEST_CASE("a toolkit hits and compiles from a directory with any name") {
  Sandbox box;
  CHECK(Runtime(box.options()).compile({.text = kSimple, .entry = "k<1>"}, "sm_90a").was_compiled);
  const fs::path moved = box / "工具 kit, \"$HOME\" `id` it's";
  fs::create_directory_symlink(fs::path(real_nvcc(box)).parent_path().parent_path(), moved);
  box.environment["CUDA_HOME"] = moved;
  Runtime runtime(box.options());
  CHECK_FALSE(runtime.compile({.text = kSimple, .entry = "k<1>"}, "sm_90a").was_compiled);
  CHECK(runtime.compile({.text = kSimple, .entry = "k<2>"}, "sm_90a").was_compiled);
  CHECK(runtime.store().stats().entries == 2);
}

TEST_CASE("a toolkit whose cicc is newer than its ptxas is refused") {
  Sandbox box;
  const fs::path real = fs::path(real_nvcc(box)).parent_path().parent_path();
  fs::create_directories(box / "kit/bin");
  fs::create_directories(box / "kit/nvvm");
  for (const char* file : {"bin/nvcc", "bin/nvcc.profile"})
    fs::copy(real / file, box / "kit" / file);
  for (const char* file : {"bin/ptxas", "nvvm/libdevice", "targets", "include"})
    fs::create_symlink(real / file, box / "kit" / file);
  box.script("kit/nvvm/bin/cicc", (real / "nvvm/bin/cicc").string() + R"( "$@" || exit
    for word; do case $word in *.ptx) sed -i 's/^.version .*/.version 99.9/' $word;; esac; done)");
  box.environment["CUDA_HOME"] = box / "kit";
  Runtime runtime(box.options({{"TARGET", "sm_90a"}}));
  CHECK_CONTAINS(
      error_of<ToolchainError>([&] { runtime.compile({.text = kSimple, .entry = "k<1>"}); }),
      "do not fit together");
  CHECK_FALSE(runtime.probe().can_compile);
}

TEST_CASE("a diagnosis compiles, so it finds headers that do not work") {
  Sandbox box;
  box.write("broken/cuda_runtime.h", "#error wrong release\n");
  box.settings["NVCC_COMPILER"] =
      box.script("nvcc", "exec " + real_nvcc(box) + " -I" + (box / "broken").string() + " \"$@\"");
  const BackendStatus status = Runtime(box.options()).diagnose().front();
  CHECK(status.toolchain.empty());
  CHECK_CONTAINS(status.toolchain_problem, "wrong release");
}
