#include <algorithm>
#include <map>

#include "base/elf.hpp"
#include "base/text.hpp"
#include "runtime/backends/cuda/cubin.hpp"
#include "tests/runtime/backends/cuda/driver/cubins.hpp"
#include "tests/support/check.hpp"

using namespace stoker;
using backends::cuda::read_cubin;
using Sizes = std::vector<std::uint32_t>;

namespace {

const std::vector<std::string> kTargets = {"sm_80", "sm_90a", "sm_100f"};

std::map<std::string, KernelInfo> by_symbol(std::string_view bytes) {
  std::map<std::string, KernelInfo> kernels;
  for (const KernelInfo& kernel : read_cubin(bytes)) kernels[kernel.symbol] = kernel;
  return kernels;
}

// The number before `unit` in what ptxas printed about a kernel, or 0.
std::int64_t reported(std::string_view log, const std::string& symbol, std::string_view unit) {
  log.remove_prefix(log.find("Function properties for " + symbol + "\n"));
  log = log.substr(0, log.find('\n', log.find("Used ")));
  const std::size_t end = log.find(unit);
  if (end == std::string_view::npos) return 0;
  log = trim(log.substr(0, end));
  return parse_integer(log.substr(log.rfind(' ') + 1)).value();
}

std::size_t offset_of(const std::string& bytes, std::string_view section) {
  return elf::File(bytes).find(section)->bytes.data() - bytes.data();
}

}  // namespace

TEST_CASE("registers, frames, spills and shared memory are those that ptxas reports") {
  for (const std::string& target : kTargets) {
    const test::Cubin& cubin = test::cubin_for(target);
    const std::vector<KernelInfo> kernels = read_cubin(cubin.bytes);
    CHECK(kernels.size() == (target == "sm_80" ? 8 : 9));  // The device function is not one.
    for (const KernelInfo& kernel : kernels) {
      CAPTURE(target);
      CAPTURE(kernel.symbol);
      const auto number = [&](std::string_view unit) {
        return reported(cubin.log, kernel.symbol, unit);
      };
      CHECK(kernel.registers == number("registers"));
      CHECK(kernel.local_bytes == number("bytes stack frame"));
      CHECK(kernel.static_shared_bytes == number("bytes smem"));
      CHECK(4 * kernel.spills == number("bytes spill stores") + number("bytes spill loads"));
    }
    auto named = by_symbol(cubin.bytes);
    CHECK(named["spilling"].spills > 0);
    CHECK(named["local_array"].local_bytes >= 400);
    CHECK(named["local_array"].spills == 0);
    CHECK(named["bounded"].static_shared_bytes == 400);
  }
}

TEST_CASE("parameters, launch bounds and clusters are those of the source") {
  for (const std::string& target : kTargets) {
    CAPTURE(target);
    const auto kernels = by_symbol(test::cubin_for(target).bytes);
    CHECK(kernels.at("nothing").parameter_sizes == Sizes{});
    CHECK(kernels.at("mixed").parameter_sizes == Sizes{1, 8, 2, 8, 128});
    CHECK(kernels.at("large").parameter_sizes == Sizes{5000, 8});
    CHECK(kernels.at("_Z8instanceILi7EEvPi").parameter_sizes == Sizes{8});
    CHECK(kernels.at("bounded").max_threads == 96);
    CHECK(kernels.at("mixed").max_threads == 0);
    CHECK_FALSE(kernels.at("mixed").cluster);
    if (target != "sm_80") CHECK(kernels.at("clustered").cluster == Dim3{2, 2, 1});
  }
}

TEST_CASE("a cubin that is cut anywhere is refused") {
  const std::string& whole = test::cubin_for("sm_90a").bytes;
  for (std::size_t missing = 1; missing <= whole.size(); missing += missing < 400 ? 1 : 61) {
    // On the heap, so that a sanitizer sees a read past the end.
    const std::vector<char> cut(whole.begin(), whole.end() - static_cast<std::ptrdiff_t>(missing));
    CHECK_THROWS_AS(read_cubin({cut.data(), cut.size()}), CompileError);
  }
}

TEST_CASE("a garbled cubin is refused or read, and nothing worse") {
  std::string bytes = test::cubin_for("sm_90a").bytes;
  const std::size_t code = offset_of(bytes, ".nv.callgraph");
  const std::size_t tables = elf::File(bytes).header().e_shoff;
  int refused = 0;
  int read = 0;
  for (std::size_t at = 0; at < bytes.size(); at += at < 64 ? 1 : 7) {
    if (at > code && at < tables) continue;
    bytes[at] = static_cast<char>(~bytes[at]);
    try {
      read += read_cubin(bytes).size() <= 10 ? 1 : 0;
    } catch (const CompileError&) {
      ++refused;
    }
    bytes[at] = static_cast<char>(~bytes[at]);
  }
  CHECK(refused > 100);
  CHECK(read > 100);
}

TEST_CASE("records that make no sense leave the parameters unknown, not wrong") {
  const std::string& whole = test::cubin_for("sm_90a").bytes;
  const std::size_t records = offset_of(whole, ".nv.info.mixed");
  const std::size_t last_parameter = whole.find(std::string("\x04\x17\x0c\x00", 4), records);
  const std::pair<std::size_t, char> changes[] = {
      {records, 9},                // An unknown format.
      {last_parameter + 1, 0x7e},  // A record of a newer kind.
      {last_parameter + 3, 0x7f},  // A length past the section's end.
      {last_parameter + 8, 0},     // An ordinal that occurs twice.
  };
  for (const auto& [at, value] : changes) {
    std::string bytes = whole;
    bytes[at] = value;
    const auto kernels = by_symbol(bytes);
    CHECK_FALSE(kernels.at("mixed").parameter_sizes);
    CHECK(kernels.at("large").parameter_sizes == Sizes{5000, 8});
  }
}

TEST_CASE("other files are not taken for cubins") {
  CHECK_CONTAINS(test::error_of<CompileError>([] { read_cubin(".version 8.0\n"); }),
                 "ELF signature");
  const std::string library = read_file(STOKER_BINARY_DIR "/tests/doubles/cuda/libcuda.so.1");
  CHECK_CONTAINS(test::error_of<CompileError>([&] { read_cubin(library); }), "not a cubin");
}
