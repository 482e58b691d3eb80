#include "cache/locks/failure_log.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "base/text.hpp"

namespace stoker::cache {
namespace {

constexpr std::string_view kMarker = "\nfailure/1 ";
constexpr std::size_t kHeadBytes = kMarker.size() + 33 + 33 + 9;
// A compiler's first errors are the ones that matter.
constexpr std::size_t kMaxMessageBytes = std::size_t{1} << 20;
constexpr std::int64_t kMaxFailureLogBytes = std::int64_t{64} << 20;

std::string head_of(const Digest& key, std::string_view message) {
  const Digest checksum = KeyBuilder("failure/1").add("key", key).add("message", message).finish();
  return fmt::format("{}{} {} {:08}\n", kMarker, key.hex(), checksum.hex(), message.size());
}

// The key and message of the record that `text` starts with.
std::optional<std::pair<Digest, std::string_view>> parse_record(std::string_view text) {
  if (text.size() < kHeadBytes) return std::nullopt;
  const std::optional<Digest> key = Digest::from_hex(text.substr(kMarker.size(), 32));
  const std::optional<std::int64_t> length = parse_integer(text.substr(kHeadBytes - 9, 8));
  if (!key || !length) return std::nullopt;
  const std::string_view message = text.substr(kHeadBytes, *length);
  if (!text.starts_with(head_of(*key, message))) return std::nullopt;
  return std::pair(*key, message);
}

}  // namespace

FailureLog::FailureLog(LockFile& file)
    : file_(file), hook_({.in_child = [this] {
        listening_ = false;
        watches_.clear();
      }}) {}

FailureLog::~FailureLog() {
  const ForkGuard guard;
  if (listening_ && end() > 0 && file_.try_lock(kWaitersPlace) == LockFile::Outcome::taken) {
    std::ignore = ::ftruncate(file_.descriptor(), 0);
  }
  watches_.clear();
}

std::int64_t FailureLog::end() {
  struct stat status{};
  return ::fstat(file_.descriptor(), &status) == 0 ? status.st_size : 0;
}

void FailureLog::report(const Digest& key, std::string_view message) {
  if (!file_.holder(kWaitersPlace) || end() > kMaxFailureLogBytes) return;
  message = message.substr(0, kMaxMessageBytes);
  const std::string record = head_of(key, message).append(message);
  std::ignore = ::write(file_.descriptor(), record.data(), record.size());
}

void FailureLog::watch(const Digest& key) {
  if (!listening_) {
    // The last waiter may have been killed before it emptied the file.
    if (end() > 0 && file_.try_lock(kWaitersPlace) == LockFile::Outcome::taken) {
      std::ignore = ::ftruncate(file_.descriptor(), 0);
    }
    if (file_.try_share(kWaitersPlace) != LockFile::Outcome::taken) return;
    listening_ = true;
    read_up_to_ = end();
  }
  if (!watches_.contains(key)) watches_[key].from = end();
}

void FailureLog::unwatch(const Digest& key) { watches_.erase(key); }

std::optional<std::string> FailureLog::failure(const Digest& key) {
  const auto watch = watches_.find(key);
  if (watch == watches_.end()) return std::nullopt;
  read_new_records();
  return watch->second.message;
}

void FailureLog::read_new_records() {
  const std::int64_t start = read_up_to_;
  std::string bytes(std::clamp<std::int64_t>(end() - start, 0, 2 * kMaxFailureLogBytes), '\0');
  if (bytes.empty()) return;
  const ssize_t count = ::pread(file_.descriptor(), bytes.data(), bytes.size(), start);
  const std::string_view text(bytes.data(), std::max<ssize_t>(count, 0));

  for (std::size_t at = text.find(kMarker); at != text.npos; at = text.find(kMarker, at)) {
    const auto record = parse_record(text.substr(at));
    if (!record) {
      ++at;
      continue;
    }
    at += kHeadBytes + record->second.size();
    read_up_to_ = start + static_cast<std::int64_t>(at);
    const auto watch = watches_.find(record->first);
    if (watch != watches_.end() && read_up_to_ > watch->second.from) {
      watch->second.message = record->second;
    }
  }
}

}  // namespace stoker::cache
