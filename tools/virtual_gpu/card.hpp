#pragma once

#include <sys/stat.h>

#include <array>
#include <cstdint>
#include <optional>

#include "runtime/action/overlay_name.hpp"

// What the `stoker` program and the virtual GPU's library tell each other, through files in the
// library's directory. Both come from one build, so a Card is stored as its bytes.

namespace stoker::virtual_gpu {

inline constexpr const char* kCardFile = "card";
// The library appends a line for each question that it has no reviewed answer to.
inline constexpr const char* kGapsFile = "gaps";
// The starts of the paths that the command may write, each followed by a null character.
inline constexpr const char* kWritableFile = "writable";
// What it writes anywhere else goes below this directory. library/places.hpp explains the stubs.
using action::kOverlayDirectory;
inline constexpr mode_t kStubFile = S_IFREG | S_ISVTX;
inline constexpr mode_t kStubDirectory = S_IFDIR | S_ISVTX | S_IRWXU;
constexpr bool is_stub(mode_t mode) {
  return mode == kStubFile || (mode & ~S_ISGID) == kStubDirectory;
}
// stoker_sweep.py makes this directory once a server has started.
inline constexpr const char* kServerMark = "first-server";

inline constexpr int kMostGpus = 64;
// Well past the last CUdevice_attribute of CUDA 13.
inline constexpr int kLastAttribute = 255;

struct Card {
  int count = 1;
  std::array<char, 256> name{};
  int driver_version = 0;
  std::uint64_t total_bytes = 0;
  std::uint64_t free_bytes = 0;
  int least_priority = 0;
  int greatest_priority = 0;
  std::uint64_t minimum_granularity = 0;
  std::uint64_t recommended_granularity = 0;
  std::array<std::optional<int>, kLastAttribute + 1> attributes{};
};

// The attributes that Stoker reads itself, by their numbers in the driver's interface.
enum Attribute : std::uint8_t {
  kMaxThreadsPerBlock = 1,
  kMultiprocessors = 16,
  kPciBus = 33,
  kThreadsPerMultiprocessor = 39,
  kMajor = 75,
  kMinor = 76,
  kSharedBytesPerMultiprocessor = 81,
  kRegistersPerMultiprocessor = 82,
  kOptInSharedBytes = 97,
  kBlocksPerMultiprocessor = 106,
  kReservedSharedBytes = 111,
};

}  // namespace stoker::virtual_gpu
