#include "cache/remote/remote.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <unordered_set>
#include <utility>

#include "base/text.hpp"
#include "cache/compression.hpp"
#include "cache/local/format.hpp"

namespace stoker::cache {
namespace {

using Type = Reply::Type;

constexpr const char* kOpenToAll = "the server lets anyone write to it without a password";
constexpr const char* kDamagedData = "it holds damaged data";
// A key in use is never evicted, and would gain an entry with each change of a header. Past this
// many it starts afresh. The tuning records of a key all count, so they stay.
constexpr std::int64_t kMostEntriesOfKey = 64;

std::string blob_name(const Digest& blob) { return "stoker:1:blob:" + blob.hex(); }
std::string entries_name(const Digest& key, int version = kFormatVersion) {
  return fmt::format("stoker:{}:entries:{}", version, key.hex());
}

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

// The value of a line of INFO, or an empty text.
std::string_view info_value(std::string_view info, std::string_view name) {
  for (const std::string_view line : split(info, '\n')) {
    if (line.starts_with(fmt::format("{}:", name))) return trim(line.substr(name.size() + 1));
  }
  return {};
}

}  // namespace

Origin Remote::origin() const {
  return {.name = server_->address().text(),
          .exposure = server_->is_open_to_all() ? kOpenToAll : ""};
}

// A machine without a key must not write over a signed entry.
std::string Remote::field_of(const Entry& entry) const {
  return KeyBuilder("remote entry/1")
      .add("toolchain", entry.toolchain)
      .add("headers", entry.headers)
      .add("signer", trust_.signer_of(entry))
      .finish()
      .hex();
}

std::vector<std::vector<Entry>> Remote::find(std::span<const Digest> keys) {
  std::vector<std::vector<Entry>> found(keys.size());
  Pipeline commands;
  for (const Digest& key : keys) {
    commands.add({"HVALS", entries_name(key)});
    commands.add({"HVALS", entries_name(key, 1)});
  }
  const auto replies = server_->ask(commands);
  const Origin source = origin();
  for (std::size_t i = 0; replies && i < keys.size(); ++i) {
    std::vector<Entry> offered;
    for (const int version : {kFormatVersion, 1}) {
      const Reply& reply = (*replies)[2 * i + (version == 1 ? 1 : 0)];
      // Nothing writes over damage in version 1, so it is no news once the key is there again.
      const bool is_quiet = !offered.empty();
      if (!is_quiet) server_->expect(reply, Type::list);
      for (const std::string& text : reply.list) {
        std::optional<Entry> entry = parse_entry(text, keys[i], version);
        if (!entry && !is_quiet) server_->complain(kDamagedData);
        const auto is_same = [&](const Entry& known) {
          return serialize(known) == serialize(*entry);
        };
        if (entry && (version != 1 || std::ranges::none_of(offered, is_same))) {
          offered.push_back(std::move(*entry));
        }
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
  constexpr std::size_t kKeysAtOnce = 256;
  std::vector<RemoteEntry> all;
  std::unordered_set<Digest> seen_keys;
  std::unordered_set<std::string> seen_cursors;
  // A scan ends by returning to the cursor that it began with.
  for (std::string cursor = "0"; seen_cursors.insert(cursor).second;) {
    Pipeline scan;
    scan.add({"SCAN", cursor, "MATCH", "stoker:[12]:entries:*", "COUNT", "1000"});
    const auto replies = server_->ask(scan);
    if (!replies || !server_->expect(replies->front(), Type::list)) throw failure();
    const std::vector<std::string>& page = replies->front().list;
    cursor = page.empty() ? "0" : page.front();
    std::vector<Digest> keys;
    for (const std::string_view name : page) {
      const auto key = Digest::from_hex(name.substr(name.rfind(':') + 1));
      if (key && seen_keys.insert(*key).second) keys.push_back(*key);
    }
    for (std::size_t first = 0; first < keys.size(); first += kKeysAtOnce) {
      const auto found =
          find(std::span(keys).subspan(first, std::min(kKeysAtOnce, keys.size() - first)));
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
  }
  std::ranges::stable_sort(all, std::greater{},
                           [](const RemoteEntry& one) { return one.entry.created; });
  return all;
}

void Remote::read(std::span<const Digest> digests, std::uint64_t expected_bytes, Blobs& blobs) {
  std::vector<Digest> wanted;
  std::unordered_set<Digest> seen;
  Pipeline commands;
  for (const Digest& digest : digests) {
    if (blobs.contains(digest) || !seen.insert(digest).second) continue;
    wanted.push_back(digest);
    commands.add({"GET", blob_name(digest)});
  }
  auto replies = server_->ask(commands, expected_bytes);
  const Origin source = origin();
  Unpacker unpacker;
  // A few bytes of garbage can unpack to any size.
  std::uint64_t room = expected_bytes + (std::uint64_t{256} << 20);
  for (std::size_t i = 0; replies && i < wanted.size(); ++i) {
    Reply& reply = (*replies)[i];
    if (reply.type == Type::nil || !server_->expect(reply, Type::text)) continue;
    const std::uint64_t size = unpacked_size(reply.text);
    std::optional<std::string> bytes;
    if (size <= room) {
      room -= size;
      bytes = unpacker.unpack(reply.text, size);
    }
    if (!bytes || digest_of(*bytes) != wanted[i]) {
      server_->complain(kDamagedData);
      continue;
    }
    if (!trust_.admits(wanted[i], *bytes, source)) continue;
    blobs[wanted[i]] = {std::move(*bytes),
                        {wanted[i], static_cast<std::int64_t>(size), std::move(reply.text)}};
  }
}

std::vector<Entry> Remote::lacking(std::span<const Entry> entries) {
  Pipeline commands;
  for (const Entry& entry : entries) {
    commands.add({"HGET", entries_name(entry.key), field_of(entry)});
    commands.add(
        {"EXISTS", blob_name(entry.headers), blob_name(entry.binary), blob_name(entry.metadata)});
  }
  const auto replies = server_->ask(commands);
  std::vector<Entry> absent;
  std::vector<Entry> ours;
  Pipeline second_look;
  for (std::size_t i = 0; replies && i < entries.size(); ++i) {
    const auto theirs = parse_entry((*replies)[2 * i].text, entries[i].key);
    if (!theirs) {
      absent.push_back(entries[i]);
    } else if ((*replies)[2 * i + 1].integer != 3) {
      // Another machine's copy has other metadata, which names that machine's directories.
      ours.push_back(entries[i]);
      second_look.add({"EXISTS", blob_name(theirs->headers), blob_name(theirs->binary),
                       blob_name(theirs->metadata)});
    }
  }
  const auto counts = server_->ask(second_look);
  for (std::size_t i = 0; counts && i < ours.size(); ++i) {
    if ((*counts)[i].integer != 3) absent.push_back(std::move(ours[i]));
  }
  return absent;
}

std::size_t Remote::write(std::span<const Entry> entries, const BlobSource& source) {
  if (!server_->is_in_use()) return 0;
  Pipeline blobs;
  std::unordered_map<Digest, std::optional<std::size_t>> places;  // Of the replies.
  for (const Entry& entry : entries) blobs.add({"HLEN", entries_name(entry.key)});
  for (const Entry& entry : entries) {
    for (const Digest& digest : blobs_of(entry)) {
      if (!places.try_emplace(digest).second) continue;
      const std::optional<PackedBlob> blob = source(digest);
      if (!blob) continue;
      places[digest] = blobs.size();
      blobs.add({"SET", blob_name(digest), blob->data});
    }
  }
  const auto replies = server_->ask(blobs);
  if (!replies) return 0;

  // An entry appears only after its blobs.
  const auto is_there = [&](const Digest& digest) {
    const std::optional<std::size_t> place = places.at(digest);
    return place && server_->expect((*replies)[*place], Type::status);
  };
  Pipeline commands;
  std::vector<std::size_t> outcomes;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    if (!std::ranges::all_of(blobs_of(entries[i]), is_there)) continue;
    const std::string name = entries_name(entries[i].key);
    const Reply& count = (*replies)[i];
    if (count.is_error("WRONGTYPE") ||
        (count.integer >= kMostEntriesOfKey && entries[i].kind != EntryKind::tuning)) {
      commands.add({"DEL", name});
    }
    outcomes.push_back(commands.size());
    commands.add({"HSET", name, field_of(entries[i]), serialize(entries[i])});
  }
  const auto written = server_->ask(commands);
  if (!written) return 0;
  return std::ranges::count_if(outcomes, [&](std::size_t place) {
    return server_->expect((*written)[place], Type::integer);
  });
}

RemoteStatus Remote::status() const {
  using Clock = std::chrono::steady_clock;
  const RemoteAddress& address = server_->address();
  RemoteStatus status{.address = address.text()};
  try {
    const Deadline deadline = Clock::now() + address.timeout;
    RedisConnection connection(address, deadline);
    Pipeline read;
    read.add({"HVALS", entries_name(Digest())});
    const auto start = Clock::now();
    const Reply answer = connection.exchange(read, deadline).front();
    status.round_trip_seconds = std::chrono::duration<double>(Clock::now() - start).count();
    if (answer.type != Type::list) throw RemoteError(server_->describe(answer));

    Pipeline commands;
    commands.add({"INFO"});  // An ACL may forbid it, which only leaves its fields empty.
    if (!address.read_only) commands.add({"SET", "stoker:1:doctor", "", "PX", "1"});
    const std::vector<Reply> replies = connection.exchange(commands, deadline);
    const std::string_view info = replies.front().text;
    for (const auto& [product, line] :
         {std::pair("Redis", "redis_version"), std::pair("Valkey", "valkey_version")}) {
      if (const std::string_view version = info_value(info, line); !version.empty()) {
        status.server = fmt::format("{} {}", product, server_->quote(version));
      }
    }
    status.bytes = parse_integer(info_value(info, "used_memory")).value_or(0);
    status.max_bytes = parse_integer(info_value(info, "maxmemory")).value_or(0);
    status.writable = !address.read_only && replies.back().type == Type::status;
    if (!address.read_only && !status.writable)
      throw RemoteError(server_->describe(replies.back()));
    if (connection.is_open_to_all() && !trust_.checks() && !trust_.signs() &&
        !trust_.allows_unsigned()) {
      status.problem = fmt::format(
          "{}, so its kernels are refused. Give it a password, set TRUSTED_KEYS, or set "
          "ALLOW_UNSIGNED=1",
          kOpenToAll);
    }
  } catch (const RemoteError& error) {
    status.problem = error.what();
  }
  return status;
}

}  // namespace stoker::cache
