#pragma once

// How the users of a store keep out of each other's way, with no shared memory and no POSIX lock.
//
// The database and its log (-wal) are as SQLite writes them. Each connection indexes the log in its
// own memory as it opens, so it sees one state of the store.
//
// A writer opens the store for one turn, and so always starts from what is on disk. A reader stays
// open and takes no lock. Instead it looks at two stamps in the -shm file. One changes with each
// commit, and tells it to reopen. The other changes before and after each checkpoint, which may
// overwrite the pages that it reads, and tells it to read again.
//
// Another program may open the store with an ordinary SQLite, which keeps its own index of the log
// in the -shm file. So the stamps lie where that index has fields that change at the same events,
// a writer marks the index as invalid, and the locks are on SQLite's own bytes. They are open file
// description locks, which exclude POSIX locks and which no other close() can drop.

#include <sys/stat.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/files.hpp"

namespace stoker::cache {

// The open files of one store or bundle. Used under a ForkGuard, and closed before a fork. Throws
// StoreError.
class DatabaseFiles {
 public:
  enum class Use { read, write, create };

  // Opens only the database, so that its header can be judged before anything is locked or made.
  DatabaseFiles(fs::path file, Use use);
  DatabaseFiles(DatabaseFiles&&) = default;
  ~DatabaseFiles();

  // A store then takes one of these three.
  // Reads the log as it is, and takes no lock, which is safe on any file system.
  void open_log();
  // The same, but it can tell afterwards what writers have done.
  void follow_writers();
  // Waits for other writers, and holds them off until the files are closed.
  void take_turn(std::chrono::milliseconds patience);

  // For a reader that follows writers, since it opened.
  bool has_new_commit() const;
  bool has_new_checkpoint() const;
  // Makes writers put off their checkpoints. Fails while one is running.
  bool hold_off_checkpoints() const;
  void allow_checkpoints() const;

  // For a writer.
  void announce_commit() const;
  // Runs `checkpoint`, unless a reader still holds it off after `patience`.
  void around_checkpoint(std::chrono::milliseconds patience,
                         const std::function<void()>& checkpoint) const;

  // Whether any of the paths leads to another file now, or to one that has changed.
  bool differ_from_disk() const;
  // See the function of this name in directory.hpp.
  std::optional<std::string> why_exposed() const;

  // The database's first bytes, or none if it has fewer. The log is ignored.
  std::string peek(std::size_t count) const;
  void overwrite(std::int64_t offset, std::string_view bytes) const;
  // Copies the database and the log to new files.
  void copy_to(const fs::path& file) const;

  const fs::path& path() const { return database_.path; }
  int database() const { return database_.descriptor.get(); }
  int log() const { return log_.descriptor.get(); }

 private:
  struct File {
    fs::path path;
    Descriptor descriptor;
    struct stat status{};  // As it was opened. Zero for a missing file.
  };
  using Stamps = std::array<char, 136>;

  static File open(fs::path path, int flags);
  File open_beside(const fs::path& path) const;
  fs::path real_path() const;
  Stamps read_stamps() const;
  void write_stamp(std::int64_t offset) const;

  File database_;
  File log_;
  File index_;
  Stamps stamps_{};
};

}  // namespace stoker::cache
