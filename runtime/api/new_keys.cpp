#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <utility>

#include <stoker/error.hpp>
#include <stoker/store.hpp>

#include "base/files.hpp"
#include "base/text.hpp"
#include "cache/signing/keys.hpp"

namespace stoker {
namespace {

void write_new_file(const fs::path& path, const std::string& line, mode_t mode) {
  const auto failure = [&](int number) {
    return StoreError(fmt::format(
        "cannot write {}: {}", path.string(),
        number == EEXIST ? "it exists, and a key is never replaced" : error_text(number)));
  };
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!file) throw failure(errno);
  const ssize_t count = ::write(file.get(), line.data(), line.size());
  if (std::cmp_equal(count, line.size())) return;
  const int number = count < 0 ? errno : ENOSPC;
  ::unlink(path.c_str());
  throw failure(number);
}

}  // namespace

std::string write_new_keys(const fs::path& file) {
  const auto key = cache::SecretKey::generate();
  std::string public_key = cache::text_of(key.public_key());
  write_new_file(file, cache::text_of(key) + "\n", 0600);
  try {
    write_new_file(file.native() + ".pub", public_key + "\n", 0644);
  } catch (const StoreError&) {
    ::unlink(file.c_str());
    throw;
  }
  return public_key;
}

}  // namespace stoker
