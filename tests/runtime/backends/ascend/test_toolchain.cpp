#include <algorithm>

#include <stoker/stoker.hpp>

#include "base/elf.hpp"
#include "base/text.hpp"
#include "runtime/backends/ascend/object.hpp"
#include "tests/runtime/backends/ascend/installation.hpp"
#include "tests/support/check.hpp"

using namespace stoker;
using namespace stoker::test;

namespace {

const Source kFill = {.text = R"(
struct Tile { int rows, cols; };
template <typename T, int kValue>
__global__ __mix__(1, 2) void fill(char flag, Tile tile, __gm__ T* out) { *out = kValue; }
)",
                      .entry = "fill<float, 3>"};

struct Machine {
  explicit Machine(const std::string& release = "9.2") : cann(doubles::cann_stand_in(release)) {}

  // A new Runtime each time, as after a restart.
  Binary compile(const Source& source, const std::string& target = "dav-2201") {
    TextMap all = settings;
    all.insert({{"CACHE_DIR", directory / "cache"}, {"PRINT_COMPILER_COMMAND", "1"}});
    return Runtime({.settings = all,
                    .environment = TextMap{{"ASCEND_HOME_PATH", cann}},
                    .log = [&](LogLevel, std::string_view line) { log.append(line).append("\n"); }})
        .compile(source, target);
  }

  TempDirectory directory;
  fs::path cann;
  TextMap settings;
  std::string log;
};

}  // namespace

TEST_CASE("both chips are compiled and linked with the documented commands") {
  Machine machine;
  for (const std::string target : {"dav-3510", "dav-2201"}) {
    const Binary binary = machine.compile(kFill, target);
    CHECK(binary.was_compiled);
    CHECK(binary.symbol == "_Z4fillIfLi3EEvc4TilePT_");
    CHECK(binary.kernels.at(0).parameter_sizes == std::vector<std::uint32_t>{1, 8, 8});
    CHECK_CONTAINS(
        machine.log,
        "bin/bisheng --npu-arch=" + target +
            " --cce-aicore-only -O2 -std=c++20 -mllvm -cce-aicore-dcpreload-args=false -I");
    CHECK_FALSE(machine.compile(kFill, target).was_compiled);
  }
  CHECK_CONTAINS(machine.log, kHostDirectory + "/asc/include/adv_api kernel.asc -o kernel.rel.o");
  CHECK_CONTAINS(
      machine.log,
      "bin/ld.lld -m aicorelinux -Ttext 0 --no-mmap-output-file kernel.rel.o -o kernel.o");
}

TEST_CASE(
    "arguments are not preloaded, unless the flags ask for it or bisheng has no such option") {
  Machine machine;
  Source source = kFill;
  source.flags = {"-mllvm", "-cce-aicore-dcpreload-args=true"};
  machine.compile(source);
  CHECK_FALSE(contains(machine.log, "dcpreload-args=false"));

  Machine old("8.5");
  old.compile(kFill);
  const std::string last_compile = old.log.substr(old.log.rfind("bin/bisheng"));
  CHECK_FALSE(contains(last_compile, "dcpreload"));
  CHECK_CONTAINS(error_of([&] { old.compile(source); }), "Unknown command line argument");
}

TEST_CASE("a compiler that records no parameters is made to tell the entry's") {
  const Binary binary = Machine("8.5").compile(kFill);
  const auto parameters =
      backends::ascend::read_object(binary.bytes).kernels.at(0).parameters.value();
  REQUIRE(parameters.size() == 3);
  CHECK(parameters[1].size == 8);
  CHECK(parameters[1].alignment == 4);
  CHECK(parameters[2].alignment == 8);
}

TEST_CASE("a header that either pass reads is never stale") {
  Machine machine;
  const fs::path headers = machine.directory / "odd $name, here";
  const Source source = {.text = R"(
#ifdef __DAV_CUBE__
#include <cube/outer.h>
#else
constexpr int kValue = 0;
#endif
#if 0
#include <unused.h>
#endif
__global__ __mix__(1, 1) void put(__gm__ int* out) { *out = kValue; }
)",
                         .include_dirs = {headers}};
  write_file(headers / "cube/outer.h", "#include \"inner.h\"\n");
  write_file(headers / "cube/inner.h", "constexpr int kValue = 1;\n");
  write_file(headers / "unused.h", "\n");
  const Binary before = machine.compile(source);
  write_file(headers / "unused.h", "// No pass reads this.\n");
  CHECK_FALSE(machine.compile(source).was_compiled);

  write_file(headers / "cube/inner.h", "constexpr int kValue = 2;\n");
  const Binary after = machine.compile(source);
  CHECK(after.was_compiled);
  CHECK(after.bytes != before.bytes);
}

TEST_CASE("the compiler is known by the time of its build, and not by its place") {
  Machine machine;
  machine.compile(kFill);
  machine.cann = machine.directory / "moved";
  install_cann(machine.cann, "9.2");
  CHECK_FALSE(machine.compile(kFill).was_compiled);
  machine.cann = machine.directory / "rebuilt";
  install_cann(machine.cann, "9.2", "built=2026-09-01T08:00:00+08:00\n");
  CHECK(machine.compile(kFill).was_compiled);
}

TEST_CASE("a wrapper script serves as the compiler, and does not hide an upgrade") {
  Machine machine;
  machine.cann = machine.directory / "cann";
  install_cann(machine.cann, "9.2");
  const fs::path compiler = machine.cann / "bin/bisheng";
  write_script(machine.directory / "wrapper", "exec '" + compiler.string() + "' \"$@\"");
  machine.settings["BISHENG_COMPILER"] = machine.directory / "wrapper";
  CHECK(machine.compile(kFill).was_compiled);
  CHECK_CONTAINS(machine.log, "wrapper --npu-arch");
  CHECK_FALSE(machine.compile(kFill).was_compiled);
  write_file(compiler, read_file(compiler) + "patched");
  CHECK(machine.compile(kFill).was_compiled);
}

TEST_CASE("debug information, listings, defines and linker flags take effect") {
  const auto has_lines = [](const Binary& binary) {
    return elf::File(binary.bytes).find(".debug_line") != nullptr;
  };
  Machine machine;
  Source source = kFill;
  source.entry = "fill<ELEMENT, 3>";
  source.flags = {"-DELEMENT=short", "--npu-arch=dav-2201", "-mllvm",
                  "-enable-hiipu-vf-loop-unroll"};
  machine.settings = {
      {"KERNEL_DEBUG_INFO", "1"}, {"DUMP_ASM", "1"}, {"DUMP_DIR", machine.directory / "dump"}};
  const Binary binary = machine.compile(source);
  CHECK(binary.symbol == "_Z4fillIsLi3EEvc4TilePT_");
  CHECK(has_lines(binary));
  CHECK(std::ranges::any_of(
      fs::recursive_directory_iterator(machine.directory / "dump"), [&](const fs::path& file) {
        return file.extension() == ".s" && contains(read_file(file), binary.symbol);
      }));

  machine.settings.erase("DUMP_ASM");
  const fs::path script = machine.directory / "layout.ld";
  write_file(script, "/* one */");
  source.link_flags = {"--strip-debug", "--script=" + script.string()};
  CHECK_FALSE(has_lines(machine.compile(source)));
  CHECK_FALSE(machine.compile(source).was_compiled);
  write_file(script, "/* two */");
  CHECK(machine.compile(source).was_compiled);
}

TEST_CASE("what cannot be compiled is refused in the compiler's own words") {
  Machine machine;
  const auto problem = [&](const Source& source, const std::string& target = "dav-2201") {
    return error_of([&] { machine.compile(source, target); });
  };
  CHECK_CONTAINS(problem({.text = "int broken = missing;", .name = "mine.asc"}), "mine.asc:1");
  CHECK_CONTAINS(problem({.text = "void helper() {}", .entry = "helper"}),
                 "not a __global__ kernel");
  CHECK_CONTAINS(problem({.text = kFill.text, .flags = {"--fast"}}), "unknown argument: '--fast'");
  CHECK_CONTAINS(problem({.text = kFill.text, .link_flags = {"-lm"}}),
                 "ld.lld: error: unknown argument");
  CHECK_CONTAINS(problem({.text = kFill.text, .flags = {"--npu-arch=dav-3510"}}),
                 "contradicts the target");
  CHECK_CONTAINS(problem({.text = kFill.text, .flags = {"-o", "x"}}), "-o is not allowed");
  CHECK_CONTAINS(problem(kFill, "dav-1001"), "dav-2201, dav-3510");
  machine.cann = doubles::cann_stand_in("8.5");
  CHECK_CONTAINS(problem(kFill, "dav-3510"), "unsupported --npu-arch 'dav-3510'");
}
