// A serving loop that meets a shape which its warm-up left out. It runs once under each miss
// policy, each time with an empty store, and prints its worst request latency.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include <stoker/stoker.hpp>

namespace {

using Clock = std::chrono::steady_clock;
using stoker::DType;
using stoker::OnMiss;
using stoker::Tensor;

constexpr int kUsualCols = 64;
constexpr int kRareCols = 96;
constexpr int kRequests = 20;

struct EmptyStore {
  EmptyStore() {
    if (::mkdtemp(directory.data()) == nullptr)
      throw std::runtime_error("cannot make " + directory);
  }
  ~EmptyStore() {
    std::error_code ignored;
    std::filesystem::remove_all(directory, ignored);
  }

  std::string directory = std::filesystem::temp_directory_path() / "serve-XXXXXX";
};

// Normalizes a row of twos with weights of two, which gives twos again.
void handle_request(const stoker::Device& device, int cols) {
  std::vector<float> row(cols, 2.0F);
  const std::size_t bytes = row.size() * sizeof(float);
  const stoker::DeviceMemory x = device.allocate(bytes);
  const stoker::DeviceMemory y = device.allocate(bytes);
  device.copy_in(x.get(), row.data(), bytes);
  device.call("rmsnorm",
              {Tensor(x.get(), DType::f32, {1, cols}), Tensor(x.get(), DType::f32, {cols}),
               Tensor(y.get(), DType::f32, {1, cols})});
  device.synchronize();
  device.copy_out(row.data(), y.get(), bytes);
  if (!std::ranges::all_of(row, [](float value) { return std::abs(value - 2) < 1e-3; })) {
    throw std::runtime_error("rmsnorm gave a wrong result");
  }
}

void serve(const char* name, OnMiss policy) {
  const EmptyStore store;
  stoker::Runtime runtime({.settings = {{"CACHE_DIR", store.directory}}});
  const stoker::Device device = runtime.current_device();
  handle_request(device, kUsualCols);
  runtime.seal(policy);  // Ends the warm-up. Under `fallback`, it loads the fallback kernel.

  int refused = 0;
  Clock::duration worst{};
  for (int request = 1; request <= kRequests; ++request) {
    const Clock::time_point start = Clock::now();
    try {
      handle_request(device, request == kRequests / 2 ? kRareCols : kUsualCols);
    } catch (const stoker::MissError&) {
      ++refused;  // An engine would turn to another implementation here.
    }
    worst = std::max(worst, Clock::now() - start);
  }
  std::printf("%-8s  served %d, refused %d, by the fallback kernel %d, worst latency %.2f ms\n",
              name, kRequests - refused, refused, static_cast<int>(runtime.counters().fallbacks),
              std::chrono::duration<double, std::milli>(worst).count());
}

}  // namespace

int main() {
  try {
    serve("compile", OnMiss::compile);
    serve("warn", OnMiss::warn);
    serve("error", OnMiss::error);
    serve("fallback", OnMiss::fallback);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
