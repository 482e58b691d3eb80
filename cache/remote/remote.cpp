#include "cache/remote/remote.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <unordered_set>
#include <utility>

#include "base/text.hpp"
#include "cache/compression.hpp"
#include "cache/local/format.hpp"

namespace stoker::cache {
namespace {

constexpr const char* kOpenToAll = "the server lets anyone write to it without credentials";

std::string serialize(const Entry& entry, int version = kFormatVersion) {
  std::string text =
      join_fields({entry.key.hex(), entry.toolchain.hex(), entry.headers.hex(), entry.binary.hex(),
                   entry.metadata.hex(), entry.symbol, entry.name, entry.target,
                   std::to_string(entry.binary_bytes), std::to_string(entry.created),
                   checksum_of(entry, version).hex(), entry.signature});
  if (version == 1) return text;
  return text + join_fields({std::to_string(static_cast<int>(entry.kind)), entry.jit,
                             std::to_string(compile_time_of(entry))});
}

// Fails unless `text` is a sound entry of `key`.
std::optional<Entry> parse_entry(std::string_view text, const Digest& key,
                                 int version = kFormatVersion) {
  std::string_view rest = text;
  const auto next = [&] { return std::string(take_field(rest)); };
  const auto digest = [&] { return Digest::from_hex(next()).value_or(Digest()); };
  const auto number = [&] { return parse_integer(next()).value_or(0); };
  Entry entry{.key = digest(),
              .toolchain = digest(),
              .headers = digest(),
              .binary = digest(),
              .metadata = digest(),
              .symbol = next(),
              .name = next(),
              .target = next(),
              .binary_bytes = static_cast<std::uint64_t>(number()),
              .created = number(),
              .imported = true};
  next();
  entry.signature = next();
  entry.kind = static_cast<EntryKind>(number());
  entry.jit = next();
  entry.compile_seconds = compile_seconds_of(number());
  // This checks the checksum and the form at once.
  if (serialize(entry, version) != text || entry.key != key || entry.binary_bytes > kMaxBlobBytes) {
    return std::nullopt;
  }
  return version == 1 ? from_version_1(std::move(entry)) : std::move(entry);
}

// Such an entry is no loss to a machine that refuses it, and so is not worth a warning.
bool has_signed_twin(const Entry& entry, std::span<const Entry> others) {
  return entry.signature.empty() && std::ranges::any_of(others, [&](const Entry& other) {
           return !other.signature.empty() && other.toolchain == entry.toolchain &&
                  other.headers == entry.headers;
         });
}

}  // namespace

Origin Remote::origin() const {
  return {.name = server_->address().text(),
          .exposure = server_->is_open_to_all() ? kOpenToAll : ""};
}

// A machine without a key must not write over a signed entry.
std::string Remote::slot_of(const Entry& entry) const {
  return KeyBuilder("remote entry/1")
      .add("toolchain", entry.toolchain)
      .add("headers", entry.headers)
      .add("signer", trust_.signer_of(entry))
      .finish()
      .hex();
}

std::vector<std::vector<Entry>> Remote::find(std::span<const Digest> keys) {
  std::vector<std::vector<Entry>> found(keys.size());
  const auto stored = server_->get_entries(keys);
  const Origin source = origin();
  for (std::size_t i = 0; stored && i < keys.size(); ++i) {
    std::vector<Entry> offered;
    for (const auto& [version, text] : (*stored)[i]) {
      std::optional<Entry> entry = parse_entry(text, keys[i], version);
      // Nothing writes over damage in format 1, so it is no news once the key is there again.
      if (!entry && (version != 1 || offered.empty())) server_->complain(kDamagedData);
      const auto is_same = [&](const Entry& known) {
        return serialize(known) == serialize(*entry);
      };
      if (entry && (version != 1 || std::ranges::none_of(offered, is_same))) {
        offered.push_back(std::move(*entry));
      }
    }
    for (const Entry& entry : offered) {
      if (trust_.needs_signature(source) && has_signed_twin(entry, offered)) continue;
      if (trust_.admits(entry, source)) found[i].push_back(entry);
    }
    std::ranges::sort(found[i], std::greater{}, &Entry::created);
  }
  return found;
}

std::vector<RemoteEntry> Remote::list() {
  const auto failure = [&] {
    return StoreError(fmt::format("cannot list the remote tier {}: {}", server_->address().text(),
                                  server_->last_trouble()));
  };
  auto keys = server_->list_keys();
  if (!keys) throw failure();
  std::ranges::sort(*keys);
  keys->erase(std::unique(keys->begin(), keys->end()), keys->end());
  constexpr std::size_t kKeysAtOnce = 256;
  std::vector<RemoteEntry> all;
  for (std::size_t first = 0; first < keys->size(); first += kKeysAtOnce) {
    const auto found =
        find(std::span(*keys).subspan(first, std::min(kKeysAtOnce, keys->size() - first)));
    std::vector<Digest> digests;
    for (const auto& entries : found) {
      for (const Entry& entry : entries) digests.push_back(entry.metadata);
    }
    Blobs blobs;
    read(digests, 0, blobs);
    if (!server_->is_in_use()) throw failure();
    for (const auto& entries : found) {
      for (const Entry& entry : entries) {
        const auto metadata = blobs.find(entry.metadata);
        if (metadata != blobs.end()) all.push_back({entry, metadata->second.bytes});
      }
    }
  }
  std::ranges::sort(all, std::greater{}, [](const RemoteEntry& one) {
    return std::pair(one.entry.created, one.entry.key);
  });
  return all;
}

void Remote::read(std::span<const Digest> digests, std::uint64_t expected_bytes, Blobs& blobs) {
  std::vector<Digest> wanted;
  std::unordered_set<Digest> seen;
  for (const Digest& digest : digests) {
    if (!blobs.contains(digest) && seen.insert(digest).second) wanted.push_back(digest);
  }
  auto frames = server_->get_blobs(wanted, expected_bytes);
  const Origin source = origin();
  // A few bytes of garbage can unpack to any size.
  std::uint64_t room = expected_bytes + (std::uint64_t{256} << 20);
  for (std::size_t i = 0; frames && i < wanted.size(); ++i) {
    std::optional<std::string>& frame = (*frames)[i];
    if (!frame) continue;
    const std::uint64_t size = unpacked_size(*frame);
    std::optional<std::string> bytes;
    if (size <= room) {
      room -= size;
      bytes = unpack(*frame, size);
    }
    if (!bytes || digest_of(*bytes) != wanted[i]) {
      server_->complain(kDamagedData);
      continue;
    }
    if (!trust_.admits(wanted[i], *bytes, source)) continue;
    blobs[wanted[i]] = {std::move(*bytes),
                        {wanted[i], static_cast<std::int64_t>(size), std::move(*frame)}};
  }
}

std::vector<Entry> Remote::lacking(std::span<const Entry> entries) {
  std::vector<Digest> keys;
  for (const Entry& entry : entries) keys.push_back(entry.key);
  const auto stored = server_->get_entries(keys);
  std::vector<Entry> absent;
  std::vector<const Entry*> listed;
  std::vector<Digest> blobs;
  for (std::size_t i = 0; stored && i < entries.size(); ++i) {
    const std::string slot = slot_of(entries[i]);
    std::optional<Entry> theirs;
    for (const auto& [version, text] : (*stored)[i]) {
      auto entry = version == kFormatVersion ? parse_entry(text, keys[i]) : std::nullopt;
      if (entry && slot_of(*entry) == slot) theirs = std::move(entry);
    }
    if (!theirs) {
      absent.push_back(entries[i]);
      continue;
    }
    // Another machine's copy has other metadata, which names that machine's directories.
    listed.push_back(&entries[i]);
    std::ranges::copy(blobs_of(*theirs), std::back_inserter(blobs));
  }
  const auto has = server_->has_blobs(blobs);
  for (std::size_t i = 0; has && i < listed.size(); ++i) {
    if (!((*has)[3 * i] && (*has)[3 * i + 1] && (*has)[3 * i + 2])) absent.push_back(*listed[i]);
  }
  return absent;
}

std::size_t Remote::write(std::span<const Entry> entries, const BlobSource& source) {
  if (!server_->is_in_use()) return 0;
  std::vector<PackedBlob> blobs;
  std::unordered_map<Digest, bool> is_there;
  for (const Entry& entry : entries) {
    for (const Digest& digest : blobs_of(entry)) {
      if (!is_there.emplace(digest, false).second) continue;
      if (std::optional<PackedBlob> blob = source(digest))
        blobs.push_back(std::move(*blob).self_contained());
    }
  }
  const auto blobs_taken = server_->put_blobs(blobs);
  if (!blobs_taken) return 0;
  for (std::size_t i = 0; i < blobs.size(); ++i) is_there[blobs[i].digest] = (*blobs_taken)[i];

  // An entry appears only after its blobs.
  std::vector<RemoteStore::NewEntry> whole;
  for (const Entry& entry : entries) {
    if (!std::ranges::all_of(blobs_of(entry), [&](const Digest& blob) { return is_there[blob]; }))
      continue;
    whole.push_back({entry.key, slot_of(entry), serialize(entry), entry.kind == EntryKind::tuning});
  }
  const auto taken = server_->put_entries(whole);
  return taken ? std::count(taken->begin(), taken->end(), true) : 0;
}

RemoteStatus Remote::status() const {
  RemoteStatus status = server_->status();
  if (status.problem.empty() && trust_.needs_signature(origin()) && !trust_.checks() &&
      !trust_.signs()) {
    status.problem = fmt::format(
        "{}, so its kernels are refused. Make it ask for credentials, set TRUSTED_KEYS, or set "
        "ALLOW_UNSIGNED=1",
        kOpenToAll);
  }
  return status;
}

}  // namespace stoker::cache
