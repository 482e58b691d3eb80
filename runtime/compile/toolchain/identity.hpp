#pragma once

#include <optional>
#include <string>
#include <vector>

#include <stoker/value.hpp>

#include "cache/cache.hpp"
#include "runtime/action/file_view.hpp"
#include "runtime/compile/toolchain/toolchain.hpp"

namespace stoker::compile {

// A toolchain as it is on this machine now, under one set of flags.
struct CompilerIdentity {
  const Toolchain* toolchain = nullptr;
  CompilerInfo probe;
  Digest digest;                                     // Of contents, not of places.
  TextValues fingerprints;                           // Each program's role and hash.
  std::vector<std::optional<action::Stamp>> stamps;  // Each program's.

  // The path of a program that has been changed since, or an empty text.
  std::string changed_program() const;
};

// Equal for recipes that one CompilerIdentity serves.
Digest identity_key_of(const Recipe& recipe);

// Asks the compiler only if the store has no answer that still holds. Throws as Toolchain::probe().
CompilerIdentity identify(const Toolchain& toolchain, const Recipe& recipe, const ProcessEnv& host,
                          cache::Cache& store, action::StampCache& stamps);

}  // namespace stoker::compile
