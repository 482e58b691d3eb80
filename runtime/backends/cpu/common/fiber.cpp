#include "runtime/backends/cpu/common/fiber.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <functional>

#include <stoker/error.hpp>

#include "base/text.hpp"

#ifdef STOKER_FIBER_ASAN
#include <sanitizer/asan_interface.h>
#endif

// stoker_fiber_switch pushes the registers that a call preserves, and pops those of the other
// stack. A new fiber's first frame sends it to stoker_fiber_start, with a function and its argument
// in two of those registers.
extern "C" void stoker_fiber_start();

#if defined(STOKER_FIBER_UCONTEXT)
#elif defined(__x86_64__)
// It ends with a jump, since the processor would mispredict a return into another fiber.
asm(R"(
  .pushsection .text
  .p2align 5
  .globl stoker_fiber_switch, stoker_fiber_start
  .hidden stoker_fiber_switch, stoker_fiber_start
  .type stoker_fiber_switch, @function
  .type stoker_fiber_start, @function
stoker_fiber_switch:
  .irp r, rbp, rbx, r12, r13, r14, r15
  pushq %\r
  .endr
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  .irp r, r15, r14, r13, r12, rbx, rbp, rcx
  popq %\r
  .endr
  notrack jmp *%rcx
  .size stoker_fiber_switch, . - stoker_fiber_switch
stoker_fiber_start:
  .cfi_startproc
  .cfi_undefined rip
  movq %r14, %rdi
  callq *%r15
  .cfi_endproc
  .size stoker_fiber_start, . - stoker_fiber_start
  .popsection
)");
constexpr std::size_t kFrameWords = 7;
constexpr std::size_t kFramePointerWord = 5;
#else
asm(R"(
  .pushsection .text
  .p2align 4
  .globl stoker_fiber_switch, stoker_fiber_start
  .hidden stoker_fiber_switch, stoker_fiber_start
  .type stoker_fiber_switch, %function
  .type stoker_fiber_start, %function
  .macro stoker_fiber_frame op
  \op x19, x20, [sp]
  \op x21, x22, [sp, #16]
  \op x23, x24, [sp, #32]
  \op x25, x26, [sp, #48]
  \op x27, x28, [sp, #64]
  \op d8, d9, [sp, #80]
  \op d10, d11, [sp, #96]
  \op d12, d13, [sp, #112]
  \op d14, d15, [sp, #128]
  \op x29, x30, [sp, #144]
  .endm
stoker_fiber_switch:
  sub sp, sp, #160
  stoker_fiber_frame stp
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  stoker_fiber_frame ldp
  add sp, sp, #160
  ret
  .size stoker_fiber_switch, . - stoker_fiber_switch
stoker_fiber_start:
  .cfi_startproc
  .cfi_undefined x30
  mov x0, x20
  blr x19
  .cfi_endproc
  .size stoker_fiber_start, . - stoker_fiber_start
  .popsection
)");
constexpr std::size_t kFrameWords = 20;
constexpr std::size_t kFramePointerWord = 18;
#endif

namespace stoker::backends::cpu {
namespace {

// A guard page splits a mapping, and Linux allows a process 65,530 mappings by default. A full
// block on each of many cores would use them up, so only this many stacks get a guard page.
constexpr int kMaxGuards = 8192;
std::atomic<int> guards{0};

}  // namespace

Fiber::Fiber(std::size_t number) {
  void* mapping = ::mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED) {
    throw DriverError("cannot map a stack for a kernel's thread: " + error_text(errno));
  }
  ::madvise(mapping, kStackBytes, MADV_NOHUGEPAGE);  // Most threads touch one page.
  mapping_ = static_cast<char*>(mapping);
  base_ = mapping_ + kStackBytes - stoker_host::kStackMargin - number * 320 % 4096;
  guarded_ = ++guards <= kMaxGuards && ::mprotect(mapping, ::getpagesize(), PROT_NONE) == 0;
  if (!guarded_) --guards;
#ifdef STOKER_FIBER_ASAN
  bottom_ = mapping_;
  size_ = kStackBytes;
#endif
}

Fiber::~Fiber() {
  if (mapping_ == nullptr) return;
  reset(nullptr, nullptr);  // Clears AddressSanitizer's marks on the stack.
  ::munmap(mapping_, kStackBytes);
  if (guarded_) --guards;
}

void Fiber::reset(void (*body)(void*), void* argument) {
  body_ = body;
  argument_ = argument;
#ifdef STOKER_FIBER_ASAN
  if (char* top = static_cast<char*>(top_)) ASAN_UNPOISON_MEMORY_REGION(top, base_ - top);
#endif
#ifdef STOKER_FIBER_UCONTEXT
  ::getcontext(&context_);
  context_.uc_stack = {.ss_sp = mapping_, .ss_size = static_cast<std::size_t>(base_ - mapping_)};
  // makecontext() passes only ints.
  void (*const join)(unsigned, unsigned) = [](unsigned high, unsigned low) {
    start(reinterpret_cast<Fiber*>(std::uint64_t{high} << 32 | low));
  };
  const auto address = reinterpret_cast<std::uint64_t>(this);
  ::makecontext(&context_, reinterpret_cast<void (*)()>(join), 2, unsigned(address >> 32),
                unsigned(address));
#else
  void** frame = reinterpret_cast<void**>(base_) - kFrameWords;
  frame[0] = reinterpret_cast<void*>(start);
  frame[1] = this;
  frame[kFramePointerWord] = nullptr;
  frame[kFrameWords - 1] = reinterpret_cast<void*>(stoker_fiber_start);
  top_ = frame;
#endif
}

STOKER_FIBER_FRAME void Fiber::start(Fiber* fiber) {
  fiber->arrive();
  fiber->body_(fiber->argument_);
}

void Fiber::arrive() {
#ifdef STOKER_FIBER_ASAN
  __sanitizer_finish_switch_fiber(fake_stack_, &previous_->bottom_, &previous_->size_);
#endif
}

#if defined(STOKER_FIBER_ASAN) || defined(STOKER_FIBER_UCONTEXT)
void Fiber::switch_to(Fiber& next) {
#ifdef STOKER_FIBER_ASAN
  next.previous_ = this;
  __sanitizer_start_switch_fiber(&fake_stack_, next.bottom_, next.size_);
#endif
#ifdef STOKER_FIBER_UCONTEXT
  ::swapcontext(&context_, &next.context_);
#else
  stoker_fiber_switch(&top_, next.top_);
#endif
  arrive();
}
#endif

}  // namespace stoker::backends::cpu
