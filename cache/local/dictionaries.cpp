#include "cache/local/dictionaries.hpp"

#include <limits>

namespace stoker::cache {

std::int64_t family_of(const Entry& entry, const PackedBlob& blob) {
  constexpr std::int64_t kLeastBytes = 512;
  constexpr std::int64_t kMostBytes = 512 << 10;
  // A wrapper reads one action and exits, so a dictionary would double its work.
  if (blob.digest == entry.headers || entry.kind == EntryKind::action || blob.size < kLeastBytes ||
      blob.size > kMostBytes)
    return 0;
  const Digest family = KeyBuilder("family/1")
                            .add("part", blob.digest == entry.binary ? "binary" : "metadata")
                            .add("target", entry.target)
                            .add("jit", entry.jit)
                            .add("name", entry.name.substr(0, entry.name.find_first_of(" <(")))
                            .finish();
  return static_cast<std::int64_t>(family.low | 1U);
}

PackedBlob with_best_dictionary(PackedBlob blob, std::span<const Sibling> siblings) {
  const std::optional<std::string> content = siblings.empty() ? std::nullopt : blob.unpack();
  if (!content) return blob;
  const Sibling* best = nullptr;
  std::size_t least = std::numeric_limits<std::size_t>::max();
  for (const Sibling& sibling : siblings) {
    const std::size_t size = estimate_packed(*content, *sibling.content);
    if (size >= least) continue;
    best = &sibling;
    least = size;
  }
  if (best == nullptr) return blob;
  std::string data = pack(*content, *best->content);
  // While the family has room, a kernel that is unlike the others is worth more as a dictionary.
  const std::size_t percent = std::ssize(siblings) < kDictionariesPerFamily ? 55 : 90;
  if (100 * data.size() > percent * blob.data.size()) return blob;
  return {blob.digest, blob.size, std::move(data), best->digest, best->content};
}

}  // namespace stoker::cache
