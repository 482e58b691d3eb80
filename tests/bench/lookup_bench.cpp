// A warm lookup, against a model of what DeepGEMM does on each call.

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <iomanip>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <unordered_map>

#include "base/text.hpp"
#include "tests/bench/support/bench.hpp"
#include "tests/bench/support/warm_call.hpp"
#include "tests/bench/support/workload.hpp"
#include "tests/doubles/library.hpp"

namespace stoker::bench {
namespace {

// One call of the GEMM, with the tiles that were chosen for it.
struct Call {
  int m, n, k;
  int block_m, block_n, stages, multicast;
};

// A model of DeepGEMM's way from a chosen configuration to its loaded kernel, as of June 2026: the
// same steps on text of the same length. docs/performance.md lists them.
class DeepGemmModel {
 public:
  explicit DeepGemmModel(const Source& source)
      : preamble_(source.text),
        flags_(
            "-std=c++20 -O3 --gpu-architecture=sm_90a "
            "-I/usr/local/lib/python3.12/dist-packages/deep_gemm/include " +
            join(source.flags, " ")) {}

  std::shared_ptr<int> lookup(const Call& call) {
    const std::string name = "sm90_fp8_gemm_1d2d";
    const std::string code = fmt::format("// Includes' hash value: {}\n{}", headers_, format(call));
    if (std::getenv("DG_JIT_DEBUG") != nullptr) fmt::print("{}\n", code);
    const std::string keyed = fmt::format("{}$${}$${}$${}", name, compiler_, flags_, code);
    std::shared_ptr<int>& kernel =
        loaded_[root_ / "cache" / fmt::format("kernel.{}.{}", name, digest(keyed))];
    if (!kernel) kernel = std::make_shared<int>();
    return kernel;
  }

  std::size_t size() const { return loaded_.size(); }

 private:
  std::string format(const Call& call) const {
    return fmt::format(
        "{}\nstatic void __instantiate_kernel() {{\n"
        "    auto ptr = reinterpret_cast<void*>(&sm90_fp8_gemm_1d2d_impl<\n"
        "        {},\n        {}, {}, {},\n        {},\n        {}, {}, {},\n        {}, {}, {},\n"
        "        {},\n        {}, {},\n        {}, {},\n        {}, {},\n        {},\n        {}\n"
        "    >);\n}};\n",
        preamble_, std::string("cute::UMMA::Major::K"), 0, call.n, call.k, 1, call.block_m,
        call.block_n, 128, 128, 128, 128, call.stages, 128, call.block_m <= 64 ? 128 : 256,
        call.multicast, false, 132, std::string("GemmType::Normal"),
        std::string("cutlass::bfloat16_t"), 128);
  }

  // Two passes of FNV-1a over a copy of the text, printed through a string stream.
  static std::string digest(const std::string& text) {
    const std::vector<char> bytes(text.begin(), text.end());
    std::ostringstream hex;
    for (std::uint64_t hash : {1, 2}) {
      for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
      hex << std::hex << std::setfill('0') << std::setw(16) << hash;
    }
    return hex.str();
  }

  std::string preamble_;
  std::string flags_;
  std::string headers_ = std::string(32, '0');
  std::string compiler_ = "NVCC13.0";
  fs::path root_ = "/root/.deep_gemm";
  std::unordered_map<std::string, std::shared_ptr<int>> loaded_;
};

template <typename Lookup>
double time_lookups(const std::vector<Call>& calls, Lookup lookup) {
  return nanoseconds_each(calls.size(), [&](std::size_t i) {
    const auto found = lookup(calls[i]);
    asm volatile("" : : "r"(&found) : "memory");  // Keeps the optimizer from dropping it.
  });
}

Call choose_tiles(Runtime& runtime, Name gemm, int m, int n, int k) {
  const TextValues chosen = runtime.layout(gemm, {{"m", m}, {"n", n}, {"k", k}}).values;
  const auto value = [&](std::string_view name) {
    return std::stoi(std::ranges::find(chosen, name, &TextValues::value_type::first)->second);
  };
  return {m, n, k, value("block_m"), value("block_n"), value("stages"), value("multicast")};
}

void measure(bool trial) {
  doubles::Library(doubles::kCudaStandIn).control().reset({.devices = {"h100"}});
  Workload workload = deepgemm_template();
  RuntimeOptions options = workload.options(kKeptStore);
  options.settings["TEMPLATE_PATH"] = fs::path(workload.directory).parent_path();
  Runtime runtime(options);

  // A server goes through a model's layers, with another number of tokens in each step.
  std::vector<std::pair<int, int>> layers = {
      {2112, 7168}, {3072, 1536}, {7168, 2048}, {4608, 7168}};
  std::vector<int> tokens = {1, 7, 16, 24, 33, 64, 100, 128, 4096, 8192};
  layers.resize(trial ? 1 : layers.size());
  tokens.resize(trial ? 4 : tokens.size());
  std::vector<Call> calls;
  for (const int m : tokens) {
    for (const auto& [n, k] : layers) {
      calls.push_back(choose_tiles(runtime, "fp8_gemm", m, n, k));
      workload.kernels.push_back({{"m", std::to_string(m)},
                                  {"n", std::to_string(n)},
                                  {"k", std::to_string(k)},
                                  {"sms", "132"}});
    }
  }
  prewarm(workload, kKeptStore);

  DeepGemmModel model(runtime.render("fp8_gemm", borrow(workload.kernels.front())));
  const auto with_model = [&](const Call& call) { return model.lookup(call); };
  const auto with_stoker = [&](const Call& call) {
    return runtime.kernel("fp8_gemm", {{"m", call.m}, {"n", call.n}, {"k", call.k}});
  };
  std::vector<Kernel> kernels;
  for (const Call& call : calls) {
    with_model(call);
    const Kernel kernel = with_stoker(call);
    if (std::ranges::find(kernels, kernel) == kernels.end()) kernels.push_back(kernel);
  }
  if (kernels.size() != model.size()) throw std::runtime_error("the two find different kernels");

  const double modelled = time_lookups(calls, with_model);
  const double ours = time_lookups(calls, with_stoker);
  fmt::print("Warm lookup, cycling over {} calls that need {} kernels\n", calls.size(),
             kernels.size());
  print_figure("a model of DeepGEMM's format and hash", fmt::format("{:.0f} ns", modelled));
  print_figure("Runtime::kernel, on the stand-in driver", fmt::format("{:.1f} ns", ours));
  print_at_least("time", modelled / ours, 100, "times less");
}

}  // namespace
}  // namespace stoker::bench

int main(int argc, char** argv) { return stoker::bench::run(argc, argv, stoker::bench::measure); }
