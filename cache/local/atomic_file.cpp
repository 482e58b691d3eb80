#include "cache/local/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <thread>

#include "base/text.hpp"
#include "cache/local/file_names.hpp"
#include "cache/local/reader.hpp"

namespace stoker::cache {

AtomicFile::AtomicFile(const fs::path& directory)
    : path_(directory / new_draft_name()), file_(path_), log_(log_of(path_)) {}

void AtomicFile::install(const fs::path& destination) const {
  const auto failure = [&](int number) {
    return StoreError(fmt::format("cannot write {}: {}", destination.string(), error_text(number)));
  };
  if (const Descriptor file(::open(path_.c_str(), O_WRONLY | O_CLOEXEC));
      !file || (::fsync(file.get()) != 0 && errno != EINVAL)) {
    throw failure(errno);
  }
  for (int attempt = 0; ::rename(path_.c_str(), destination.c_str()) != 0; ++attempt) {
    const int number = errno;
    // When NFS loses a reply, it sends the request again and reports the second one's failure.
    if (number == ENOENT && ::access(destination.c_str(), F_OK) == 0) return;
    if ((number != EBUSY && number != ESTALE) || attempt == 4) throw failure(number);
    std::this_thread::sleep_for(std::chrono::milliseconds(5 << attempt));
  }
}

std::uint64_t remove_file(const fs::path& file) {
  const std::uint64_t size = size_of(file);
  return ::unlink(file.c_str()) == 0 ? size : 0;
}

bool has_settled(const fs::path& file) {
  std::error_code error;
  const fs::file_time_type written = fs::last_write_time(file, error);
  return !error && written < fs::file_time_type::clock::now() - std::chrono::hours(1);
}

}  // namespace stoker::cache
