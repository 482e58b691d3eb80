#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <stoker/device.hpp>
#include <stoker/kernel.hpp>
#include <stoker/value.hpp>

namespace stoker {

struct Binary {
  std::string key;
  std::string target;
  bool was_compiled = false;  // False if it came from the store.
  std::string symbol;         // Empty for source without an entry that holds several kernels.
  std::string bytes;
  std::vector<KernelInfo> kernels;
  std::string log;  // What the compiler printed, also on a hit.
};

// A request for a kernel that was neither loaded nor in the store.
struct Miss {
  std::string kernel;         // The template with its values, or the entry.
  std::string template_name;  // Empty for source that came as text.
  TextValues values;
  std::string key;
  std::string target;
  std::string reason;  // "new", "headers", "toolchain" or "damaged"
};

struct PrewarmReport {
  struct Failure {
    std::string kernel;
    std::string target;
    std::string message;
  };

  struct Spill {
    std::string kernel;
    std::string target;
    std::uint64_t spills = 0;  // Instructions that move registers to or from local memory.
    std::uint64_t local_bytes = 0;
  };

  std::uint64_t requested = 0;  // Combinations, over all targets.
  std::uint64_t distinct = 0;
  std::uint64_t cached = 0;    // Found in the store, or compiled meanwhile by another process.
  std::uint64_t compiled = 0;  // By this call.
  std::uint64_t batches = 0;   // Runs of the compiler's front end.
  std::uint64_t alone = 0;     // Kernels compiled alone, since a batch could change their code.
  std::uint64_t loaded = 0;    // By preload(), over all devices.
  std::vector<Failure> failures;
  std::vector<Miss> missing;  // With PrewarmOptions::check.
  std::vector<Spill> spills;  // Of cached kernels too.
  // A history's kernels that today's templates no longer produce, and a model's layers for which
  // there is no template.
  std::vector<Failure> skipped;
};

struct PrewarmProgress {
  std::uint64_t distinct = 0;
  std::uint64_t cached = 0;
  std::uint64_t compiled = 0;
  std::uint64_t failed = 0;
  // How much of the compiling is done, from 0 to 1. It moves before a batch's first kernel is
  // ready.
  double fraction = 0;
};

// Whether a request would hit, and if not, how it differs from the nearest entry.
struct Explanation {
  std::string key;
  bool hit = false;
  std::vector<std::string> reasons;
};

struct SettingInfo {
  std::string name;    // Without a prefix: "CACHE_DIR".
  std::string value;   // In force.
  std::string origin;  // The variable that set it, "option" or "default".
  std::string help;
};

// What one back end finds on this machine. Each `problem` is empty if there is none.
struct BackendStatus {
  std::string name;
  std::string toolchain;
  std::string toolchain_problem;
  std::string driver;
  std::string driver_problem;
  std::vector<DeviceInfo> devices;
};

// Whether this machine can compile for the Runtime's target, and run the result.
struct Fit {
  std::string target;  // Empty if the settings name none and no device could be opened.
  std::string toolchain;
  std::string driver;
  bool can_compile = false;
  bool can_run = false;
  bool on_cpu = false;
  std::vector<std::string> problems;  // Empty if it can both compile and run.
};

}  // namespace stoker
