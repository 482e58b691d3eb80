#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <stoker/error.hpp>
#include <stoker/value.hpp>

#include "runtime/compile/recipe.hpp"
#include "runtime/compile/toolchain/compile_dir.hpp"

namespace stoker::compile {

// What a toolchain turns out to be under one set of flags. It is remembered between processes for
// as long as its files are unchanged.
struct CompilerInfo {
  // For people, and part of the identity, so it holds no path: "nvcc 13.0.88, gcc 12.2.0".
  std::string version;
  // Each file that can change the output, by role: {"ptxas", "/usr/local/cuda/bin/ptxas"}.
  // Their contents make up the identity.
  TextValues programs;
  // The options, without paths, that the compiler hands to its stages, if it tells. Part of the
  // identity, since a wrapper script may add its own.
  std::string options;
  // The directories that it searches for <header> unasked, in order.
  std::vector<std::string> search_path;
  // The directories that it is installed in, by role, so that it may move: {"toolkit",
  // "/opt/cuda"}.
  TextValues roots;
  // Whatever else the toolchain wants to keep for translate() and assemble().
  TextValues notes;
  // What each program answers to --version, by its name, for a wrapper to repeat where there is
  // no toolchain. Not part of the identity.
  TextValues versions;
};

// What the compiler's front end made of a batch.
struct Translation {
  struct Part {
    std::string symbol;  // Empty for source without an entry.
    std::string code;    // The binary, or for a toolchain with a second stage, its input.
    // The code may depend on the others in the batch, so the entry has to be translated alone.
    bool needs_solo = false;
  };

  std::vector<Part> parts;  // One an entry.
  std::string log;
};

// A failed batch whose messages point at some of its entries.
class BatchError : public CompileError {
 public:
  BatchError(const std::string& message, std::vector<std::size_t> suspects)
      : CompileError(message), suspects(std::move(suspects)) {}

  std::vector<std::size_t> suspects;
};

struct Assembly {
  std::string binary;
  std::string log;
};

// Turns source into binaries. It needs no device and knows no store. Thread-safe.
class Toolchain {
 public:
  virtual ~Toolchain() = default;

  // The programs that were found, by path. The first is the compiler. A probe is remembered under
  // them.
  virtual std::vector<std::string> programs() const = 0;
  // Asks the compiler. Of the recipe it may use only target, flags, link_flags and environment.
  // Throws ToolchainError, or InputError for a target or flag that the compiler does not know.
  virtual CompilerInfo probe(const Recipe& recipe, CompileDir& dir) const = 0;

  // The least source that shows whether it can compile.
  virtual std::string trial_source() const { return "extern \"C\" __global__ void trial() {}"; }

  // The most entries that translate() takes at once.
  virtual std::size_t batch_limit() const { return 1; }
  // Whether translate() goes through CompileDir::run_front_end().
  virtual bool uses_standbys() const { return false; }
  // Compiles the recipe for each of `entries` in place of its own. A single empty entry means the
  // whole source. Throws CompileError.
  virtual Translation translate(const Recipe& recipe, std::span<const std::string> entries,
                                const CompilerInfo& probe, CompileDir& dir) const = 0;

  // If so, translate() is given an earlier call's directory again, with what it left there, as long
  // as the source and all its headers are unchanged.
  virtual bool precompiles_headers() const { return false; }

  // A second stage runs for each part, in parallel. It is skipped for code that it has seen before.
  virtual bool has_second_stage() const { return false; }
  virtual Assembly assemble(const Recipe& /*recipe*/, const std::string& code,
                            const CompilerInfo& /*probe*/, CompileDir& /*dir*/) const {
    return {code, {}};
  }

  // The listings that the DUMP_ settings ask for, as {extension, text}. Throws ToolchainError.
  virtual TextValues dump(const Recipe& /*recipe*/, const std::string& /*code*/,
                          const std::string& /*binary*/, const CompilerInfo& /*probe*/,
                          CompileDir& /*dir*/) const {
    return {};
  }
};

}  // namespace stoker::compile
