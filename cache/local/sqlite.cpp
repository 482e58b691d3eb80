#include "cache/local/sqlite.hpp"

#include <endian.h>
#include <fmt/core.h>
#include <sqlite3.h>

#include <array>
#include <cstring>

#include "base/text.hpp"
#include "cache/local/vfs.hpp"

namespace stoker::cache {
namespace {

// SQLite takes a null pointer for NULL, not for an empty value.
const char* data_of(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

}  // namespace

void Query::Reset::operator()(sqlite3_stmt* statement) const { sqlite3_reset(statement); }

bool Query::step() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) connection_->check(status);
  return status == SQLITE_ROW;
}

std::int64_t Query::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

std::string_view Query::bytes(int column) const {
  sqlite3_value* value = sqlite3_column_value(statement_.get(), column);
  const auto* data = static_cast<const char*>(sqlite3_value_blob(value));
  return {data, static_cast<std::size_t>(sqlite3_value_bytes(value))};
}

Digest Query::digest(int column) const {
  std::array<std::uint64_t, 2> halves{};
  const std::string_view stored = bytes(column);
  if (stored.size() == sizeof halves) std::memcpy(halves.data(), stored.data(), stored.size());
  return {be64toh(halves[0]), be64toh(halves[1])};
}

void Query::bind(int index, std::int64_t value) {
  connection_->check(sqlite3_bind_int64(statement_.get(), index, value));
}

void Query::bind(int index, std::string_view text) {
  connection_->check(sqlite3_bind_text64(statement_.get(), index, data_of(text), text.size(),
                                         SQLITE_STATIC, SQLITE_UTF8));
}

void Query::bind(int index, Bytes bytes) {
  connection_->check(sqlite3_bind_blob64(statement_.get(), index, data_of(bytes.view),
                                         bytes.view.size(), SQLITE_STATIC));
}

void Query::bind(int index, const Digest& digest) {
  const std::array<std::uint64_t, 2> halves{htobe64(digest.high), htobe64(digest.low)};
  connection_->check(
      sqlite3_bind_blob(statement_.get(), index, halves.data(), sizeof halves, SQLITE_TRANSIENT));
}

void Connection::Close::operator()(sqlite3* handle) const { sqlite3_close_v2(handle); }
void Connection::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Connection::Connection(DatabaseFiles files, bool writes) : files_(std::move(files)) {
  sqlite3* handle = nullptr;
  const int status =
      sqlite3_open_v2(vfs_file_name(files_.database(), files_.log()).c_str(), &handle,
                      (writes ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY) |
                          SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_PRIVATECACHE,
                      vfs_name());
  handle_.reset(handle);
  check(status);
  // A checkpoint has to be under the store's write lock, of which SQLite knows nothing.
  sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  sqlite3_wal_autocheckpoint(handle, 0);
  // A bundle comes from elsewhere, and its schema gets to run nothing.
  for (const int feature : {SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER,
                            SQLITE_DBCONFIG_TRUSTED_SCHEMA}) {
    sqlite3_db_config(handle, feature, 0, nullptr);
  }
  // Only in exclusive mode does SQLite read a log without shared memory.
  run_script("PRAGMA locking_mode = EXCLUSIVE; PRAGMA temp_store = MEMORY");
}

void Connection::run_script(const std::string& sql) {
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Connection::transact(const std::function<void()>& body) {
  run("BEGIN IMMEDIATE");
  try {
    body();
    run("COMMIT");
  } catch (...) {
    // After a full disk, SQLite may have rolled back by itself.
    if (sqlite3_get_autocommit(handle_.get()) == 0) {
      sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    }
    throw;
  }
}

void Connection::tolerate_damage() {
  sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_WRITABLE_SCHEMA, 1, nullptr);
}

void Connection::checkpoint() {
  check(sqlite3_wal_checkpoint_v2(handle_.get(), nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr,
                                  nullptr));
}

sqlite3_stmt* Connection::prepared(std::string_view sql) {
  auto& statement = statements_[sql];
  if (!statement) {
    sqlite3_stmt* fresh = nullptr;
    check(sqlite3_prepare_v2(handle_.get(), sql.data(), static_cast<int>(sql.size()), &fresh,
                             nullptr));
    statement.reset(fresh);
  }
  return statement.get();
}

void Connection::check(int status) const {
  if (status == SQLITE_OK) return;
  const int kind = status & 0xff;
  const bool explained = handle_ && sqlite3_errcode(handle_.get()) == kind;
  const std::string cause = explained ? sqlite3_errmsg(handle_.get()) : sqlite3_errstr(status);
  // A read or write that failed says nothing about the file's contents.
  if (const int number = take_vfs_errno()) {
    throw StoreError(
        fmt::format("cannot use {}: {} ({})", file().string(), cause, error_text(number)));
  }
  switch (kind) {
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
    // The statements are fixed and right, so these three mean that the schema or a row is not.
    case SQLITE_ERROR:
    case SQLITE_CONSTRAINT:
    case SQLITE_TOOBIG:
      throw Corruption(fmt::format("{} is damaged ({})", file().string(), cause));
    default:
      throw StoreError(fmt::format("cannot use {}: {}", file().string(), cause));
  }
}

}  // namespace stoker::cache
