#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/fork.hpp"
#include "cache/local/reader.hpp"
#include "cache/locations.hpp"
#include "cache/warnings.hpp"

namespace stoker::cache {

// What a search found wrong with the store, for its writer to repair.
struct CorruptFile {
  fs::path file;
  std::vector<Row> rows;
  std::string structure;  // Set if the file as a whole is damaged.
};

// The readers of one location: a single file, or a directory's store and bundles. They open at
// first use and close before a fork. Thread-safe; trouble is a warning.
class ReadTier {
 public:
  // Returns true to end the search. It may run more than once on a file.
  using Visitor = std::function<bool(Reader&)>;

  ReadTier(Locations::Place place, Trust& trust, Warnings& warnings);
  ~ReadTier();

  struct Result {
    bool found = false;                     // The visitor ended the search.
    std::optional<CorruptFile> corruption;  // Of the owner's store.
    std::string failure;                    // Why one of the files could not be searched.
  };
  Result search(const Visitor& visit);
  // For copying. It leaves repairs to the next request, so it can run under the write lock.
  std::optional<PackedBlob> read_packed(const Digest& blob);
  // Makes the next search look for new and replaced files, and retry those that failed.
  void refresh();

  // A reader of one of its files, which serves only what is trusted. Throws as Reader does.
  std::unique_ptr<Reader> open(const fs::path& file) const;

  const Locations::Place& place() const { return place_; }
  // Its path or its reference, as messages show it.
  std::string name() const;
  // The files as they are now, the stores first. Throws StoreError.
  std::vector<fs::path> list() const;

 private:
  struct File {
    fs::path path;
    std::unique_ptr<Reader> reader;
    std::string failure;  // Set once the file is given up, until the next refresh.
  };
  enum class Outcome { found, not_found, try_again };

  void scan();
  Outcome search_file(File& file, const Visitor& visit, bool last_try, Result& result);
  void close_all();

  const Locations::Place place_;
  Trust& trust_;
  Warnings& warnings_;
  std::mutex mutex_;
  bool scanned_ = false;
  std::string scan_failure_;
  std::vector<File> files_;
  ForkHook hook_;
};

}  // namespace stoker::cache
