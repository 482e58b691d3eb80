#include "runtime/backends/cuda/nvrtc/file_calls.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <span>
#include <string_view>
#include <utility>

// Linker tables hold addresses as numbers.
// NOLINTBEGIN(performance-no-int-to-ptr)

namespace stoker::backends::cuda::nvrtc {
namespace {

// Each of these takes at most three integers or pointers, and returns one.
using FileCall = void* (*)(void*, void*, void*);

struct Import {
  const char* name;
  std::size_t path_argument;
  bool opens;
};

constexpr std::size_t kGetenv = 0;
constexpr std::array<Import, 10> kImports = {{{"getenv", 0, false},
                                              {"fopen", 0, true},
                                              {"fopen64", 0, true},
                                              {"open", 0, true},
                                              {"open64", 0, true},
                                              {"access", 0, false},
                                              {"stat", 0, false},
                                              {"stat64", 0, false},
                                              {"__xstat", 1, false},
                                              {"__xstat64", 1, false}}};

std::array<std::atomic<FileCall>, kImports.size()> originals;
thread_local action::Observation* observation = nullptr;
thread_local const TextMap* variables = nullptr;

template <std::size_t kIndex>
void* noted_call(void* first, void* second, void* third) noexcept {
  const auto* path = static_cast<const char*>(kImports[kIndex].path_argument == 0 ? first : second);
  if (observation != nullptr && path != nullptr) {
    if (kIndex == kGetenv) {
      observation->variables.emplace(path);
      const auto found = variables->find(path);
      return found != variables->end() ? const_cast<char*>(found->second.c_str()) : nullptr;
    }
    const int error = errno;
    observation->add_read(path, kImports[kIndex].opens);
    errno = error;
  }
  return originals[kIndex].load()(first, second, third);
}

constexpr auto kNotedCalls = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array<FileCall, kImports.size()>{noted_call<kIndex>...};
}(std::make_index_sequence<kImports.size()>());

const void* base_of(const void* address) {
  Dl_info info{};
  return ::dladdr(address, &info) != 0 ? info.dli_fbase : nullptr;
}

// What a slot leads to. It may hold another copy of Stoker's function, which then still gets its
// calls. If the host loaded NVRTC lazily, it may hold a stub that would overwrite the slot.
void* callee(void* const* slot, const char* name) {
  if (base_of(*slot) != base_of(static_cast<const void*>(slot))) return *slot;
  void* function = ::dlsym(RTLD_DEFAULT, name);
  for (const char* version : {"GLIBC_2.2.5", "GLIBC_2.17"}) {  // The first of x86-64 and of ARM.
    if (function == nullptr) function = ::dlvsym(RTLD_DEFAULT, name, version);
  }
  return function;
}

void redirect(void** slot, std::size_t index) {
  void* original = callee(slot, kImports[index].name);
  const auto page_size = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  auto* page = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(slot) & ~(page_size - 1));
  if (original == nullptr || original == reinterpret_cast<void*>(kNotedCalls[index]) ||
      ::mprotect(page, page_size, PROT_READ | PROT_WRITE) != 0) {
    return;
  }
  originals[index] = reinterpret_cast<FileCall>(original);
  *slot = reinterpret_cast<void*>(kNotedCalls[index]);
}

}  // namespace

void watch_file_calls(void* library) {
  link_map* map = nullptr;
  if (::dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return;
  // NVRTC will point into this code, so that must stay loaded too.
  if (Dl_info own{}; ::dladdr(kImports.data(), &own) != 0)
    ::dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);

  const auto value = [&](ElfW(Sxword) tag) -> ElfW(Addr) {
    for (const ElfW(Dyn)* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_ptr;
    }
    return 0;
  };
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(value(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(value(DT_STRTAB));
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    for (const ElfW(Rela) & relocation : std::span(
             reinterpret_cast<const ElfW(Rela)*>(value(table)), value(size) / sizeof(ElfW(Rela)))) {
      const std::size_t symbol = ELF64_R_SYM(relocation.r_info);
      for (std::size_t i = 0; symbol != 0 && i < kImports.size(); ++i) {
        if (std::string_view(names + symbols[symbol].st_name) == kImports[i].name)
          redirect(reinterpret_cast<void**>(map->l_addr + relocation.r_offset), i);
      }
    }
  }
}

void note_file_calls_in(action::Observation* seen, const TextMap* environment) {
  observation = seen;
  variables = environment;
}

}  // namespace stoker::backends::cuda::nvrtc

// NOLINTEND(performance-no-int-to-ptr)
