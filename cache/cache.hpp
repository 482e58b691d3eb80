#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/store_reports.hpp>

#include "base/digest.hpp"
#include "cache/entry.hpp"
#include "cache/locks/claims.hpp"
#include "cache/remote/address.hpp"
#include "cache/signing/keys.hpp"

namespace stoker::cache {

enum class Mode { automatic, local, shared };

struct Config {
  // Directories and bundles, searched in order. The first writable directory takes the writes.
  // Empty means default_directory, which is made private and is not trusted unless it is.
  std::vector<std::filesystem::path> locations;
  std::filesystem::path default_directory;  // Empty where there is no HOME.
  std::filesystem::path temp_directory;     // Where a private local directory can be made.
  std::uint64_t max_bytes = std::uint64_t{5} << 30;
  Mode mode = Mode::automatic;
  // Hears of each kind of trouble once. Called with no lock held.
  std::function<void(const std::string&)> warn;
  // How long a write waits for one other writer, which may be stopped.
  std::chrono::milliseconds write_patience{10'000};
  std::optional<RemoteAddress> remote;
  // With trusted keys, an entry from elsewhere that lacks their signature is not there for any
  // call.
  Keys keys;
};

// The store and the read-only layers around it. Thread-safe and fork-safe. Nothing is opened before
// the first call, and nothing is created before the first write or claim.
class Cache {
 public:
  explicit Cache(Config config);
  ~Cache();

  // The request path never throws: trouble is a warning, and then a miss or a dropped write.

  // The key's entries in all layers, the nearest layer and the newest entry first.
  std::vector<Entry> find(const Digest& key);
  // A blob, checked against its digest.
  std::optional<std::string> read(const Digest& blob);
  // Notes a use, for eviction. Never waits.
  void touch(const Entry& entry);
  // Replaces entries of the same key, toolchain and headers, here and in the remote tier. Returns
  // whether the records are stored here.
  bool put(std::span<const Record> records);

  // Memos save work that can be done again. They are checked, evicted, and never leave the machine.
  std::optional<std::string> recall(const Digest& key);
  void remember(const Digest& key, std::string_view value);

  // The remote tier is asked apart from the layers, since a round trip should serve many keys.
  // `index` is the place of an entry's key among those asked for.
  struct Taker {
    std::function<bool(std::size_t index, const Entry&, std::string_view headers)> wants;
    std::function<void(std::size_t index, const Entry&, std::string_view binary,
                       std::string_view details)>
        take;
  };
  bool has_remote() const;
  // Offers each key's entries, the newest first. Copies those that are wanted into the store, and
  // hands them over even if that fails. Throws only what `taker` does.
  void fetch(std::span<const Digest> keys, const Taker& taker);
  // Gives the remote tier those of these entries that it lacks.
  void share(std::span<const Entry> entries);
  std::optional<RemoteStatus> remote_status() const;

  // See Counters.
  struct Counts {
    std::uint64_t uploads = 0;
    std::uint64_t remote_errors = 0;
    std::uint64_t refused = 0;
  };
  Counts counts() const;

  Claims claims();
  // Nothing while `budget` slots are taken.
  std::optional<JobSlot> try_take_job(int budget);

  // Looks again for layers that others have published. Call it before compiling a miss.
  void refresh();
  // Publishes to a shared directory what was put or used since the last call, gives the remote tier
  // what it missed while it was away, and writes out use times unless that would mean a wait. The
  // destructor does so too.
  void publish();

  // Upkeep throws StoreError.

  std::vector<Entry> list();
  std::vector<Entry> list_notes();
  // The entries that those two leave out for lack of a trusted signature.
  std::uint64_t count_refused();
  StoreStats stats();
  VerifyReport verify();
  // Evicts down to `max_bytes`, and gives the space back.
  RemovalReport collect_garbage(std::uint64_t max_bytes);
  RemovalReport clear();
  TransferReport export_bundle(const std::filesystem::path& file, std::span<const Entry> entries);
  TransferReport import_bundle(const std::filesystem::path& file);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stoker::cache
