#pragma once

#include <cstddef>

#include <host/abi.h>
#include "runtime/backends/cpu/common/allocations.hpp"

#if !defined(__x86_64__) && !defined(__aarch64__)
#define STOKER_FIBER_UCONTEXT 1
#endif
#ifdef STOKER_FIBER_UCONTEXT
#include <ucontext.h>
#endif

#if defined(__SANITIZE_ADDRESS__)
#define STOKER_FIBER_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define STOKER_FIBER_ASAN 1
#endif
#endif

// Marks a function that a fiber may never return from. ThreadSanitizer must not track it, or its
// record of the call stack would keep growing.
#define STOKER_FIBER_FRAME __attribute__((no_sanitize("thread")))

extern "C" void stoker_fiber_switch(void** save, void* resume);

namespace stoker::backends::cpu {

// A stack whose execution can be suspended and resumed, all within one thread.
class Fiber {
 public:
  // The stack that a device gives a thread, plus room for the C library. An odd number of pages
  // spreads the stacks over the processor's TLB.
  static constexpr std::size_t kStackBytes = stoker_host::kMaxLocalBytes + 132 * 1024;

  // The calling thread's own stack.
  Fiber() = default;
  // A new stack. Fibers with neighbouring numbers use different sets of the processor's cache.
  // Throws DriverError.
  explicit Fiber(std::size_t number);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Makes the next switch to this fiber call `body`, which must not return. Whatever was on the
  // stack is dropped.
  void reset(void (*body)(void*), void* argument);

  // These two are only for a fiber with a stack of its own.
  Range stack() const { return Range::of(mapping_, base_ - mapping_); }
  bool holds(const void* address) const { return stack().holds(Range::of(address, 1)); }

  // Suspends this fiber, which must be the running one, and resumes the other.
#if defined(STOKER_FIBER_ASAN) || defined(STOKER_FIBER_UCONTEXT)
  void switch_to(Fiber& next);
#else
  STOKER_FIBER_FRAME void switch_to(Fiber& next) { stoker_fiber_switch(&top_, next.top_); }
#endif

 private:
  static void start(Fiber* fiber);
  void arrive();

  void* top_ = nullptr;
  char* mapping_ = nullptr;
  char* base_ = nullptr;  // Where the first frame goes.
  bool guarded_ = false;
  void (*body_)(void*) = nullptr;
  void* argument_ = nullptr;
#ifdef STOKER_FIBER_UCONTEXT
  ucontext_t context_{};
#endif
#ifdef STOKER_FIBER_ASAN
  Fiber* previous_ = nullptr;
  const void* bottom_ = nullptr;
  std::size_t size_ = 0;
  void* fake_stack_ = nullptr;
#endif
};

}  // namespace stoker::backends::cpu
