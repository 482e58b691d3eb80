#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/digest.hpp"

namespace stoker::cache {

// What an entry holds, and so who can read its blobs. The numbers are stored.
enum class EntryKind : std::uint8_t {
  kernel = 0,    // A binary that Stoker compiled, and can load.
  action = 1,    // The outputs of one command, such as `nvcc -c`.
  artifact = 2,  // What another JIT compiled by itself, such as a Triton kernel's files.
  tuning = 3,    // A tuning record.
};

// One result under a key. A key has one entry for each pair of toolchain and header list.
struct Entry {
  Digest key;
  Digest toolchain;
  // Blobs, which entries share. The cache does not look inside them.
  Digest headers;   // The inputs that the compile read.
  Digest binary;    // What it made.
  Digest metadata;  // What it takes to compile it again, or to explain a miss.
  std::string symbol;
  std::string name;
  std::string target;
  std::uint64_t binary_bytes = 0;
  // Seconds since 1970.
  std::int64_t created = 0;
  std::int64_t used = 0;
  EntryKind kind = EntryKind::kernel;
  std::string jit;  // The JIT that asked for it, such as "FlashInfer". Empty for Stoker's own API.
  double compile_seconds = 0;
  std::string signature;   // See signing/trust.hpp. Empty if there is none.
  bool imported = false;   // It was not compiled into a store of this machine.
  bool in_bundle = false;  // Where find() met it. Not stored.

  // An entry without a binary is history: a request that was seen, and that a builder can compile.
  bool has_binary() const { return binary_bytes != 0; }
};

// An entry with its blobs, ready to be stored.
struct Record {
  Digest key;
  Digest toolchain;
  std::string headers;
  std::string binary;
  std::string metadata;
  std::string symbol;
  std::string name;
  std::string target;
  EntryKind kind = EntryKind::kernel;
  std::string jit;
  double compile_seconds = 0;
};

}  // namespace stoker::cache
