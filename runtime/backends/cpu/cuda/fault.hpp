#pragma once

#include <cstdint>
#include <span>
#include <string>

#include <host/abi.h>

// The messages for a running kernel's faults, and the positions that they name.

namespace stoker::backends::cpu {

// The three-dimensional index of a thread in its block, or of a block in its grid.
inline stoker_host::Index index_of(std::uint64_t rank, const stoker_host::Index& size) {
  if (rank < size.x) return {static_cast<unsigned>(rank), 0, 0};
  return {static_cast<unsigned>(rank % size.x), static_cast<unsigned>(rank / size.x % size.y),
          static_cast<unsigned>(rank / size.x / size.y)};
}

// The linker merges equal strings, so comparing their addresses is enough.
inline bool same_place(const stoker_host::Site& a, const stoker_host::Site& b) {
  return a.line == b.line && a.file == b.file && a.what == b.what;
}

// Both name the block's running thread.
std::string describe_fault(const stoker_host::Block& block, const stoker_host::Site& site);
std::string describe_mask_fault(const stoker_host::Block& block, const stoker_host::Lane& lane);

// `sites` says where each thread waits, and is null for one that has exited.
std::string describe_deadlock(const stoker_host::Block& block,
                              std::span<const stoker_host::Site* const> sites);

std::string describe_overrun(const stoker_host::Block& block);

}  // namespace stoker::backends::cpu
