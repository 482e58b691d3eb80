#pragma once

#include <sqlite3.h>

#include <cstddef>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "tests/support/check.hpp"

// Ways to harm a database that no cache has open.

namespace stoker::test {

// Runs statements as another program would.
inline void run_sql(const fs::path& file, const std::string& sql) {
  sqlite3* handle = nullptr;
  REQUIRE(sqlite3_open(file.c_str(), &handle) == SQLITE_OK);
  const int status = sqlite3_exec(handle, sql.c_str(), nullptr, nullptr, nullptr);
  CHECK_MESSAGE(status == SQLITE_OK, std::string(sqlite3_errmsg(handle)));
  sqlite3_close(handle);
}

// Flips a bit wherever the file holds `part`. Some of the places may be free space.
inline void flip_within(const fs::path& file, std::string_view part) {
  std::string bytes = read_file(file);
  REQUIRE(bytes.find(part) != std::string::npos);
  for (std::size_t at = 0; (at = bytes.find(part, at)) != std::string::npos;) {
    bytes[at + part.size() / 2] ^= 0x10;
  }
  write_file(file, bytes);
}

}  // namespace stoker::test
