#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <stoker/argument.hpp>
#include <stoker/value.hpp>

namespace stoker {

namespace core {
struct LoadedKernel;
}

namespace detail {
// As much of a parameter list's types as a launch compares.
struct ParameterList {
  // Bit i says what item i is. A pointer counts as an integer.
  std::uint64_t integers = 0;
  std::uint64_t reals = 0;
  std::uint64_t hash_of_sizes = 0;

  // Never 0.
  static constexpr std::uint64_t hash(std::span<const std::uint32_t> sizes) {
    std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
    for (const std::uint32_t size : sizes) hash = (hash ^ size) * 0x100000001b3;
    return hash << 1 | 1;
  }

  template <typename... Args>
  static consteval ParameterList of(std::span<const std::uint32_t> sizes) {
    ParameterList list{.hash_of_sizes = hash(sizes)};
    [[maybe_unused]] std::uint64_t bit = 1;
    ((list.integers |= std::is_integral_v<Args> || std::is_pointer_v<Args> ? bit : 0,
      list.reals |= std::is_floating_point_v<Args> ? bit : 0, bit <<= 1),
     ...);
    return list;
  }
};
}  // namespace detail

// What a binary says about one of its kernels. Fields that a back end lacks stay zero.
struct KernelInfo {
  std::string symbol;
  // Each parameter's size. Unset where the binary does not say; launches then go unchecked.
  std::optional<std::vector<std::uint32_t>> parameter_sizes;
  std::uint32_t registers = 0;
  std::uint32_t spills = 0;       // Instructions that spill a register or load it back.
  std::uint32_t local_bytes = 0;  // A thread's stack frame.
  std::uint32_t static_shared_bytes = 0;
  std::uint32_t max_threads = 0;  // From __launch_bounds__.
  std::optional<Dim3> cluster;    // From __cluster_dims__.
};

// What a request does about a kernel that is neither loaded nor in the store.
enum class OnMiss {
  compile,   // Waits for the compiler.
  warn,      // The same, with a warning.
  error,     // Throws MissError.
  fallback,  // Returns the template's fallback kernel, and compiles the exact one meanwhile.
};

struct LookupOptions {
  std::optional<OnMiss> on_miss;  // Unset: as seal() or ON_MISS says.
  // Where the kernel will be launched. While that stream is being captured, no fallback is given,
  // since the graph would keep it for good.
  void* stream = nullptr;
};

struct CallOptions {
  // Params, dims and scalars that the arguments do not give. They are borrowed: a list in braces
  // lasts only to the end of its statement, so options in a variable need an array of their own.
  Values values;
  void* stream = nullptr;
  bool cooperative = false;
  bool dependent = false;
  std::optional<OnMiss> on_miss;  // As in LookupOptions.
};

// A kernel that is loaded on one device, or all the steps of a template's call. Cheap to copy,
// thread-safe, and valid as long as its Runtime. A repeated launch takes no lock, allocates
// nothing, and does not wait for the device. An empty grid launches nothing. Wrong arguments throw
// InputError, and a refused launch DriverError.
class Kernel {
 public:
  explicit Kernel(const core::LoadedKernel& loaded) : loaded_(&loaded) {}

  // Launches a template's kernel as the template says: dims come from the tensors' shapes, and the
  // launch shape from its expressions.
  void call(List<Argument> arguments, const CallOptions& options = {}) const;
  // The minimum size of each workspace of that call. Pass `Tensor()` for each among `arguments`.
  std::vector<std::size_t> workspace_bytes(List<Argument> arguments, Values values = {}) const;

  // Launches with the kernel's own parameters, whose count and sizes are checked against the
  // binary. An integer for a floating-point parameter is refused, and so is the reverse. The types
  // of an extern "C" kernel are known only if its source, and not a header, declares it.
  template <typename... Args>
  void launch(const LaunchConfig& config, const Args&... args) const {
    static_assert((std::is_trivially_copyable_v<Args> && ...),
                  "a kernel's arguments are copied as bytes");
    static_assert(!(std::is_array_v<Args> || ...), "pass a pointer, or wrap the array in a struct");
    // NOLINTNEXTLINE(bugprone-sizeof-expression): many arguments are pointers.
    static constexpr std::array<std::uint32_t, sizeof...(Args)> sizes = {sizeof(Args)...};
    const std::array<const void*, sizeof...(Args)> pointers = {std::addressof(args)...};
    static constexpr auto list = detail::ParameterList::of<Args...>(sizes);
    launch_typed(config, pointers.data(), sizes, list);
  }
  // The same, but each number is converted to its parameter's type, or refused if it does not fit.
  // A tensor is passed as its address, and the CPU targets check writes against its size.
  void launch_arguments(const LaunchConfig& config, List<Argument> arguments) const;
  // The same, with one pointer and one size for each parameter. Only the sizes can be checked.
  void launch_packed(const LaunchConfig& config, const void* const* pointers,
                     std::span<const std::uint32_t> sizes) const;

  // For a template with several steps, that of the first.
  const KernelInfo& info() const;
  const std::string& key() const;
  // False if the binary came from the store.
  bool was_compiled() const;
  // True for a fallback kernel, served while the exact one compiles. Ask again later for that one.
  bool is_fallback() const;

  friend bool operator==(const Kernel&, const Kernel&) = default;

 private:
  void launch_typed(const LaunchConfig& config, const void* const* pointers,
                    std::span<const std::uint32_t> sizes, const detail::ParameterList& given) const;

  const core::LoadedKernel* loaded_;
};

}  // namespace stoker
