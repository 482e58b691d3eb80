#include "cache/remote/redis/redis_store.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "base/text.hpp"

namespace stoker::cache {
namespace {

using Type = Reply::Type;

constexpr std::size_t kMostIdleConnections = 4;
// A key in use is never evicted, and would gain an entry with each change of a header. Past this
// many it starts afresh.
constexpr std::int64_t kMostEntriesOfKey = 64;
// RemoteAddress allows no longer one, so a key that outlives it is no lease.
constexpr std::chrono::milliseconds kLongestLease = std::chrono::hours(1);
constexpr std::string_view kCrewSeconds = "86400";
constexpr std::int64_t kMostJobs = 4096;

std::string redis_name(std::string_view name) { return fmt::format("stoker:1:{}", name); }
std::string blob_name(const Digest& blob) { return redis_name("blob:" + blob.hex()); }
std::string entries_name(const Digest& key, int version = kFormatVersion) {
  return fmt::format("stoker:{}:entries:{}", version, key.hex());
}

// The value of a line of INFO, or an empty text.
std::string_view info_value(std::string_view info, std::string_view name) {
  for (const std::string_view line : split(info, '\n')) {
    if (line.starts_with(fmt::format("{}:", name))) return trim(line.substr(name.size() + 1));
  }
  return {};
}

}  // namespace

RedisStore::RedisStore(RemoteAddress address, std::shared_ptr<Warnings> warnings)
    : RemoteStore(std::move(address), std::move(warnings)),
      lease_milliseconds_(std::to_string(this->address().lease.count())),
      // On a shared connection, parent and child would read each other's replies.
      hook_({.in_child = [this] { idle_.clear(); }}) {}

std::vector<Reply> RedisStore::exchange(const Pipeline& commands, Deadline deadline,
                                        std::uint64_t expected_bytes) {
  std::optional<RedisConnection> connection;
  if (const Lock lock(idle_mutex_); !idle_.empty()) {
    connection.emplace(std::move(idle_.back()));
    idle_.pop_back();
  }
  std::vector<Reply> replies;
  try {
    if (connection) replies = connection->exchange(commands, deadline, expected_bytes);
  } catch (const Disconnected&) {
    connection.reset();  // It was restarted, or drops idle clients. Every command can be repeated.
  }
  if (!connection)
    replies = connection.emplace(address(), deadline).exchange(commands, deadline, expected_bytes);

  if (connection->is_open_to_all()) is_open_to_all_ = true;

  // These concern the connection or the whole server, not one command.
  for (const char* code : {"NOAUTH", "LOADING", "BUSY", "DENIED", "MASTERDOWN", "MOVED", "ASK",
                           "CLUSTERDOWN", "ERR max number"}) {
    for (const Reply& reply : replies) {
      if (reply.is_error(code)) throw RemoteError(describe(reply));
    }
  }
  // After a failover the name leads to the new primary, which only a new connection finds.
  const bool is_replica =
      std::ranges::any_of(replies, [](const Reply& reply) { return reply.is_error("READONLY"); });
  if (const Lock lock(idle_mutex_); !is_replica && idle_.size() < kMostIdleConnections) {
    idle_.push_back(std::move(*connection));
  }
  return replies;
}

bool RedisStore::expect(const Reply& reply, Reply::Type type) {
  if (reply.type != type) complain(describe(reply));
  return reply.type == type;
}

std::string RedisStore::describe(const Reply& reply) const {
  if (reply.type != Reply::Type::error) return "its answer makes no sense";
  if (reply.is_error("NOAUTH")) return "it wants a password";
  if (reply.is_error("OOM")) return "it is full, so new kernels are not shared";
  if (reply.is_error("MOVED")) return "it is part of a cluster, which is not supported";
  return fmt::format("it says '{}'", quote(reply.text));
}

RemoteStore::Answer<Reply> RedisStore::ask(const Pipeline& commands, std::uint64_t expected_bytes) {
  std::vector<Reply> replies;
  if (commands.size() == 0 ||
      attempt(1, commands.bytes().size() + expected_bytes,
              [&](Deadline deadline) { replies = exchange(commands, deadline, expected_bytes); })) {
    return replies;
  }
  const Lock lock(idle_mutex_);
  idle_.clear();
  return std::nullopt;
}

template <typename Item>
RemoteStore::Answer<Item> RedisStore::ask_each(const Pipeline& commands,
                                               const std::function<Item(Reply&)>& convert,
                                               std::uint64_t expected_bytes) {
  Answer<Reply> replies = ask(commands, expected_bytes);
  if (!replies) return std::nullopt;
  std::vector<Item> items;
  items.reserve(replies->size());
  for (Reply& reply : *replies) items.push_back(convert(reply));
  return items;
}

RemoteStore::Answer<std::vector<RemoteStore::StoredEntry>> RedisStore::get_entries(
    std::span<const Digest> keys) {
  Pipeline commands;
  for (const Digest& key : keys) {
    commands.add({"HVALS", entries_name(key)});
    commands.add({"HVALS", entries_name(key, 1)});
  }
  Answer<Reply> replies = ask(commands);
  if (!replies) return std::nullopt;
  std::vector<std::vector<StoredEntry>> found(keys.size());
  for (std::size_t i = 0; i < replies->size(); ++i) {
    std::vector<StoredEntry>& entries = found[i / 2];
    if (entries.empty()) expect((*replies)[i], Type::list);
    for (std::string& text : (*replies)[i].list) {
      entries.push_back({i % 2 == 0 ? kFormatVersion : 1, std::move(text)});
    }
  }
  return found;
}

RemoteStore::Answer<std::optional<std::string>> RedisStore::get_blobs(
    std::span<const Digest> blobs, std::uint64_t expected_bytes) {
  Pipeline commands;
  for (const Digest& blob : blobs) commands.add({"GET", blob_name(blob)});
  const auto convert = [&](Reply& reply) -> std::optional<std::string> {
    if (reply.type == Type::nil || !expect(reply, Type::text)) return std::nullopt;
    return std::move(reply.text);
  };
  return ask_each<std::optional<std::string>>(commands, convert, expected_bytes);
}

RemoteStore::Answer<bool> RedisStore::has_blobs(std::span<const Digest> blobs) {
  Pipeline commands;
  for (const Digest& blob : blobs) commands.add({"EXISTS", blob_name(blob)});
  return ask_each<bool>(commands, [](const Reply& reply) { return reply.integer == 1; });
}

RemoteStore::Answer<bool> RedisStore::put_blobs(std::span<const PackedBlob> blobs) {
  Pipeline commands;
  for (const PackedBlob& blob : blobs) commands.add({"SET", blob_name(blob.digest), blob.data});
  return ask_each<bool>(commands, [&](const Reply& reply) { return expect(reply, Type::status); });
}

RemoteStore::Answer<bool> RedisStore::put_entries(std::span<const NewEntry> entries) {
  Pipeline commands;
  for (const NewEntry& entry : entries) {
    commands.add({"HSET", entries_name(entry.key), entry.slot, entry.text});
    commands.add({"HLEN", entries_name(entry.key)});
  }
  const Answer<Reply> replies = ask(commands);
  if (!replies) return std::nullopt;
  std::vector<bool> taken;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    Reply reply = (*replies)[2 * i];
    const bool is_crowded = (*replies)[2 * i + 1].integer > kMostEntriesOfKey;
    if (reply.is_error("WRONGTYPE") || (is_crowded && !entries[i].keeps_others)) {
      Pipeline afresh;
      afresh.add({"DEL", entries_name(entries[i].key)});
      afresh.add({"HSET", entries_name(entries[i].key), entries[i].slot, entries[i].text});
      const Answer<Reply> again = ask(afresh);
      if (!again) return std::nullopt;
      reply = again->back();
    }
    taken.push_back(expect(reply, Type::integer));
  }
  return taken;
}

RemoteStore::Answer<Digest> RedisStore::list_keys() {
  std::vector<Digest> keys;
  std::unordered_set<std::string> cursors;
  // A scan ends by returning to the cursor that it began with.
  for (std::string cursor = "0"; cursors.insert(cursor).second;) {
    Pipeline scan;
    scan.add({"SCAN", cursor, "MATCH", "stoker:[12]:entries:*", "COUNT", "1000"});
    const Answer<Reply> replies = ask(scan);
    if (!replies || !expect(replies->front(), Type::list)) return std::nullopt;
    const std::vector<std::string>& page = replies->front().list;
    cursor = page.empty() ? "0" : page.front();
    for (const std::string_view name : page) {
      if (const auto key = Digest::from_hex(name.substr(name.rfind(':') + 1))) keys.push_back(*key);
    }
  }
  return keys;
}

RemoteStatus RedisStore::status() {
  RemoteStatus status{.address = address().text()};
  try {
    const Deadline deadline = Clock::now() + address().timeout;
    RedisConnection connection(address(), deadline);
    if (connection.is_open_to_all()) is_open_to_all_ = true;
    Pipeline read;
    read.add({"HVALS", entries_name(Digest())});
    const auto start = Clock::now();
    const Reply answer = connection.exchange(read, deadline).front();
    status.round_trip_seconds = std::chrono::duration<double>(Clock::now() - start).count();
    if (answer.type != Type::list) throw RemoteError(describe(answer));

    Pipeline commands;
    commands.add({"INFO"});  // An ACL may forbid it, which only leaves its fields empty.
    if (!address().read_only) commands.add({"SET", "stoker:1:doctor", "", "PX", "1"});
    const std::vector<Reply> replies = connection.exchange(commands, deadline);
    const std::string_view info = replies.front().text;
    for (const auto& [product, line] :
         {std::pair("Redis", "redis_version"), std::pair("Valkey", "valkey_version")}) {
      if (const std::string_view version = info_value(info, line); !version.empty()) {
        status.server = fmt::format("{} {}", product, quote(version));
      }
    }
    status.bytes = parse_integer(info_value(info, "used_memory")).value_or(0);
    status.max_bytes = parse_integer(info_value(info, "maxmemory")).value_or(0);
    status.writable = !address().read_only && replies.back().type == Type::status;
    if (!address().read_only && !status.writable) throw RemoteError(describe(replies.back()));
  } catch (const RemoteError& error) {
    status.problem = error.what();
  }
  return status;
}

std::optional<std::string> RedisStore::take_lease(const std::string& name,
                                                  const std::string& owner) {
  Pipeline commands;
  commands.add({"SET", redis_name(name), owner, "NX", "PX", lease_milliseconds_});
  commands.add({"GET", redis_name(name)});
  commands.add({"PTTL", redis_name(name)});
  const Answer<Reply> replies = ask(commands);
  if (!replies) return std::nullopt;
  if ((*replies)[0].type != Type::nil) {
    return expect((*replies)[0], Type::status) ? std::optional(owner) : std::nullopt;
  }
  const std::int64_t time_left = (*replies)[2].integer;
  constexpr std::int64_t kGone = -2;
  if (time_left == kGone) return "";
  if (time_left >= 0 && time_left <= kLongestLease.count() && (*replies)[1].type != Type::error) {
    return (*replies)[1].text;
  }
  complain(kDamagedData);
  set_lease(name, owner);
  return owner;
}

RemoteStore::Answer<std::string> RedisStore::lease_owners(std::span<const std::string> names) {
  Pipeline commands;
  for (const std::string& name : names) commands.add({"GET", redis_name(name)});
  return ask_each<std::string>(commands, [](Reply& reply) { return std::move(reply.text); });
}

void RedisStore::set_lease(const std::string& name, const std::string& owner) {
  Pipeline commands;
  commands.add({"SET", redis_name(name), owner, "PX", lease_milliseconds_});
  ask(commands);
}

RemoteStore::Answer<bool> RedisStore::renew_leases(const LeaseOwners& leases) {
  Pipeline commands;
  for (const auto& [name, owner] : leases) {
    commands.add({"PEXPIRE", redis_name(name), lease_milliseconds_});
    // The server may have been restarted.
    commands.add({"SET", redis_name(name), owner, "NX", "PX", lease_milliseconds_});
  }
  const Answer<Reply> replies = ask(commands);
  if (!replies) return std::nullopt;
  std::vector<bool> made;
  for (std::size_t i = 1; i < replies->size(); i += 2)
    made.push_back((*replies)[i].type == Type::status);
  return made;
}

void RedisStore::drop_leases(std::span<const std::string> names) {
  Pipeline commands;
  for (const std::string& name : names) commands.add({"DEL", redis_name(name)});
  ask(commands);
}

std::optional<std::size_t> RedisStore::join(const Digest& work, const std::string& owner,
                                            std::size_t jobs) {
  const std::string crew = redis_name("crew:" + work.hex());
  Pipeline commands;
  commands.add(
      {"SET", redis_name("jobs:" + owner), std::to_string(jobs), "PX", lease_milliseconds_});
  commands.add({"SADD", crew, owner});
  commands.add({"EXPIRE", crew, kCrewSeconds});
  commands.add({"SMEMBERS", crew});
  Answer<Reply> replies = ask(commands);
  if (!replies || !expect(replies->front(), Type::status) || !expect(replies->back(), Type::list)) {
    return std::nullopt;
  }
  std::vector<std::string> others = std::move(replies->back().list);
  std::erase(others, owner);

  Pipeline counts;
  for (const std::string& other : others) counts.add({"GET", redis_name("jobs:" + other)});
  replies = ask(counts);
  if (!replies) return std::nullopt;
  std::size_t total = 0;
  Pipeline removal;
  for (std::size_t i = 0; i < others.size(); ++i) {
    const std::int64_t count = parse_integer((*replies)[i].text).value_or(0);
    total += std::clamp<std::int64_t>(count, 0, kMostJobs);
    if (count <= 0) removal.add({"SREM", crew, others[i]});
  }
  ask(removal);
  return total;
}

}  // namespace stoker::cache
