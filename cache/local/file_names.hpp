#pragma once

// What a cache directory holds:
//
//   store-v2.N.db, -wal, -shm   The store. The highest N counts. A damaged store is replaced under
//                               the next N, since others may still have the old name open.
//   store-v1.N.db, -wal, -shm   The store of format 1, which an earlier release may still write.
//   store.lock                  The write lock, job slots and claims. It is never removed.
//   damaged.db, -wal            The last store that was set aside.
//   *.bundle                    Read-only layers.
//   published-v2.*.bundle       Bundles that Stoker publishes, merges and evicts.
//   published-v1.*.bundle       Those of format 1, which it only evicts.
//   fetched/                    Bundles from a network; see bundle/fetched.hpp.
//   .stoker-*.tmp               Files that are still being written.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace stoker::cache {

inline constexpr std::string_view kLockName = "store.lock";
inline constexpr std::string_view kDamagedName = "damaged.db";

fs::path store_name(std::int64_t generation);
inline fs::path log_of(const fs::path& store) { return store.native() + "-wal"; }
inline fs::path log_index_of(const fs::path& store) { return store.native() + "-shm"; }

// Names that no other process or machine will pick.
fs::path new_published_name();
fs::path new_draft_name();
// Of any format, or of the one that is written now.
bool is_published(const fs::path& file);
bool is_published_now(const fs::path& file);
// Whether it has the name of a store in the format that is written now.
bool is_current_store(const fs::path& file);

struct Listing {
  std::vector<std::int64_t> generations;  // Rising.
  std::vector<fs::path> old_stores;       // Of format 1, in rising generations.
  std::vector<fs::path> bundles;
  std::vector<fs::path> drafts;
};

// Empty for a directory that does not exist. Throws StoreError.
Listing list_directory(const fs::path& directory);

}  // namespace stoker::cache
