#include "tests/hardware/run_case.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include <stoker/stoker.hpp>

#include "runtime/tune/agreement.hpp"
#include "runtime/tune/trial.hpp"
#include "tests/hardware/cublas.hpp"

namespace stoker::hardware {
namespace {

using Results = tune::Trial::Results;
using Spec = CallLayout::TensorSpec;

constexpr double kShareOfCublas = 0.7;
constexpr double kShareOfCopy = 0.8;
constexpr double kSecondsForTiming = 0.1;
// The kernel and its peer take turns, so that both see the same clocks.
constexpr int kRounds = 3;

Runtime reference_runtime() {
  return Runtime({.settings = {{"TARGET", "host"}, {"DEVICE_MODEL", "none"}}});
}

// The three calls of a case.
struct Layouts {
  Layouts(const Case& one, const Options& options, Runtime& runtime, Runtime& reference) {
    const TextValues small = overlaid(one.values, one.check);
    timed = runtime.layout(one.template_name, borrow(one.values));
    // The very kernel that is timed is checked, though the defaults may pick another at this size.
    TextValues params = timed.values;
    const TemplateInfo info = runtime.describe(one.template_name);
    std::erase_if(params, [&](const auto& value) {
      return std::ranges::count(info.params, value.first, &TemplateInfo::Field::name) == 0;
    });
    checked = runtime.layout(one.template_name, borrow(overlaid(params, small)));
    expected = reference.layout(one.template_name, borrow(small));
    if (options.trial) timed = checked;
  }

  CallLayout timed;
  CallLayout checked;
  CallLayout expected;
};

// A kernel with its tensors.
struct Call {
  Call(Runtime& runtime, const std::string& template_name, const CallLayout& layout)
      : layout(layout),
        kernel(runtime.kernel(template_name, borrow(layout.values))),
        trial(runtime.current_device(), runtime.describe(template_name), layout) {}

  Results run() { return trial.run(kernel, layout); }
  const Spec& tensor(const std::string& name) const {
    const auto spec = std::ranges::find(layout.tensors, name, &Spec::name);
    if (spec == layout.tensors.end()) throw InputError("the template has no tensor " + name);
    return *spec;
  }

  const CallLayout& layout;
  Kernel kernel;
  tune::Trial trial;
};

// Empty if they agree.
std::string disagreement(const Results& actual, const Results& expected, const Case& one,
                         const CallLayout& layout) {
  for (const auto& [name, result] : expected) {
    const tune::Disagreement found =
        tune::compare(actual.at(name), result, tune::noise_of(layout.tensors));
    if (static_cast<double>(found.count) > one.may_differ * static_cast<double>(result.size()))
      return fmt::format("{} differs in {}", name, found.text);
  }
  return {};
}

std::uint64_t bytes_moved(const Case& one, const CallLayout& layout, bool is_full_size) {
  std::uint64_t total = 0;
  for (const Spec& spec : layout.tensors) {
    const int ways = (spec.is_read() ? 1 : 0) + (spec.is_result() ? 1 : 0);
    total += is_full_size && one.bytes.contains(spec.name)
                 ? one.bytes.at(spec.name)
                 : ways * element_count(spec.shape) * bits_of(spec.dtype) / 8;
  }
  return total;
}

// The medians of the kernel and of its peer.
std::pair<double, double> race(Call& call, const Device& device,
                               const std::function<void()>& peer) {
  std::vector<double> own;
  std::vector<double> other;
  for (int round = 0; round < kRounds; ++round) {
    own.push_back(call.trial.time(call.kernel, call.layout, kSecondsForTiming).seconds);
    other.push_back(peer ? device.time(peer, {.seconds = kSecondsForTiming}).seconds : 0);
  }
  std::ranges::sort(own);
  std::ranges::sort(other);
  return {own[kRounds / 2], other[kRounds / 2]};
}

Finding judge(double own, double peer, const std::string& rate, const std::string& peer_name,
              double goal) {
  const double share = peer / own;
  return {share >= goal ? Verdict::passed : Verdict::slow,
          fmt::format("{:.1f} us, {}; {} {:.1f} us; {:.0f}% of its speed (goal {:.0f}%)", own * 1e6,
                      rate, peer_name, peer * 1e6, 100 * share, 100 * goal)};
}

// The copy reads half of the bytes and writes the other half.
Finding beside_copy(Call& call, const Device& device, std::uint64_t bytes) {
  const std::size_t half = bytes / 2;
  const DeviceMemory from = device.allocate(half);
  const DeviceMemory to = device.allocate(half);
  // Not zeros, which a device may move faster.
  HostTensor noise(DType::bf16, {static_cast<std::int64_t>(half / 2)});
  noise.fill({.name = "noise"});
  device.copy_in(from.get(), noise.bytes().data(), noise.bytes().size());
  const auto [own, peer] = race(call, device, [&] { device.copy(to.get(), from.get(), half); });
  return judge(own, peer, fmt::format("{:.0f} GB/s", static_cast<double>(bytes) / own / 1e9),
               "a copy", kShareOfCopy);
}

// The template has the tensors a[m, k], b[n, k] or b[groups, n, k], and d[m, n]. Groups are of
// equal size.
Finding beside_cublas(Call& call, const Device& device, const Case& one) {
  const Spec& a = call.tensor("a");
  const Spec& b = call.tensor("b");
  const Spec& d = call.tensor("d");
  const std::int64_t groups = b.shape.size() == 3 ? b.shape[0] : 1;
  const Product product{a.dtype,
                        d.dtype,
                        groups,
                        a.shape[0] / groups,
                        d.shape[1],
                        a.shape[1],
                        call.trial.address_of("a"),
                        call.trial.address_of("b"),
                        call.trial.address_of("d")};
  const auto rate = [&](double seconds) {
    const double operations = 2.0 * a.shape[0] * product.n * product.k;
    return fmt::format("{:.1f} TFLOP/s", operations / seconds / 1e12);
  };
  const Results ours = call.run();
  const bool is_gpu = device.info().target.starts_with("sm_");
  CublasCall peer;
  try {
    if (!is_gpu) throw DriverError("cuBLAS needs a GPU");
    // So that cuBLAS cannot seem to agree by writing nothing.
    const HostTensor zeros(d.dtype, d.shape);
    device.copy_in(product.d, zeros.bytes().data(), zeros.bytes().size());
    peer = prepare_cublas(device, product);
  } catch (const DriverError& error) {
    const double own = race(call, device, {}).first;
    return {is_gpu ? Verdict::failed : Verdict::no_peer,
            fmt::format("{:.1f} us, {}; {}", own * 1e6, rate(own), error.what())};
  }

  // Without scales both work out the same, which checks the kernel at its full size too.
  if (a.dtype != DType::f8e4m3) {
    Results theirs;
    const std::span<char> bytes = theirs.try_emplace("d", d.dtype, d.shape).first->second.bytes();
    device.copy_out(bytes.data(), product.d, bytes.size());
    if (const std::string problem = disagreement(ours, theirs, one, call.layout); !problem.empty())
      return {Verdict::failed, "against cuBLAS, " + problem};
  }
  const auto [own, other] = race(call, device, peer.launch);
  return judge(own, other, rate(own), peer.name, kShareOfCublas);
}

}  // namespace

std::string compile_all(std::span<const Case> cases, const Options& options) {
  Runtime runtime;
  Runtime reference = reference_runtime();
  const DeviceInfo device = runtime.current_device().info();
  std::vector<KernelFuture> futures;
  for (const Case& one : cases) {
    try {
      const Layouts layouts(one, options, runtime, reference);
      futures.push_back(runtime.request(one.template_name, borrow(layouts.timed.values)));
      futures.push_back(runtime.request(one.template_name, borrow(layouts.checked.values)));
      futures.push_back(reference.request(one.template_name, borrow(layouts.expected.values)));
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the case will say so.
    }
  }
  for (const KernelFuture& future : futures)
    future.wait_until(KernelFuture::Clock::time_point::max());
  return fmt::format("{} ({}){}", device.name, device.target,
                     device.is_cpu ? ", so the times say nothing about any GPU or NPU" : "");
}

Finding run_case(const Case& one, const Options& options) {
  Runtime runtime;
  Runtime reference = reference_runtime();
  // If `host` takes the values and this target does not, the template refuses them on purpose.
  reference.layout(one.template_name, borrow(one.values));
  try {
    runtime.layout(one.template_name, borrow(one.values));
  } catch (const InputError& error) {
    return {Verdict::not_for_target, error.what()};
  }
  std::string tuned;
  if (options.tune && one.peer != Case::Peer::none) {
    try {
      const TextValues values = overlaid(one.values, options.trial ? one.check : TextValues());
      for (const auto& [name, value] :
           runtime.tune(one.template_name, borrow(values)).tuning.values)
        tuned += fmt::format("{}{}={}", tuned.empty() ? "; tuned to " : " ", name, value);
    } catch (const InputError& error) {
      tuned = fmt::format("; not tuned: {}", error.what());
    }
  }

  const Layouts layouts(one, options, runtime, reference);
  const std::string problem = disagreement(
      Call(runtime, one.template_name, layouts.checked).run(),
      Call(reference, one.template_name, layouts.expected).run(), one, layouts.checked);
  if (!problem.empty()) return {Verdict::failed, "against host, " + problem + tuned};
  if (one.peer == Case::Peer::none) return {Verdict::passed, "agrees with host"};

  const Device device = runtime.current_device();
  Call call(runtime, one.template_name, layouts.timed);
  Finding finding = one.peer == Case::Peer::cublas
                        ? beside_cublas(call, device, one)
                        : beside_copy(call, device, bytes_moved(one, call.layout, !options.trial));
  finding.text += tuned;
  return finding;
}

}  // namespace stoker::hardware
