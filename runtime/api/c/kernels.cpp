// Finding and launching kernels.

#include <algorithm>

#include "runtime/api/c/conversion.hpp"
#include "runtime/api/c/handles.hpp"

using namespace stoker;
using namespace stoker::capi;

namespace {

// Sets the fields that LaunchConfig and CallOptions share.
template <typename Options>
void set_flags(Options& options, std::uint32_t flags) {
  if ((flags & ~std::uint32_t{STOKER_LAUNCH_COOPERATIVE | STOKER_LAUNCH_DEPENDENT}) != 0) {
    throw InputError(fmt::format(
        "flags {:#x} has an unknown bit; use only the STOKER_LAUNCH_* constants", flags));
  }
  options.cooperative = (flags & STOKER_LAUNCH_COOPERATIVE) != 0;
  options.dependent = (flags & STOKER_LAUNCH_DEPENDENT) != 0;
}

LaunchConfig config_of(const stoker_launch_config* config) {
  const stoker_launch_config given = read_sized(&need(config, "config"), "stoker_launch_config");
  if (given.reserved != 0) throw InputError("stoker_launch_config.reserved must be 0");
  const auto dim3 = [](const std::uint32_t (&axes)[3], std::uint32_t least = 0) {
    return Dim3{std::max(axes[0], least), std::max(axes[1], least), std::max(axes[2], least)};
  };
  // `{.grid = {4}, .block = {32}}` would otherwise be an empty grid, and launch nothing unnoticed.
  if (dim3(given.block).volume() == 0) {
    throw InputError("block has an axis of 0; unused axes of grid and block must be 1");
  }
  LaunchConfig converted{.grid = dim3(given.grid),
                         .block = dim3(given.block),
                         .shared_bytes = given.shared_bytes,
                         .cluster = dim3(given.cluster, 1),
                         .stream = given.stream};
  set_flags(converted, given.flags);
  return converted;
}

// Calls `find` with the Runtime or a Device and the options, and writes its result to `kernel`.
template <typename Find>
void look_up(stoker_runtime* runtime, const stoker_lookup_options* options,
             const stoker_kernel** kernel, const Find& find) {
  const stoker_kernel*& result = need(kernel, "kernel");
  const stoker_lookup_options given = read_sized(options, "stoker_lookup_options");
  const LookupOptions lookup{.on_miss = policy_of(given.on_miss), .stream = given.stream};
  result =
      handle_of(on_device(runtime, given.device, [&](auto& where) { return find(where, lookup); }));
}

// Calls `call` with the device, the arguments and the options.
template <typename Call>
stoker_status convert_call(const stoker_value* arguments, std::size_t count,
                           const stoker_call_options* options, const Call& call) {
  return guarded([&] {
    const stoker_call_options given = read_sized(options, "stoker_call_options");
    const ValueList values(given.values, given.value_count, "values");
    CallOptions converted{.values = values.list(), .stream = given.stream};
    if (given.on_miss != STOKER_ON_MISS_DEFAULT) converted.on_miss = policy_of(given.on_miss);
    set_flags(converted, given.flags);
    call(given.device, ArgumentList(arguments, count, "arguments").list(), converted);
  });
}

}  // namespace

stoker_status stoker_kernel_from_template(stoker_runtime* runtime, const char* template_name,
                                          const stoker_named_value* values, size_t value_count,
                                          const stoker_lookup_options* options,
                                          const stoker_kernel** kernel) {
  return guarded([&] {
    const ValueList given(values, value_count, "values");
    look_up(runtime, options, kernel, [&](auto& where, const LookupOptions& lookup) {
      return where.kernel(template_name_of(template_name), given.list(), lookup);
    });
  });
}

stoker_status stoker_kernel_from_source(stoker_runtime* runtime, const stoker_source* source,
                                        const char* kernel_name,
                                        const stoker_lookup_options* options,
                                        const stoker_kernel** kernel) {
  return guarded([&] {
    look_up(runtime, options, kernel, [&](auto& where, const LookupOptions& lookup) {
      return where.kernel(source_of(source), text_of(kernel_name), lookup);
    });
  });
}

stoker_status stoker_kernel_describe(const stoker_kernel* kernel, stoker_kernel_info* info) {
  return guarded([&] {
    const Kernel self = kernel_of(kernel);
    const KernelInfo& found = self.info();
    const auto& sizes = found.parameter_sizes;
    write_record(info, "stoker_kernel_info", found,
                 {.key = self.key().c_str(),
                  .parameter_sizes = sizes ? sizes->data() : nullptr,
                  .parameter_count = sizes ? static_cast<int32_t>(sizes->size()) : -1,
                  .was_compiled = self.was_compiled(),
                  .is_fallback = self.is_fallback()});
  });
}

stoker_status stoker_kernel_launch_values(const stoker_kernel* kernel,
                                          const stoker_launch_config* config,
                                          const stoker_value* arguments, size_t count) {
  return guarded([&] {
    kernel_of(kernel).launch_arguments(config_of(config),
                                       ArgumentList(arguments, count, "arguments").list());
  });
}

stoker_status stoker_kernel_launch(const stoker_kernel* kernel, const stoker_launch_config* config,
                                   const void* const* pointers, const uint32_t* sizes,
                                   size_t count) {
  return guarded([&] {
    for (const void* pointer : array_of(pointers, count, "pointers")) {
      if (pointer == nullptr) refuse_null("the address of a parameter");
    }
    kernel_of(kernel).launch_packed(config_of(config), pointers, array_of(sizes, count, "sizes"));
  });
}

stoker_status stoker_kernel_call(const stoker_kernel* kernel, const stoker_value* arguments,
                                 size_t count, const stoker_call_options* options) {
  return convert_call(arguments, count, options,
                      [&](stoker_device*, List<Argument> list, const CallOptions& call) {
                        kernel_of(kernel).call(list, call);
                      });
}

stoker_status stoker_call(stoker_runtime* runtime, const char* template_name,
                          const stoker_value* arguments, size_t count,
                          const stoker_call_options* options) {
  return convert_call(arguments, count, options,
                      [&](stoker_device* device, List<Argument> list, const CallOptions& call) {
                        on_device(runtime, device, [&](auto& where) {
                          where.call(template_name_of(template_name), list, call);
                        });
                      });
}

stoker_status stoker_workspace_bytes(stoker_runtime* runtime, const char* template_name,
                                     const stoker_value* arguments, size_t count,
                                     const stoker_call_options* options, size_t index,
                                     size_t* bytes) {
  return convert_call(
      arguments, count, options,
      [&](stoker_device* device, List<Argument> list, const CallOptions& call) {
        const std::vector<std::size_t> sizes = on_device(runtime, device, [&](auto& where) {
          return where.workspace_bytes(template_name_of(template_name), list, call.values);
        });
        if (index >= sizes.size()) {
          throw InputError(fmt::format("index is {}, but {} has {} workspaces", index,
                                       template_name, sizes.size()));
        }
        need(bytes, "bytes") = sizes[index];
      });
}
