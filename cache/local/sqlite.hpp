#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include <stoker/error.hpp>

#include "base/digest.hpp"
#include "cache/local/database_files.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace stoker::cache {

// A file's contents are broken, so trying again will not help. Other trouble is a plain StoreError.
class Corruption : public StoreError {
 public:
  using StoreError::StoreError;
};

// Binds as a BLOB, where a string binds as TEXT.
struct Bytes {
  std::string_view view;
};

class Connection;

// One run of a statement. The views it returns last until the next step.
class Query {
 public:
  Query(Query&&) = default;

  // Whether there is another row.
  bool step();
  std::int64_t integer(int column) const;
  std::string_view bytes(int column) const;
  // Zero unless the column holds 16 bytes.
  Digest digest(int column) const;

 private:
  friend Connection;
  struct Reset {
    void operator()(sqlite3_stmt* statement) const;
  };

  Query(const Connection& connection, sqlite3_stmt* statement)
      : connection_(&connection), statement_(statement) {}
  void bind(int index, std::int64_t value);
  void bind(int index, std::string_view text);
  void bind(int index, Bytes bytes);
  void bind(int index, const Digest& digest);

  const Connection* connection_;
  std::unique_ptr<sqlite3_stmt, Reset> statement_;
};

// A SQLite connection that never checkpoints unasked, not even as it closes. It reads nothing
// before its first query. It serves one thread at a time, under a ForkGuard, and must be closed
// before a fork.
class Connection {
 public:
  Connection(DatabaseFiles files, bool writes);
  Connection(Connection&&) = default;

  // `sql` must be a literal, since it is prepared once. Text and bytes are borrowed.
  template <typename... Values>
  Query query(std::string_view sql, const Values&... values) {
    Query query(*this, prepared(sql));
    [[maybe_unused]] int index = 0;
    (query.bind(++index, values), ...);
    return query;
  }
  // The first column of the first row, or 0.
  template <typename... Values>
  std::int64_t integer(std::string_view sql, const Values&... values) {
    Query row = query(sql, values...);
    return row.step() ? row.integer(0) : 0;
  }
  template <typename... Values>
  void run(std::string_view sql, const Values&... values) {
    query(sql, values...).step();
  }
  void run_script(const std::string& sql);
  // Commits what `body` wrote, or nothing if it throws.
  void transact(const std::function<void()>& body);

  // Lets a file that is cut short be read as far as it goes.
  void tolerate_damage();
  // Moves the write-ahead log into the file and empties it.
  void checkpoint();

  const DatabaseFiles& files() const { return files_; }
  const fs::path& file() const { return files_.path(); }

 private:
  friend Query;
  struct Close {
    void operator()(sqlite3* handle) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  sqlite3_stmt* prepared(std::string_view sql);
  void check(int status) const;

  DatabaseFiles files_;
  std::unique_ptr<sqlite3, Close> handle_;
  std::unordered_map<std::string_view, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace stoker::cache
