// The stand-in's binaries and launches.

#include "tests/doubles/ascend/acl/binary.hpp"
#include "tests/doubles/ascend/acl/launch.hpp"
#include "tests/doubles/common/elf_image.hpp"

namespace stoker::doubles::ascend {
namespace {

struct Modes {
  std::uint8_t schedule = 0;
  std::uint32_t dynamic_ub_bytes = 0;
  std::uint16_t timeout_seconds = 0;
};

bool read_modes(const OptionList* settings, Modes& modes) {
  if (settings == nullptr) return true;
  if (settings->options == nullptr || settings->count == 0) return false;
  for (std::size_t i = 0; i < settings->count; ++i) {
    const OptionList::Option& attribute = settings->options[i];
    const std::string_view value(attribute.value, sizeof(attribute.value));
    if (attribute.id == 1) {
      modes.schedule = load<std::uint8_t>(value, 0);
    } else if (attribute.id == 2) {
      modes.dynamic_ub_bytes = load<std::uint32_t>(value, 0);
    } else if (attribute.id == 7) {
      modes.timeout_seconds = load<std::uint16_t>(value, 0);
    } else {
      return false;
    }
  }
  return modes.schedule <= 1;
}

// What ACL accepts, and the device then trips over.
int fault_of(const Kernel& kernel, const Device& device, std::uint64_t blocks, bool is_simt_launch,
             std::string_view arguments) {
  if (std::cmp_not_equal(kernel.code.arch, device.arch) || kernel.on_wrong_core ||
      kernel.code.takes_simt_sizes != is_simt_launch) {
    return kAiCoreException;
  }
  for (const Code::Read& read : kernel.reads) {
    if (read.offset + read.size > arguments.size()) return kAiCoreException;
  }
  if (kernel.code.takes_sync_address &&
      (arguments.size() < 8 || load<const void*>(arguments, 0) != &device.sync_word)) {
    return kAiCoreException;
  }
  const int cores = kernel.cube ? device.cube_cores : device.vector_cores;
  return kernel.mix && std::cmp_greater(blocks, cores) ? kAiCoreTimeout : kSuccess;
}

std::uint64_t product_of(const Extent& extent) {
  return std::uint64_t{extent[0]} * extent[1] * extent[2];
}

int find_function(State& s, void* handle, const char* name, bool is_aicpu, void** function) {
  Binary* binary = find_handle(s.binaries, handle);
  if (binary == nullptr || name == nullptr || function == nullptr) return kInvalidParam;
  if (const int status = s.check_unsafe_call()) return status;
  *function = nullptr;
  const auto kernel = binary->kernels.find(name);
  if (kernel == binary->kernels.end() || binary->is_aicpu != is_aicpu)
    return s.refuse(kRtParamInvalid, "EE1001: no such kernel");
  if (!binary->device) binary->device = s.thread().context->device;
  *function = &s.functions.emplace_back(Function{binary, &kernel->first, &kernel->second});
  return kSuccess;
}

}  // namespace

STAND_IN_EXPORT int aclrtBinaryLoadFromData(const void* data, std::size_t size,
                                            const OptionList* list, void** handle) {
  return guarded(__func__, [&](State& s) -> int {
    if (data == nullptr || handle == nullptr) return kInvalidParam;
    if (const int status = s.check_unsafe_call()) return status;
    bool is_aicpu = false;
    bool prefers_vector = false;
    for (std::size_t i = 0; list != nullptr && i < list->count; ++i) {
      const OptionList::Option& option = list->options[i];
      const auto value = load<std::uint32_t>({option.value, sizeof(option.value)}, 0);
      if (option.id == 2 && value == 0x41415246) {
        prefers_vector = true;
      } else if (option.id == 3 && value == 2) {
        is_aicpu = true;
      } else {
        return s.refuse(kRtParamInvalid, "EE1003: invalid load option");
      }
    }
    const auto binary =
        parse_binary({static_cast<const char*>(data), size}, is_aicpu, prefers_vector);
    if (!binary) return s.refuse(kRtParamInvalid, "EE1014: the ELF file cannot be parsed");
    *handle = &s.binaries.emplace_back(*binary);
    return kSuccess;
  });
}

STAND_IN_EXPORT int aclrtBinaryGetFunction(void* handle, const char* name, void** function) {
  return guarded(__func__,
                 [&](State& s) { return find_function(s, handle, name, false, function); });
}

STAND_IN_EXPORT int aclrtRegisterCpuFunc(void* handle, const char* entry, const char* label,
                                         void** function) {
  return guarded(__func__, [&](State& s) -> int {
    return label == nullptr ? kInvalidParam : find_function(s, handle, entry, true, function);
  });
}

STAND_IN_EXPORT int aclrtLaunchKernelWithHostArgs(void* function, std::uint32_t blocks,
                                                  void* stream, const OptionList* settings,
                                                  void* buffer, std::size_t size,
                                                  void* placeholders,
                                                  std::size_t placeholder_count) {
  return launch(__func__, {function,
                           {blocks, 1, 1},
                           std::nullopt,
                           0,
                           stream,
                           settings,
                           buffer,
                           size,
                           placeholders != nullptr || placeholder_count != 0});
}

int launch(const char* name, const LaunchCall& call) {
  return guarded(name, [&](State& s) -> int {
    if (call.function == nullptr || call.buffer == nullptr) return kInvalidParam;
    Stream* stream = nullptr;
    if (const int status = s.find_stream(call.stream, stream)) return status;
    const int ordinal = stream->context->device;
    const Function* function = find_handle(s.functions, call.function);
    if (function == nullptr || function->binary->device != ordinal) {
      return s.refuse(kInvalidHandle, "EE1001: the kernel is not on this device");
    }
    Modes modes;
    const std::size_t size = call.size;
    const std::uint64_t blocks = product_of(call.grid);
    if (size == 0 || blocks == 0 || blocks > 65535 || !read_modes(call.settings, modes) ||
        call.has_placeholders) {
      return s.refuse(kRtParamInvalid, "EE1003: invalid launch parameter");
    }
    const Kernel& kernel = *function->kernel;
    const Device& device = s.devices[ordinal];
    if (call.block) {
      if (!kernel.uses_simt || !kernel.has_parameter_records || product_of(*call.block) == 0 ||
          product_of(*call.block) > 2048) {
        return s.refuse(kRtParamInvalid, "EE1017: invalid SIMT launch");
      }
      modes.dynamic_ub_bytes = call.dynamic_ub_bytes;
    }
    if (modes.dynamic_ub_bytes != 0 &&
        (device.arch != 3510 || !kernel.vector ||
         modes.dynamic_ub_bytes > (256 << 10) - kernel.reserved_ub_bytes)) {
      return s.refuse(kRtParamInvalid, "EE1003: invalid dynamic UB size");
    }

    const std::string_view arguments(static_cast<const char*>(call.buffer), size);
    const int ordered = s.accept(
        [&] {
          Launch launch{.device = ordinal,
                        .context = stream->context,
                        .stream = call.stream,
                        .symbol = *function->name,
                        .grid = call.grid,
                        .block = call.block.value_or(Extent{1, 1, 1}),
                        .shared_bytes = modes.dynamic_ub_bytes,
                        .cooperative = modes.schedule == 1,
                        .timeout_seconds = modes.timeout_seconds};
          for (const Code::Read& read : kernel.reads) {
            launch.arguments.emplace_back(
                arguments.substr(std::min<std::size_t>(read.offset, size), read.size));
          }
          return launch;
        },
        kAiCoreException);
    stream->busy = true;
    if (stream->fault == 0)
      stream->fault = ordered != 0
                          ? ordered
                          : fault_of(kernel, device, blocks, call.block.has_value(), arguments);
    return kSuccess;
  });
}

}  // namespace stoker::doubles::ascend
