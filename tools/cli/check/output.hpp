#pragma once

// The forms in which `stoker check` shows its reports.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include <stoker/outline.hpp>
#include <stoker/value.hpp>

#include "base/files.hpp"
#include "tools/check/common/report.hpp"
#include "tools/cli/result.hpp"

namespace stoker::cli {

struct CheckResult {
  // A finding, once for all the kernels that have it.
  struct Shared {
    const check::Finding* finding;
    std::vector<const check::KernelReport*> kernels;
  };

  std::vector<Shared> distinct_findings() const;
  std::size_t count(check::Severity severity) const;

  std::vector<check::KernelReport> kernels;
  TextValues skipped;  // Targets that the template refuses, with its words.
};

// Relative, if it is below the working directory.
std::string shown_path(const std::string& file);

// text.cpp
std::string findings_text(const CheckResult& result);
std::string summary_text(const CheckResult& result);
std::string explanation_text(const check::KernelReport& kernel);

// json.cpp
std::string check_json(const CheckResult& result);
std::string sarif_text(const CheckResult& result);

// An SVG picture with a chip for each of these Ascend kernels.
std::string chip_picture(std::span<const check::KernelReport* const> kernels);

// Writes `directory`/compile_commands.json, and beside it the headers that its commands name.
Composed write_compile_commands(std::span<const KernelOutline> kernels, const fs::path& directory);
// Where a template's commands go: clangd looks for them only above the source.
fs::path editing_directory(const KernelOutline& kernel);

}  // namespace stoker::cli
