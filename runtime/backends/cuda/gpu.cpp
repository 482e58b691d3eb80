#include "runtime/backends/cuda/gpu.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "runtime/backends/relaxed_capture.hpp"

namespace stoker::backends::cuda {
namespace {

// 10.1 was renamed 11.0, and does not belong with 10.0 and 10.3.
constexpr int kLoneArch = 101;

// As DeepJIT chooses, so that both reach the same binaries: sm_80, sm_90a, sm_100f, sm_103f.
std::string best_target(int arch) {
  if (arch < 90) return fmt::format("sm_{}", arch);
  return fmt::format("sm_{}{}", arch, arch < 100 ? 'a' : 'f');
}

}  // namespace

Gpu::Gpu(const Api& api, int ordinal) : api_(api), ordinal_(ordinal) {
  api_.check(api_.cuDeviceGet(&handle_, ordinal), fmt::format("open CUDA device {}", ordinal));
}

int Gpu::attribute(DeviceAttribute attribute) const {
  int value = 0;
  api_.check(api_.cuDeviceGetAttribute(&value, attribute, handle_), "read a device's properties");
  return value;
}

int Gpu::arch() const {
  return 10 * attribute(DeviceAttribute::major) + attribute(DeviceAttribute::minor);
}

std::string Gpu::name() const {
  std::array<char, 256> text{};
  api_.check(api_.cuDeviceGetName(text.data(), text.size() - 1, handle_), "read a device's name");
  return text.data();
}

std::string Gpu::label() const { return fmt::format("device {} ({})", ordinal_, name()); }

DeviceInfo Gpu::describe() const {
  return {.ordinal = ordinal_,
          .name = name(),
          .target = best_target(arch()),
          .facts = {
              {"device.arch", arch()},
              {"device.sm_count", attribute(DeviceAttribute::sm_count)},
              {"device.max_shared_bytes", attribute(DeviceAttribute::max_shared_bytes_opt_in)},
              {"device.max_threads_per_sm", attribute(DeviceAttribute::max_threads_per_sm)},
              {"device.l2_bytes", attribute(DeviceAttribute::l2_bytes)},
          }};
}

bool Gpu::runs(std::string_view target) const {
  if (!target.starts_with("sm_")) return false;
  target.remove_prefix(3);
  const bool exact = target.ends_with('a');
  if (exact || target.ends_with('f')) target.remove_suffix(1);
  const auto built_for = parse_integer(target);
  if (!built_for) return false;

  const int own = arch();
  if (exact || own == kLoneArch || *built_for == kLoneArch) return *built_for == own;
  return *built_for / 10 == own / 10 && *built_for <= own;
}

// Retained on first need, because a context takes device memory, and never released, because that
// could destroy it under a thread or a graph that still uses it.
Handle Gpu::primary_context() const {
  Handle context = primary_context_.load();
  if (context == nullptr) {
    const RelaxedCapture relaxed(
        api_.cuThreadExchangeStreamCaptureMode);  // This can be reached from a launch.
    api_.check(api_.cuDevicePrimaryCtxRetain(&context, handle_), "create a context on " + label());
    primary_context_ = context;
  }
  return context;
}

Gpu::Scope::Scope(const Gpu& gpu) : api_(gpu.api_) {
  if (gpu.is_current()) return;
  Handle current = nullptr;
  api_.check(api_.cuCtxGetCurrent(&current), "read the thread's CUDA context");
  // A thread without a context counts as being on device 0, here as in the CUDA runtime. It can
  // keep that context, which spares its later launches the switch.
  const bool keep = current == nullptr && gpu.ordinal_ == 0;
  api_.check((keep ? api_.cuCtxSetCurrent : api_.cuCtxPushCurrent)(gpu.primary_context()),
             "switch the thread's CUDA context");
  pushed_ = !keep;
}

Gpu::Scope::~Scope() {
  Handle popped = nullptr;
  if (pushed_) api_.cuCtxPopCurrent(&popped);
}

}  // namespace stoker::backends::cuda
