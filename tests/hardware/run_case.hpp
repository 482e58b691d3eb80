#pragma once

#include <span>
#include <string>

#include "tests/hardware/cases.hpp"

namespace stoker::hardware {

struct Options {
  bool trial = false;  // Times at the sizes of the check.
  bool tune = false;
};

// In the order of the summary.
enum class Verdict { passed, slow, no_peer, not_for_target, failed };

struct Finding {
  Verdict verdict;
  std::string text;
};

// Compiles what the cases need, in batches, and describes the device. Failures are left to them.
std::string compile_all(std::span<const Case> cases, const Options& options);

// Checks the kernel on the current device against the `host` target, and times it beside its peer.
Finding run_case(const Case& one, const Options& options);

}  // namespace stoker::hardware
