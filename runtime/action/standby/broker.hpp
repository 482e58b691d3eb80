#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "base/files.hpp"
#include "base/threads.hpp"
#include "runtime/action/standby/options.hpp"

// Most of a compile is parsing the same headers as the last one. A standby compiler has parsed them
// once, and forks for each source, so that every fork is an ordinary compile of that source alone.
//
//   nvcc --starts--> cicc --asks--> Broker --asks--> standby cicc --forks--> writes cicc's files
//
// The real nvcc runs, under the observer. Its front ends (cicc, cudafe++ and gcc's preprocessor)
// first ask the broker of their compile. If it has a standby do their work, they end at once. On
// any doubt it does not, and they run as usual.
//
// A standby's address is a hash of its command and of the text that it has read, so it is found by
// any process that could use it, and by no other.

namespace stoker::action::standby {

// Answers the front ends of one command while it lives.
class Broker {
 public:
  // `scratch` is a private directory, and `log` the observer's. Throws Error.
  Broker(Options& options, fs::path scratch, std::string log);
  ~Broker();

  const std::string& address() const { return address_; }

 private:
  void accept_clients();
  void serve(int client);

  Options& options_;
  const fs::path scratch_;
  const std::string log_;
  const std::string address_;
  const Descriptor listener_;
  std::atomic<bool> is_ending_ = false;
  std::mutex mutex_;  // Guards the options' usage.
  Threads threads_;
};

}  // namespace stoker::action::standby
