#include "cache/local/deferred_writes.hpp"

#include "base/fork.hpp"

namespace stoker::cache {

void DeferredWrites::Batch::write(Writer& writer) const {
  const std::int64_t now = now_in_microseconds();
  for (const auto& [key, kept] : aux) writer.add(*kept, now);
  // In the file's order, so that each page is written once.
  for (const auto& [row, used] : std::map(uses.begin(), uses.end())) writer.note_use(row, used);
}

void DeferredWrites::note_use(const Row& row) {
  const std::int64_t now = now_in_microseconds();
  const Lock lock(mutex_);
  if (waiting_.uses.empty()) next_write_ = now + kMicrosecondsPerSecond;
  waiting_.uses[row] = now;
}

bool DeferredWrites::is_due() {
  const std::int64_t now = now_in_microseconds();
  const Lock lock(mutex_);
  if (now < next_write_) return false;
  next_write_ = now + kMicrosecondsPerSecond;
  return true;
}

void DeferredWrites::remember(const Digest& key, std::string_view value) {
  auto kept = std::make_shared<const AuxValue>(AuxValue{
      key, checksum_of_aux(key, value), static_cast<std::int64_t>(value.size()), pack(value)});
  constexpr std::size_t kMaxAuxValues = 1024;
  const Lock lock(mutex_);
  if (waiting_.aux.size() < kMaxAuxValues || waiting_.aux.contains(key)) {
    waiting_.aux[key] = std::move(kept);
  }
}

std::optional<std::string> DeferredWrites::recall(const Digest& key) {
  const Lock lock(mutex_);
  const auto kept = waiting_.aux.find(key);
  if (kept == waiting_.aux.end()) return std::nullopt;
  return unpack(kept->second->data, kept->second->size);
}

DeferredWrites::Batch DeferredWrites::waiting() {
  const Lock lock(mutex_);
  return waiting_;
}

void DeferredWrites::written(const Batch& batch) {
  const auto forget = [](auto& waiting, const auto& done) {
    for (const auto& [key, value] : done) {
      const auto item = waiting.find(key);
      if (item != waiting.end() && item->second == value) waiting.erase(item);
    }
  };
  const Lock lock(mutex_);
  forget(waiting_.uses, batch.uses);
  forget(waiting_.aux, batch.aux);
}

}  // namespace stoker::cache
