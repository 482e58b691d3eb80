// The stand-in's binaries and launches.

#include "tests/doubles/ascend/acl/state.hpp"
#include "tests/doubles/common/elf_image.hpp"

namespace stoker::doubles::ascend {

struct LaunchSettings {
  struct Attribute {
    std::int32_t id;
    char value[16];
  };

  const Attribute* attributes;
  std::size_t count;
};

namespace {

void read_meta(std::string_view meta, Kernel& kernel) {
  for (std::size_t at = 0; at + 8 <= meta.size(); at += 4 + load<std::uint16_t>(meta, at + 2)) {
    const auto type = load<std::uint16_t>(meta, at);
    const auto value = load<std::uint32_t>(meta, at + 4);
    if (type == 1 && !kernel.mix) (value == 2 ? kernel.cube : kernel.vector) = true;
    if (type == 7) kernel.reserved_ub_bytes += value;
    if (type == 12 && value > 2) kernel.reserved_ub_bytes += 32 << 10;
  }
}

std::optional<Binary> parse(std::string_view bytes) try {
  const ElfImage elf(bytes);
  if (elf.header.e_machine != 0x1029 || elf.header.e_type != ET_EXEC) return std::nullopt;
  Binary binary;
  for (const ElfImage::Symbol& symbol : elf.symbols) {
    if (symbol.st_info != ELF64_ST_INFO(STB_GLOBAL, STT_FUNC) || symbol.st_other == STV_HIDDEN)
      continue;
    const std::size_t suffix = symbol.name.find("_mix_ai");
    Kernel& kernel = binary.kernels[symbol.name.substr(0, suffix)];
    kernel.mix = suffix != std::string::npos;
    if (kernel.mix) (symbol.name.ends_with('c') ? kernel.cube : kernel.vector) = true;
    kernel.reserved_ub_bytes = 0;
    read_meta(elf.section(".ascend.meta." + symbol.name).bytes, kernel);

    const std::string_view code =
        elf.section(".text").bytes.substr(symbol.st_value, symbol.st_size);
    kernel.code = load<Code>(code, 0);
    kernel.reads.resize(kernel.code.parameter_count);
    for (std::size_t i = 0; i < kernel.reads.size(); ++i) {
      kernel.reads[i] = load<Code::Read>(code, sizeof(Code) + i * sizeof(Code::Read));
    }
  }
  return binary;
} catch (const std::out_of_range&) {
  return std::nullopt;
}

struct Modes {
  std::uint8_t schedule = 0;
  std::uint32_t dynamic_ub_bytes = 0;
  std::uint16_t timeout_seconds = 0;
};

bool read_modes(const LaunchSettings* settings, Modes& modes) {
  if (settings == nullptr) return true;
  if (settings->attributes == nullptr || settings->count == 0) return false;
  for (std::size_t i = 0; i < settings->count; ++i) {
    const LaunchSettings::Attribute& attribute = settings->attributes[i];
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
int fault_of(const Kernel& kernel, const Device& device, std::uint32_t blocks,
             std::string_view arguments) {
  if (std::cmp_not_equal(kernel.code.arch, device.arch)) return kAiCoreException;
  for (const Code::Read& read : kernel.reads) {
    if (read.offset + read.size > arguments.size()) return kAiCoreException;
  }
  if (kernel.code.takes_sync_address != 0 &&
      (arguments.size() < 8 || load<const void*>(arguments, 0) != &device.sync_word)) {
    return kAiCoreException;
  }
  const int cores = kernel.cube ? device.cube_cores : device.vector_cores;
  return kernel.mix && std::cmp_greater(blocks, cores) ? kAiCoreTimeout : kSuccess;
}

}  // namespace

STAND_IN_EXPORT int aclrtBinaryLoadFromData(const void* data, std::size_t size, const void* options,
                                            void** handle) {
  return guarded(__func__, [&](State& s) -> int {
    if (data == nullptr || handle == nullptr || options != nullptr) return kInvalidParam;
    if (const int status = s.check_unsafe_call()) return status;
    const auto binary = parse({static_cast<const char*>(data), size});
    if (!binary) return s.refuse(kRtParamInvalid, "EE1014: the ELF file cannot be parsed");
    *handle = &s.binaries.emplace_back(*binary);
    return kSuccess;
  });
}

STAND_IN_EXPORT int aclrtBinaryGetFunction(void* handle, const char* name, void** function) {
  return guarded(__func__, [&](State& s) -> int {
    Binary* binary = find_handle(s.binaries, handle);
    if (binary == nullptr || name == nullptr || function == nullptr) return kInvalidParam;
    if (const int status = s.check_unsafe_call()) return status;
    *function = nullptr;
    const auto kernel = binary->kernels.find(name);
    if (kernel == binary->kernels.end()) return s.refuse(kRtParamInvalid, "EE1001: no such kernel");
    if (!binary->device) binary->device = s.thread().context->device;
    *function = &s.functions.emplace_back(Function{binary, &kernel->first, &kernel->second});
    return kSuccess;
  });
}

STAND_IN_EXPORT int aclrtLaunchKernelWithHostArgs(void* handle, std::uint32_t blocks,
                                                  void* stream_handle,
                                                  const LaunchSettings* settings, void* buffer,
                                                  std::size_t size, void* placeholders,
                                                  std::size_t placeholder_count) {
  return guarded(__func__, [&](State& s) -> int {
    if (handle == nullptr || buffer == nullptr) return kInvalidParam;
    Stream* stream = nullptr;
    if (const int status = s.find_stream(stream_handle, stream)) return status;
    const int ordinal = stream->context->device;
    const Function* function = find_handle(s.functions, handle);
    if (function == nullptr || function->binary->device != ordinal) {
      return s.refuse(kInvalidHandle, "EE1001: the kernel is not on this device");
    }
    Modes modes;
    if (size == 0 || blocks == 0 || blocks > 65535 || !read_modes(settings, modes) ||
        placeholders != nullptr || placeholder_count != 0) {
      return s.refuse(kRtParamInvalid, "EE1003: invalid launch parameter");
    }
    const Kernel& kernel = *function->kernel;
    const Device& device = s.devices[ordinal];
    if (modes.dynamic_ub_bytes != 0 &&
        (device.arch != 3510 || !kernel.vector ||
         modes.dynamic_ub_bytes > (256 << 10) - kernel.reserved_ub_bytes)) {
      return s.refuse(kRtParamInvalid, "EE1003: invalid dynamic UB size");
    }

    const std::string_view arguments(static_cast<const char*>(buffer), size);
    const int ordered = s.accept(
        [&] {
          Launch launch{.device = ordinal,
                        .context = stream->context,
                        .stream = stream_handle,
                        .symbol = *function->name,
                        .grid = {blocks, 1, 1},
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
      stream->fault = ordered != 0 ? ordered : fault_of(kernel, device, blocks, arguments);
    return kSuccess;
  });
}

}  // namespace stoker::doubles::ascend
