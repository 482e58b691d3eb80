#include "tools/virtual_gpu/profile.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <climits>
#include <nlohmann/json.hpp>

#include <stoker/error.hpp>

#include "base/json.hpp"
#include "base/text.hpp"
#include "runtime/backends/cuda/gpu.hpp"
#include "tools/virtual_gpu/deferral.hpp"
#include "tools/virtual_gpu/files.hpp"

namespace stoker::virtual_gpu {
namespace {

namespace cuda = backends::cuda;

// CUmemAllocationProp, for pinned memory on a device.
struct AllocationProperties {
  int type = 1;
  int handle_types = 0;
  int location_type = 1;
  int device = 0;
  void* windows_only = nullptr;
  std::uint64_t flags = 0;
};

// Calls a function that Stoker itself does not use, by its exported name.
template <typename... Args>
void ask_driver(const cuda::Api& api, const char* name, Args... args) {
  void* const function = ::dlsym(::dlopen("libcuda.so.1", RTLD_NOW), name);
  if (function == nullptr) throw DriverError(fmt::format("libcuda.so.1 has no function {}", name));
  api.check(reinterpret_cast<cuda::Status (*)(Args...)>(function)(args...),
            fmt::format("call {}", name));
}

std::string text_of_profile(const std::string& name_or_file) {
  std::vector<std::string> names;
  for (const EmbeddedFile& file : virtual_gpu_files()) {
    if (!file.path.starts_with("profiles/")) continue;
    names.push_back(fs::path(file.path).stem());
    if (names.back() == to_lower(name_or_file)) return std::string(file.bytes);
  }
  if (std::error_code ignored; !contains(name_or_file, "/") && !fs::exists(name_or_file, ignored)) {
    throw InputError(unknown_name("GPU", name_or_file, names) +
                     ", or a file from 'stoker doctor --save-profile'");
  }
  return read_file(name_or_file, 1 << 20);
}

template <typename T>
T number_in(const Json& value, T least, T most) {
  const std::int64_t number = value.integer();
  if (std::cmp_less(number, least) || std::cmp_greater(number, most))
    value.fail(fmt::format("expected a number from {} to {}, got {}", least, most, number));
  return static_cast<T>(number);
}

std::uint64_t granularity_in(const Json& value) {
  return number_in<std::uint64_t>(value, 1, std::uint64_t{1} << 30);
}

}  // namespace

Profile load_profile(const std::string& name_or_file) {
  const JsonDocument document(text_of_profile(name_or_file), name_or_file);
  const Json& root = document.root();
  if (root.at("format").integer() != 1)
    root.at("format").fail("only format 1 can be read; use a newer Stoker");
  Profile profile{.source = root.at("source").string()};
  Card& card = profile.card;
  root.at("name").string().copy(card.name.data(), card.name.size() - 1);
  card.driver_version = number_in(root.at("driver_version"), 1000, INT_MAX);
  card.total_bytes = number_in<std::uint64_t>(root.at("total_bytes"), 1, std::uint64_t{1} << 42);
  card.free_bytes = number_in<std::uint64_t>(root.at("free_bytes"), 1, card.total_bytes);
  card.least_priority = number_in(root.at("stream_priorities").at("least"), -100, 100);
  card.greatest_priority = number_in(root.at("stream_priorities").at("greatest"), -100, 100);
  card.minimum_granularity = granularity_in(root.at("allocation_granularity").at("minimum"));
  card.recommended_granularity =
      granularity_in(root.at("allocation_granularity").at("recommended"));

  const Json& attributes = root.at("attributes");
  for (const Json* value : attributes.members()) {
    const std::int64_t number = parse_integer(value->key()).value_or(0);
    if (number < 1 || number > kLastAttribute)
      value->fail(fmt::format("expected an attribute's number from 1 to {}", kLastAttribute));
    card.attributes.at(number) = number_in(*value, INT_MIN, INT_MAX);
  }
  // No kernel can be chosen without these.
  for (const int number : {kMultiprocessors, kMajor, kMinor, kOptInSharedBytes})
    number_in(attributes.at(std::to_string(number)), 0, INT_MAX);
  return profile;
}

std::string profile_of_this_machine(const Settings& settings) {
  if (!settings.variable(kDirectoryVariable).empty())
    throw DriverError("this is the virtual GPU; save a profile on a machine that has the card");
  const cuda::Api api;
  const cuda::Gpu gpu(api, 0);
  const cuda::Gpu::Scope scope(gpu);

  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  ask_driver(api, "cuMemGetInfo_v2", &free_bytes, &total_bytes);
  int least = 0;
  int greatest = 0;
  ask_driver(api, "cuCtxGetStreamPriorityRange", &least, &greatest);
  const auto granularity = [&](int option) {
    const AllocationProperties properties{.device = gpu.handle()};
    std::size_t bytes = 0;
    ask_driver(api, "cuMemGetAllocationGranularity", &bytes, &properties, option);
    return bytes;
  };

  nlohmann::ordered_json profile = {
      {"format", 1},
      {"source", "card"},
      {"name", gpu.describe().name},
      {"driver_version", api.version},
      {"total_bytes", total_bytes},
      {"free_bytes", free_bytes},
      {"stream_priorities", {{"least", least}, {"greatest", greatest}}},
      {"allocation_granularity", {{"minimum", granularity(0)}, {"recommended", granularity(1)}}}};
  // The driver refuses the attributes that it does not know.
  for (int attribute = 1; attribute <= kLastAttribute; ++attribute) {
    int value = 0;
    if (api.cuDeviceGetAttribute(&value, static_cast<cuda::DeviceAttribute>(attribute),
                                 gpu.handle()) == cuda::Status::success) {
      profile["attributes"][std::to_string(attribute)] = value;
    }
  }
  return profile.dump(2) + "\n";
}

}  // namespace stoker::virtual_gpu
