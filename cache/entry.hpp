#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/digest.hpp"

namespace stoker::cache {

// The symbol of a note: an entry whose `binary` is other data than a kernel. Notes are stored,
// shipped and evicted as kernels are, but are not listed or counted with them.
inline constexpr std::string_view kNoteSymbol = "(note)";

// One binary under a key. A key has one entry for each pair of toolchain and header list.
struct Entry {
  Digest key;
  Digest toolchain;
  // Blobs, which entries share. The cache does not look inside them.
  Digest headers;
  Digest binary;
  Digest details;
  std::string symbol;
  std::string name;
  std::string target;
  std::uint64_t binary_bytes = 0;
  // Seconds since 1970.
  std::int64_t created = 0;
  std::int64_t used = 0;
  std::string signature;   // See trust.hpp. Empty if there is none.
  bool imported = false;   // It was not compiled into a store of this machine.
  bool in_bundle = false;  // Where find() met it. Not stored.

  // If not, it is only history: a recipe that some other cache has seen.
  bool has_binary() const { return binary_bytes != 0; }
  bool is_note() const { return symbol == kNoteSymbol; }
};

// An entry with its blobs, ready to be stored.
struct Record {
  Digest key;
  Digest toolchain;
  std::string headers;
  std::string binary;
  std::string details;
  std::string symbol;
  std::string name;
  std::string target;
};

}  // namespace stoker::cache
