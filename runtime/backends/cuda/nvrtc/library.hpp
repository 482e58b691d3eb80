#pragma once

#include <cstddef>

#include "runtime/backends/cuda/nvrtc/package.hpp"

namespace stoker::backends::cuda::nvrtc {

// The values of nvrtcResult that are told apart.
enum class Status : int {
  success = 0,
  invalid_option = 5,
  compilation = 6,
  pch_heap_exhausted = 14
};

using Program = struct OpaqueProgram*;

// The part of nvrtc.h that is used. It stays valid until the process ends.
struct Api {
  int major = 0;
  int minor = 0;

  const char* (*error_text)(Status);
  Status (*create)(Program*, const char* text, const char* name, int, const char* const*,
                   const char* const*);
  Status (*destroy)(Program*);
  Status (*add_name)(Program, const char*);
  Status (*set_flow_callback)(Program, int (*)(void*, void*), void*);
  Status (*compile)(Program, int, const char* const*);
  Status (*lowered_name)(Program, const char*, const char**);
  Status (*log_size)(Program, std::size_t*);
  Status (*log)(Program, char*);
  Status (*ptx_size)(Program, std::size_t*);
  Status (*ptx)(Program, char*);
  Status (*cubin_size)(Program, std::size_t*);
  Status (*cubin)(Program, char*);
  Status (*pch_status)(Program);
  Status (*pch_heap_required)(Program, std::size_t*);
  Status (*set_pch_heap)(std::size_t);
};

// The right to call NVRTC, held for the length of one compile.
//
// NVRTC has process-wide locks. A compile that was under way at a fork keeps them for ever in the
// child, and so does one that hangs. Later compiles then get a fresh copy of the library.
class Library {
 public:
  // Throws ToolchainError.
  explicit Library(const Package& package);
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library();

  const Api& api() const;
  // Whether the process has forked since construction.
  bool saw_fork() const;

  // Says that the compile will not end.
  void abandon();
  // The heap for precompiled headers gets this size when no compile is using it.
  void want_heap(std::size_t bytes);

  struct Instance;

 private:
  Instance* instance_;
  unsigned forks_before_;
};

}  // namespace stoker::backends::cuda::nvrtc
