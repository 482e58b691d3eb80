#include "base/fork.hpp"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <unordered_set>

namespace stoker {
namespace {

// Plain atomics, because the child has to reset the gate whatever its parent's threads were doing.
std::atomic<int> guards_held{0};
std::atomic<bool> forking{false};
thread_local int nesting = 0;

std::mutex hooks_mutex;
// Never destroyed: a Runtime in static storage may outlive this file's statics.
std::unordered_set<const ForkHook::Callbacks*>* hooks = nullptr;

void pause_briefly() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

void run_hooks(std::function<void()> ForkHook::Callbacks::* which) {
  if (hooks == nullptr) return;
  for (const ForkHook::Callbacks* hook : *hooks) {
    if (hook->*which) (hook->*which)();
  }
}

void before_fork() {
  while (forking.exchange(true)) pause_briefly();
  const int own = nesting++ > 0 ? 1 : 0;
  while (guards_held > own) pause_briefly();
  run_hooks(&ForkHook::Callbacks::before);
}

void in_parent() {
  --nesting;
  forking = false;
}

void in_child() {
  guards_held = nesting > 1 ? 1 : 0;
  run_hooks(&ForkHook::Callbacks::in_child);
  in_parent();
}

}  // namespace

ForkGuard::ForkGuard() {
  static pthread_once_t once =
      PTHREAD_ONCE_INIT;  // Unlike a static's own guard, it survives a fork.
  ::pthread_once(&once, [] { ::pthread_atfork(before_fork, in_parent, in_child); });
  if (nesting++ > 0) return;
  for (++guards_held; forking; ++guards_held) {
    --guards_held;
    while (forking) pause_briefly();
  }
}

ForkGuard::~ForkGuard() {
  if (--nesting == 0) --guards_held;
}

ForkHook::ForkHook(Callbacks callbacks) : callbacks_(std::move(callbacks)) {
  const Lock lock(hooks_mutex);
  if (hooks == nullptr) hooks = new std::unordered_set<const Callbacks*>;
  hooks->insert(&callbacks_);
}

ForkHook::~ForkHook() {
  const Lock lock(hooks_mutex);
  hooks->erase(&callbacks_);
}

}  // namespace stoker
