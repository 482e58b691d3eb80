// Stoker beside DeepJIT and the bare driver, from C++. test_calls.py and test_start.py run it, and
// it prints one line of JSON.
//
//   driver_bench scale|gemm TEMPLATE ROUNDS   nanoseconds for a warm call, by contender
//   driver_bench seed DIRECTORY               fills DeepJIT's cache from N.cu and N.cubin
//   driver_bench bare|deepjit|stoker DIRECTORY   milliseconds to load them all, or plan.json

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <deep_jit/backend/cuda/backend.hpp>
#include <functional>
#include <map>

#include <stoker/stoker.hpp>

#include "base/files.hpp"
#include "base/text.hpp"
#include "runtime/backends/cuda/gpu.hpp"

namespace stoker::hardware {
namespace {

namespace cuda = backends::cuda;
namespace driver = deep_jit::cuda::driver;
using Jit = deep_jit::Runtime<deep_jit::CUDA>;
using Clock = std::chrono::steady_clock;

// The first GPU, with its context current, as it is when an engine comes to load kernels.
struct Card {
  cuda::Api api;
  cuda::Gpu gpu{api, 0};
  cuda::Gpu::Scope scope{gpu};
};

const Card& card() {
  static const Card* const instance = new Card;
  return *instance;
}

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

Jit make_jit() {
  const char* const headers = std::getenv("STOKER_JIT_INCLUDE_PATH");
  if (headers == nullptr) throw InputError("set STOKER_JIT_INCLUDE_PATH to DeepGEMM's headers");
  return Jit(deep_jit::Config("/", "DG", "", {headers}, {"deep_gemm/"}));
}

CUfunction load_bare(const fs::path& cubin) {
  CUlibrary library = nullptr;
  CUkernel kernel = nullptr;
  CUfunction function = nullptr;
  DJ_CUDA_DRIVER_CHECK(driver::lazy_cuLibraryLoadFromFile(&library, cubin.c_str(), nullptr, nullptr,
                                                          0, nullptr, nullptr, 0));
  DJ_CUDA_DRIVER_CHECK(driver::lazy_cuLibraryEnumerateKernels(&kernel, 1, library));
  DJ_CUDA_DRIVER_CHECK(driver::lazy_cuKernelGetFunction(&function, kernel));
  return function;
}

// Puts a cubin where DeepJIT finds it, so that all contenders launch the same code.
void seed(Jit& jit, const std::string& text, const std::string& cubin) {
  auto entry = jit.disk_cache.entry("kernel", jit.cache_key(text, jit.default_compiler_options));
  if (!entry.hit) write_file(entry.path / "kernel.cubin", cubin);
  entry.commit();
}

// One kernel, as each contender launches it.
class Race {
 public:
  Race(Runtime& runtime, const std::string& name, Values values, const LaunchConfig& shape)
      : options_{.stream = CUstream{},
                 .num_smem_bytes = static_cast<int>(shape.shared_bytes),
                 .grid_dim = dim3(shape.grid.x),
                 .block_dim = dim3(shape.block.x)},
        config_{shape.grid.x, 1, 1, shape.block.x, 1, 1, shape.shared_bytes} {
    const Source source = runtime.render(name, values);
    text_ =
        fmt::format("{}\nvoid* address() {{ return (void*)&{}; }}\n", source.text, source.entry);
    const TempDirectory directory;
    write_file(directory / "kernel.cubin", runtime.compile(name, values).bytes);
    seed(jit_, text_, read_file(directory / "kernel.cubin"));
    function_ = load_bare(directory / "kernel.cubin");
    DJ_CUDA_DRIVER_CHECK(driver::lazy_cuFuncSetAttribute(
        function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shape.shared_bytes));
  }

  template <typename... Args>
  void bare(const Args&... args) const {
    std::array<void*, sizeof...(Args)> pointers = {deep_jit::cuda::kernel_arg_pointer(args)...};
    DJ_CUDA_DRIVER_CHECK(
        driver::lazy_cuLaunchKernelEx(&config_, function_, pointers.data(), nullptr));
  }

  // The source is ready, which spares DeepJIT the formatting that DeepGEMM does on each call.
  template <typename... Args>
  void deepjit(const Args&... args) {
    jit_.launch(jit_.compile(name_, text_), options_, args...);
  }

 private:
  Jit jit_ = make_jit();
  std::string name_ = "kernel";
  std::string text_;
  deep_jit::cuda::LaunchOptions options_;
  CUlaunchConfig config_;
  CUfunction function_ = nullptr;
};

// Prints each contender's median. A round is too short to fill the driver's queue, so only the
// host's time counts. They take turns, so that a slow spell hits all.
void time_calls(const Device& device, int rounds,
                const std::map<std::string, std::function<void()>>& contenders) {
  constexpr int kCalls = 100;
  std::map<std::string, std::vector<double>> times;
  for (int round = 0; round < rounds; ++round) {
    for (const auto& [name, call] : contenders) {
      call();
      const Clock::time_point start = Clock::now();
      for (int i = 0; i < kCalls; ++i) call();
      times[name].push_back(1e6 * milliseconds_since(start) / kCalls);
      device.synchronize();
    }
  }
  std::vector<std::string> members;
  for (auto& [name, samples] : times) {
    std::ranges::sort(samples);
    members.push_back(fmt::format(R"("{}": {:.0f})", name, samples[samples.size() / 2]));
  }
  fmt::print("{{{}}}\n", join(members, ", "));
}

void race_scale(const std::string& path, int rounds) {
  constexpr std::int64_t kCols = 256;
  Runtime runtime;
  const Device device = runtime.current_device();
  const DeviceMemory x = device.allocate(4 * kCols);
  const DeviceMemory y = device.allocate(4 * kCols);
  const NamedValue values[] = {{"dtype", DType::f32}, {"cols", kCols}, {"rows", 1}};
  const LaunchConfig shape{.grid = {1}, .block = {256}};
  Race race(runtime, path, values, shape);
  const Name name(path);
  const Kernel held = runtime.kernel(name, values);
  const auto call = [&] {
    runtime.call(
        name, {Tensor(x.get(), DType::f32, {1, kCols}), Tensor(y.get(), DType::f32, {1, kCols})});
  };
  time_calls(device, rounds,
             {{"bare", [&] { race.bare(x.get(), y.get(), 2.0F); }},
              {"deepjit", [&] { race.deepjit(x.get(), y.get(), 2.0F); }},
              {"held", [&] { held.launch(shape, x.get(), y.get(), 2.0F); }},
              {"stoker", call}});
}

// Of a row-major matrix, in tiles of `rows` by `cols` elements.
CUtensorMap tensor_map(CUtensorMapDataType type, unsigned element_bytes, void* data,
                       std::array<cuuint64_t, 2> cols_rows, std::array<cuuint32_t, 2> tile,
                       CUtensorMapSwizzle swizzle) {
  CUtensorMap map;
  const cuuint64_t pitch = cols_rows[0] * element_bytes;
  const std::array<cuuint32_t, 2> steps = {1, 1};
  DJ_CUDA_DRIVER_CHECK(driver::lazy_cuTensorMapEncodeTiled(
      &map, type, 2, data, cols_rows.data(), &pitch, tile.data(), steps.data(),
      CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  return map;
}

void race_gemm(const std::string& path, int rounds) {
  constexpr unsigned kM = 64;
  constexpr unsigned kN = 128;
  constexpr unsigned kK = 128;
  constexpr unsigned kSms = 2;
  constexpr unsigned kSharedBytes = 100'000;
  Runtime runtime;
  const Device device = runtime.current_device();
  const auto memory = [&] { return device.allocate(2 * kN * kK); };
  const DeviceMemory a = memory(), b = memory(), d = memory();
  const DeviceMemory a_scales = memory(), b_scales = memory();
  const NamedValue values[] = {{"m", kM},
                               {"n", kN},
                               {"k", kK},
                               {"sms", kSms},
                               {"block_n", 64},
                               {"stages", 4},
                               {"smem", kSharedBytes}};
  Race race(runtime, path, values, {.grid = {kSms}, .block = {256}, .shared_bytes = kSharedBytes});

  constexpr auto kSwizzled = CU_TENSOR_MAP_SWIZZLE_128B;
  const auto make_maps = [&] {
    return std::array{
        tensor_map(CU_TENSOR_MAP_DATA_TYPE_UINT8, 1, a.get(), {kK, kM}, {128, 64}, kSwizzled),
        tensor_map(CU_TENSOR_MAP_DATA_TYPE_UINT8, 1, b.get(), {kK, kN}, {128, 64}, kSwizzled),
        tensor_map(CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, d.get(), {kN, kM}, {64, 64}, kSwizzled),
        tensor_map(CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 4, a_scales.get(), {kM, 1}, {64, 1},
                   CU_TENSOR_MAP_SWIZZLE_NONE)};
  };
  const auto ready = make_maps();
  void* const no_groups = nullptr;
  const auto bare = [&] {
    race.bare(b_scales.get(), no_groups, kM, kN, kK, ready[0], ready[1], ready[2], ready[3]);
  };
  const auto deepjit = [&] {
    const auto maps = make_maps();
    race.deepjit(b_scales.get(), no_groups, kM, kN, kK, maps[0], maps[1], maps[2], maps[3]);
  };
  const Name name(path);
  const auto call = [&] {
    runtime.call(
        name,
        {Tensor(b_scales.get(), DType::f32, {1, 1}), Tensor(a.get(), DType::f8e4m3, {kM, kK}),
         Tensor(b.get(), DType::f8e4m3, {kN, kK}), Tensor(d.get(), DType::bf16, {kM, kN}),
         Tensor(a_scales.get(), DType::f32, {1, kM})},
        {.values = values});
  };
  time_calls(device, rounds, {{"bare", bare}, {"deepjit", deepjit}, {"stoker", call}});
}

// Every contender starts with nothing in memory, and reads what it needs from the disk.
void start(const std::string& mode, const fs::path& directory) {
  std::vector<std::string> texts;
  const auto file = [&](std::size_t i, const char* suffix) {
    return directory / fmt::format("{}.{}", i, suffix);
  };
  while (fs::exists(file(texts.size(), "cu"))) texts.push_back(read_file(file(texts.size(), "cu")));

  const Clock::time_point begun = Clock::now();
  // Before any destructor, since an engine keeps its kernels.
  const auto report = [&](std::size_t loaded) {
    fmt::print(R"({{"loaded": {}, "milliseconds": {:.2f}}})"
               "\n",
               loaded, milliseconds_since(begun));
  };
  if (mode == "stoker") {
    Runtime runtime;
    const PrewarmReport found =
        runtime.preload(read_plan(directory / "plan.json"), {.devices = {0}});
    return report(found.compiled == 0 ? found.loaded : 0);
  }
  if (mode == "bare") {
    for (std::size_t i = 0; i < texts.size(); ++i) load_bare(file(i, "cubin"));
    return report(texts.size());
  }
  Jit jit = make_jit();
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (mode == "seed") {
      seed(jit, texts[i], read_file(file(i, "cubin")));
    } else {
      jit.compile("kernel", texts[i]);
    }
  }
  report(texts.size());
}

}  // namespace
}  // namespace stoker::hardware

// All that DeepJIT asks of the CUDA runtime, which this program would otherwise have to bring.
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaFree(void*) { return cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  properties->major = stoker::hardware::card().gpu.arch() / 10;
  properties->minor = stoker::hardware::card().gpu.arch() % 10;
  return cudaSuccess;
}
const char* cudaGetErrorName(cudaError_t) { return ""; }
const char* cudaGetErrorString(cudaError_t) { return ""; }

int main(int argc, char** argv) {
  using namespace stoker::hardware;
  if (argc != 3 && argc != 4) return 2;
  try {
    card();
    const std::string mode = argv[1];
    if (argc == 3) {
      start(mode, argv[2]);
    } else {
      (mode == "scale" ? race_scale : race_gemm)(argv[2], std::stoi(argv[3]));
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "driver_bench: {}\n", error.what());
    return 1;
  }
}
