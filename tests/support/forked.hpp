#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>

#include "base/files.hpp"

namespace stoker::test {

// The sanitizers' own locks do not survive a fork, so a child hangs if another thread was
// allocating.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kCanForkBusyThreads = false;
#else
inline constexpr bool kCanForkBusyThreads = true;
#endif

// Runs `body` in a forked child. Checks may be used there: the child fails if one of them does.
class Forked {
 public:
  explicit Forked(const std::function<void()>& body);
  Forked(const Forked&) = delete;
  Forked& operator=(const Forked&) = delete;
  ~Forked() { kill(); }

  pid_t id() const { return id_; }
  // Waits for the child's end.
  bool passed();
  // These wait until the signal has taken effect.
  void kill();
  void stop();

 private:
  pid_t id_;
};

// Lets one process or thread wait for another.
class Signal {
 public:
  Signal();
  void send() const;
  // Takes one signal. Fails the test after minutes without any.
  void await() const;

 private:
  Descriptor counter_;
};

// Runs `body` in a child that file permissions apply to: root becomes "nobody" there.
void run_unprivileged(const std::function<void()>& body);

// Runs `body` in a child that alone sees a tmpfs of `bytes` at `directory`, with mount(2) `flags`.
// Where mounting is not permitted, the test is reported as skipped.
void run_with_tmpfs(const fs::path& directory, std::uint64_t bytes, unsigned long flags,
                    const std::function<void()>& body);

// Writes `file` until its file system is full.
void fill_disk(const fs::path& file);

}  // namespace stoker::test
