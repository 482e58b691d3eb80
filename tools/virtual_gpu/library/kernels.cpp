// Modules and kernels. A cubin is read for its kernels' names and needs, since JITs choose by them:
// Inductor makes other candidates for a kernel that has many registers.

#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <set>
#include <span>

#include <stoker/error.hpp>

#include "runtime/backends/cuda/cubin.hpp"
#include "tools/virtual_gpu/library/common.hpp"

namespace stoker::virtual_gpu {
namespace {

// A kernel's handle is its address here.
struct Module {
  std::deque<KernelInfo> kernels;
  bool is_read = false;  // PTX and fatbins are not, and have any kernel that is asked for.
};

struct LaunchAttribute {
  int id;
  alignas(8) std::array<unsigned, 16> values;
};

// The driver's and the runtime's have the same layout.
struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

// cudaFuncAttributes, as far as it is not zero.
struct FunctionAttributes {
  std::array<std::size_t, 3> memory_bytes{};
  int max_threads = 0;
  int registers = 0;
  int ptx_version = 0;
  int binary_version = 0;
  int cache_mode = 0;
  int max_dynamic_shared_bytes = 0;
  std::array<int, 23> rest{};
};

// The kernels that may have clusters of more than the portable size.
struct LargeClusters : std::set<Handle> {};

constexpr int kAssumedRegisters = 32;

int architecture() { return 10 * attribute(kMajor) + attribute(kMinor); }

// The loaders take no size, but an ELF file ends with its tables.
std::string_view whole_elf(const char* image) {
  Elf64_Ehdr header{};
  std::memcpy(&header, image, sizeof header);
  return {image, std::max(header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize,
                          header.e_phoff + std::size_t{header.e_phnum} * header.e_phentsize)};
}

Status load(Module** result, std::string_view cubin) {
  try {
    if (!cubin.starts_with(ELFMAG)) return give(result, new Module());
    const std::vector<KernelInfo> kernels = backends::cuda::read_cubin(cubin);
    return give(result, new Module{{kernels.begin(), kernels.end()}, true});
  } catch (const CompileError&) {
    return kInvalidImage;
  }
}

}  // namespace

extern "C" {

Status cuModuleLoadData(Module** result, const char* image) {
  return load(result, std::strncmp(image, ELFMAG, SELFMAG) == 0 ? whole_elf(image) : "");
}

Status cuModuleLoad(Module** result, const char* path) {
  const int file = ::open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return kFileNotFound;
  const auto size = static_cast<std::size_t>(::lseek(file, 0, SEEK_END));
  void* const image = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  ::close(file);
  if (image == MAP_FAILED) return kInvalidImage;
  const Status status = load(result, {static_cast<const char*>(image), size});
  ::munmap(image, size);
  return status;
}

Status cuModuleUnload(Module* module) {
  delete module;
  return kSuccess;
}

Status cuModuleGetFunction(KernelInfo** result, Module* module, const char* name) {
  const auto lock = lock_state();
  const auto found = std::ranges::find(module->kernels, name, &KernelInfo::symbol);
  if (found != module->kernels.end()) return give(result, &*found);
  if (module->is_read) return kNotFound;
  KernelInfo& kernel = module->kernels.emplace_back();
  kernel.symbol = name;
  kernel.registers = kAssumedRegisters;
  return give(result, &kernel);
}

Status cuLibraryGetKernelCount(unsigned* count, const Module* module) {
  if (!module->is_read) report_gap("the kernels in PTX or a fatbin cannot be listed");
  return give(count, module->kernels.size());
}

Status cuLibraryEnumerateKernels(KernelInfo** kernels, unsigned count, Module* module) {
  for (std::size_t i = 0; i < std::min<std::size_t>(count, module->kernels.size()); ++i)
    kernels[i] = &module->kernels[i];
  return kSuccess;
}

// Also makes a module of a library, and a kernel of a host function.
Status cuKernelGetFunction(Handle* function, Handle kernel) { return give(function, kernel); }

Status cuKernelGetName(const char** name, const KernelInfo* kernel) {
  return give(name, kernel->symbol.c_str());
}

Status cuFuncGetAttribute(int* value, int number, const KernelInfo* kernel) {
  switch (number) {
    case 0:
      return give(value,
                  kernel->max_threads != 0 ? kernel->max_threads : attribute(kMaxThreadsPerBlock));
    case 1:
      return give(value, kernel->static_shared_bytes);
    case 2:  // Constant memory.
      return give(value, 0);
    case 3:
      return give(value, kernel->local_bytes);
    case 4:
      return give(value, kernel->registers);
    case 5:  // The versions of the PTX and of the binary.
    case 6:
      return give(value, architecture());
    case 8:
      return give(value, attribute(kOptInSharedBytes) - kernel->static_shared_bytes);
    default:
      report_gap("function attribute " + std::to_string(number) + " is not known, and reads 0");
      return give(value, 0);
  }
}

Status cuFuncSetAttribute(Handle function, int number, int value) {
  constexpr int kNonPortableClusterSizeAllowed = 14;
  if (number != kNonPortableClusterSizeAllowed) return kSuccess;
  const auto lock = lock_state();
  if (value != 0) {
    lasting<LargeClusters>().insert(function);
  } else {
    lasting<LargeClusters>().erase(function);
  }
  return kSuccess;
}

Status cuKernelSetAttribute(int number, int value, Handle kernel) {
  return cuFuncSetAttribute(kernel, number, value);
}

// Of a kernel that was built into a library, whose code is never read.
Status cudaFuncGetAttributes(FunctionAttributes* attributes) {
  return give(attributes,
              FunctionAttributes{.max_threads = attribute(kMaxThreadsPerBlock),
                                 .registers = kAssumedRegisters,
                                 .ptx_version = architecture(),
                                 .binary_version = architecture(),
                                 .max_dynamic_shared_bytes = attribute(kOptInSharedBytes)});
}

Status cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Handle /*function*/, int threads,
                                                   std::size_t shared_bytes) {
  const int shared = static_cast<int>(shared_bytes) + attribute(kReservedSharedBytes);
  return give(blocks, std::min({attribute(kBlocksPerMultiprocessor),
                                attribute(kThreadsPerMultiprocessor) / std::max(threads, 1),
                                attribute(kSharedBytesPerMultiprocessor) / std::max(shared, 1)}));
}

Status cuOccupancyMaxActiveClusters(int* clusters, Handle /*function*/,
                                    const LaunchConfig* config) {
  constexpr int kClusterDimension = 4;
  unsigned blocks = 1;
  for (const auto& [id, values] : std::span(config->attributes, config->attribute_count)) {
    if (id == kClusterDimension) blocks = std::max(1U, values[0] * values[1] * values[2]);
  }
  return give(clusters, attribute(kMultiprocessors) / blocks);
}

Status cuOccupancyMaxPotentialClusterSize(int* blocks, Handle function) {
  if (attribute(kMajor) < 9) return kNotSupported;
  const auto lock = lock_state();
  return give(blocks, lasting<LargeClusters>().contains(function) ? 16 : 8);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): nvcc's generated code calls it by this name.
Handle __cudaRegisterFatBinary() { return new_handle(); }

// A __device__ variable has a shadow of its size on the host.
Status cudaGetSymbolAddress(Handle* address, Handle symbol) { return give(address, symbol); }

}  // extern "C"
}  // namespace stoker::virtual_gpu
