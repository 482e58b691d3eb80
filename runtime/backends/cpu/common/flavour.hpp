#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/argument.hpp>
#include <stoker/kernel.hpp>
#include <stoker/plan.hpp>

#include <host/abi.h>
#include "runtime/compile/recipe.hpp"
#include "templates/manifest/template.hpp"

namespace stoker::backends::cpu {

class Grid;

// A source after preprocessing.
struct Reading {
  bool succeeded = false;
  std::string text;
  std::string log;
  std::string choice;         // A notice for the user, shown if this text is the one compiled.
  bool checks_reads = false;  // Reads are checked as well as writes; see host/writes.h.
};

// Preprocesses one source.
struct Preprocessor {
  std::function<Reading(const std::vector<std::string>& more_flags)> run;
  const std::vector<std::string>& flags;
  std::filesystem::path directory;  // Where the relative paths in a reading start.
};

// What differs between the source languages that run on the CPU. It has no state.
class Flavour {
 public:
  virtual ~Flavour() = default;

  virtual std::vector<std::string> targets() const = 0;
  virtual templates::Dialect dialect(std::string_view target) const = 0;
  virtual Facts target_facts(std::string_view target) const = 0;
  virtual Facts device_facts(std::string_view target, unsigned cores) const = 0;

  // The bits of Traits::flavour that a device compiler's flags set in every kernel.
  virtual unsigned traits_of(const std::vector<std::string>& /*flags*/) const { return 0; }
  // Adds the directory of the language's headers, and the target's defines. The flags have been
  // reduced to those that mean something to any C++ compiler.
  virtual void complete(compile::Recipe& recipe) const = 0;
  // The header that goes before the source, which must include host/kernel.h. If there are more,
  // each is tried when the source does not compile with the one before.
  virtual std::vector<std::string> preludes() const = 0;
  // The source, preprocessed in one or more ways. The first that compiles is used.
  virtual std::vector<Reading> readings(const Preprocessor& preprocessor) const {
    return {preprocessor.run({})};
  }

  // The grid, block and shared bytes to run for a launch. Throws InputError for one that the
  // modelled device would refuse.
  virtual LaunchConfig shape(std::string_view target, const LaunchConfig& config,
                             const KernelInfo& kernel, const stoker_host::Traits& traits) const = 0;
  // A language whose blocks are not made of threads runs the launch itself, and returns true.
  virtual bool run(std::string_view /*target*/, Grid& /*grid*/) const { return false; }
};

const Flavour& cuda_flavour();
const Flavour& ascend_flavour();

// Every flavour's targets.
std::vector<std::string> all_targets();
// Throws InputError for a target that is not among them.
const Flavour& flavour_for(std::string_view target);

}  // namespace stoker::backends::cpu
