#pragma once

// All that the rules need of a source, in types that outlive Clang's.

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "tools/check/common/job.hpp"
#include "tools/check/flow/program.hpp"

namespace stoker::check {

struct ParsedKernel {
  std::optional<Signature> signature;  // Unset if the entry names no function.
  bool is_kernel = false;
  bool is_defined = false;
  bool has_body = false;  // One that compiles.
  Entry entry;            // Of an Ascend kernel.
};

// One of Clang's errors. One about an entry itself has no place.
struct SourceFinding {
  Finding finding;
  std::optional<std::size_t> kernel;  // The one that led to it, if only one did.
};

struct Parsed {
  // One for each of the job's. If the job names no entry, each kernel that the source has.
  std::vector<ParsedKernel> kernels;
  std::vector<SourceFinding> findings;
  Program program;
  bool depends_on_core = false;  // The source asks the preprocessor for the kind of core.
};

std::unique_ptr<Parsed> parse(const Job& job, ascend::Unit unit = ascend::Unit::vector);

}  // namespace stoker::check
