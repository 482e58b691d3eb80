#pragma once

// The binary's side of abi.h, for every source language. A language's prelude includes it and
// defines stoker_host::enter().
//
// The toolchain rewrites the preprocessed source (runtime/backends/cpu/cuda/rewrite.hpp): the body
// of each __global__ function gets a Descriptor, made by describe().

#include "abi.h"

#define __STOKER_HOST__ 1

// The rewriter needs to see these words, and source may ask whether they are defined.
#define __global__ __global__
#define __noinline__ __noinline__

// In a kernel's declaration, adds a constant stoker_host::Traits to its descriptor.
#define STOKER_HOST_TRAITS(...) __stoker_traits__(__VA_ARGS__)

// As a function's last parameter, receives the place of the call.
#define STOKER_HOST_SITE(what) ::stoker_host::Site site = {what, __builtin_FILE(), __builtin_LINE()}

// The model's own functions need none of the checks that a kernel's accesses get.
#define STOKER_HOST_UNCHECKED __attribute__((no_sanitize("alignment", "null")))

// Functions between a kernel and a wait are inlined, since the processor mispredicts every return
// after a switch of fibers.
#define STOKER_HOST_INLINE STOKER_HOST_UNCHECKED __attribute__((always_inline)) inline

namespace stoker_host {

// Sanitizers misread a library's thread-local storage if it starts 16 bytes into a page.
alignas(64) static thread_local Block* block;

// Sets `block` and the language's own variables. See Descriptor::enter.
static void* enter(Block* entered);

[[noreturn]] STOKER_HOST_UNCHECKED inline void fail(Site site) {
  block->fail(block, &site);
  __builtin_unreachable();
}

[[noreturn]] inline void fail(const char* what, const char* file, int line) {
  fail({what, file, line});
}

// The rewriter replaces each asm statement with this call. It is an error only in code that the
// compiler emits.
__attribute__((
    error("inline assembly such as PTX cannot run on the CPU; keep it under "
          "#ifdef __CUDA_ARCH__, with plain C++ under #else"))) void
inline_assembly();

// The rewriter puts this call into a function whose code exists only for some __CUDA_ARCH__.
__attribute__((
    error("this function has code for only some values of __CUDA_ARCH__, which the CPU would leave "
          "out; give it an #else, or define STOKER_HOST_ARCH as the one value to use"))) void
code_left_out();

template <typename Reference>
STOKER_HOST_INLINE Reference dynamic_shared() {
  return reinterpret_cast<Reference>(*static_cast<char*>(block->shared));
}

constexpr Traits operator|(const Traits& a, const Traits& b) {
  return {a.max_threads | b.max_threads,
          {a.cluster.x | b.cluster.x, a.cluster.y | b.cluster.y, a.cluster.z | b.cluster.z},
          a.exited_threads_arrive | b.exited_threads_arrive,
          a.flavour | b.flavour};
}

// What the device compiler's flags mean to the source language.
#ifndef STOKER_HOST_FLAVOUR_TRAITS
#define STOKER_HOST_FLAVOUR_TRAITS 0
#endif

// This is a define so that a user can ask for it without editing the source.
#ifdef STOKER_HOST_EXITED_THREADS_ARRIVE
constexpr Traits kDefaultTraits = {0, {}, 1, STOKER_HOST_FLAVOUR_TRAITS};
#else
constexpr Traits kDefaultTraits = {0, {}, 0, STOKER_HOST_FLAVOUR_TRAITS};
#endif

// A parameter need not have a default constructor, and its bytes need not be aligned.
template <typename T>
struct Argument {
  STOKER_HOST_UNCHECKED explicit Argument(const void* from) {
    __builtin_memcpy(bytes, from, sizeof(T));
  }
  STOKER_HOST_UNCHECKED T& get() { return *reinterpret_cast<T*>(bytes); }

  alignas(T) unsigned char bytes[sizeof(T)];
};

template <typename Signature>
struct Kernel;

template <typename... Parameters>
struct Kernel<void(Parameters...)> {
  struct Call {
    STOKER_HOST_UNCHECKED Call(void* kernel, Argument<Parameters>&&... arguments) {
      reinterpret_cast<void (*)(Parameters...)>(kernel)(arguments.get()...);
    }
  };

  STOKER_HOST_UNCHECKED static void invoke(void* kernel, const void* const* arguments) {
    Call{kernel, Argument<Parameters>(*arguments++)...};  // Braces fix the order.
  }

  static constexpr Kernel describe(const Traits& traits) {
    return {{kAbiVersion, sizeof...(Parameters), traits, enter, invoke}, {sizeof(Parameters)...}};
  }

  Descriptor descriptor;
  unsigned parameter_sizes[sizeof...(Parameters) + 1];
};

}  // namespace stoker_host

// What would end the process ends the launch. The linker sends assert() and abort() here, and the
// compiler calls the others for an access or a division that the processor might refuse.
extern "C" {

void __wrap___assert_fail(const char* condition, const char* file, unsigned line, const char*) {
  char what[512];
  __builtin_snprintf(what, sizeof(what), "assertion `%s` failed", condition);
  stoker_host::fail(what, file, static_cast<int>(line));
}

void __wrap_abort() { stoker_host::fail("abort() was called", nullptr, 0); }

namespace stoker_host {
struct CheckedPlace {
  const char* file;
  int line;
  int column;
};

struct CheckedAccess {
  CheckedPlace place;
  const void* type;
  unsigned char log_alignment;
};

// A thread's own variables are registers on a device, and may be read as any type.
STOKER_HOST_UNCHECKED inline bool may_be_misaligned(const CheckedAccess& access,
                                                    const char* address) {
#ifdef __x86_64__
  // The compiler moves such a type with instructions that would end the process.
  if (access.log_alignment >= 4 && reinterpret_cast<__UINTPTR_TYPE__>(address) % 16 != 0) {
    return false;
  }
#endif
  return block == nullptr || block->is_local(block, address);  // None while the binary loads.
}
}  // namespace stoker_host

STOKER_HOST_UNCHECKED void __wrap___ubsan_handle_type_mismatch_v1(
    const stoker_host::CheckedAccess* access, const char* address) {
  if (stoker_host::may_be_misaligned(*access, address)) return;
  stoker_host::fail(address == nullptr ? "access through a null pointer" : "misaligned address",
                    access->place.file, access->place.line);
}

STOKER_HOST_UNCHECKED void __wrap___ubsan_handle_divrem_overflow(
    const stoker_host::CheckedPlace* place) {
  stoker_host::fail("integer division by zero", place->file, place->line);
}

}  // extern "C"

#include "writes.h"
