#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stoker {

struct StoreStats {
  struct Layer {
    std::string path;
    std::string kind;  // "store", "read-only store", "bundle" or "shared directory"
    std::uint64_t entries = 0;
    std::uint64_t bytes = 0;
  };

  // What one JIT has in all layers.
  struct Jit {
    std::string name;  // "FlashInfer", "Triton", or "Stoker" for Stoker's own API.
    std::uint64_t entries = 0;
    std::uint64_t binary_bytes = 0;
    double compile_seconds = 0;  // What it took to compile them, where that was recorded.
  };

  std::uint64_t entries = 0;       // Distinct compiled entries in all layers.
  std::uint64_t bytes = 0;         // On disk.
  std::uint64_t binary_bytes = 0;  // Their sizes before compression.
  std::uint64_t max_bytes = 0;
  std::vector<Layer> layers;
  std::vector<Jit> jits;
};

struct VerifyReport {
  std::uint64_t sound = 0;
  std::vector<std::string> problems;  // Each says what was damaged and what was done about it.
};

struct RemovalReport {
  std::uint64_t entries = 0;
  std::uint64_t bytes = 0;
};

struct TransferReport {
  std::uint64_t entries = 0;  // Kernels. Tuning results are copied too, but not counted.
  std::uint64_t already_there = 0;
  std::uint64_t damaged = 0;  // Left out.
  std::uint64_t bytes = 0;    // The bundle's size.
  std::uint64_t refused = 0;  // Left out for lack of a trusted signature.
  // Only after a push or a pull.
  std::string digest;       // "sha256:HEX" of the image, or else of the bundle.
  std::uint64_t moved = 0;  // The bytes sent or received. 0 if the server had the bundle already.
};

// The state of the remote tier now.
struct RemoteStatus {
  std::string address;  // Without its password.
  std::string problem;  // Empty if all is well.
  bool writable = false;
  double round_trip_seconds = 0;
  // Empty or 0 where the server does not tell.
  std::string server;  // "Redis 7.0.15"
  std::uint64_t bytes = 0;
  std::uint64_t max_bytes = 0;
};

}  // namespace stoker
