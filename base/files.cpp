#include "base/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <map>

#include <stoker/error.hpp>

#include "base/fork.hpp"
#include "base/text.hpp"

namespace stoker {
namespace {

constinit std::mutex temp_mutex;

// The process that made each live TempPath. Never destroyed, since threads may outlive main().
std::map<std::string, pid_t>& temp_owners() {
  static auto& owners = *new std::map<std::string, pid_t>;
  return owners;
}

bool is_own_temp_path(const fs::path& path) {
  const Lock lock(temp_mutex);
  const auto found = temp_owners().find(path);
  return found != temp_owners().end() && found->second == ::getpid();
}

fs::path make_private_directory(const fs::path& parent, std::string_view prefix) {
  std::string pattern = parent / fmt::format("{}XXXXXX", prefix);
  if (::mkdtemp(pattern.data()) != nullptr) return pattern;
  throw StoreError(
      fmt::format("cannot make a directory in {}: {}", parent.string(), error_text(errno)));
}

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) ::close(fd_);
}

fs::path absolute_path(const fs::path& path) {
  std::error_code error;
  fs::path result = path.is_absolute() ? fs::path() : fs::current_path(error);
  if (error) {
    throw InputError(fmt::format("cannot resolve {}, because the working directory is gone: {}",
                                 path.string(), error.message()));
  }
  for (const fs::path& step : path) {
    if (!step.empty() && step != ".") result /= step;
  }
  return result;
}

bool has_directory(const std::vector<std::string>& directories, const std::string& directory) {
  return std::ranges::any_of(directories, [&](const std::string& other) {
    std::error_code ignored;
    return other == directory || fs::equivalent(other, directory, ignored);
  });
}

std::string read_file(const fs::path& path, std::size_t limit) {
  const auto failure = [&](const std::string& cause) {
    return InputError(fmt::format("cannot read {}: {}", path.string(), cause));
  };
  const auto too_large = [&] {
    return failure(fmt::format("it is over the limit of {} bytes", limit));
  };

  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) throw failure(error_text(errno));
  if (static_cast<std::size_t>(status.st_size) > limit) throw too_large();

  // The size is only a hint: a pipe has none, and a file may grow. With the spare byte, doubling
  // ends just past a limit that is a power of two, and not at twice that.
  std::string bytes(std::max<std::size_t>(status.st_size, 4096) + 1, '\0');
  std::size_t used = 0;
  while (const ssize_t count = ::read(file.get(), bytes.data() + used, bytes.size() - used)) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw failure(error_text(errno));
    used += count;
    if (used > limit) throw too_large();
    if (used == bytes.size()) bytes.resize(2 * used);
  }
  bytes.resize(used);
  return bytes;
}

void remove_tree(const fs::path& path) {
  if (fs::is_directory(fs::symlink_status(path))) {
    fs::permissions(path, fs::perms::owner_all, fs::perm_options::add);
    for (const fs::path& item : fs::directory_iterator(path)) remove_tree(item);
  }
  fs::remove(path);
}

void write_file(const fs::path& path, std::string_view bytes) {
  const auto failure = [&](const std::string& cause) {
    return StoreError(fmt::format("cannot write {}: {}", path.string(), cause));
  };
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error) throw failure(error.message());

  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) throw failure(error_text(errno));
  while (!bytes.empty()) {
    const ssize_t count = ::write(file.get(), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw failure(error_text(errno));
    if (count > 0) bytes.remove_prefix(count);
  }
}

TempPath::TempPath(fs::path path) : path_(std::move(path)) {
  const Lock lock(temp_mutex);
  temp_owners()[path_] = ::getpid();
}

TempPath::~TempPath() {
  std::error_code ignored;
  if (is_own_temp_path(path_)) fs::remove_all(path_, ignored);
  keep();
}

void TempPath::keep() {
  const Lock lock(temp_mutex);
  temp_owners().erase(path_);
}

void remove_temp_paths() {
  const Lock lock(temp_mutex);
  std::error_code ignored;
  for (const auto& [path, owner] : temp_owners()) {
    if (owner == ::getpid()) fs::remove_all(path, ignored);
  }
}

TempDirectory::TempDirectory(const fs::path& parent, std::string_view prefix)
    : TempPath(make_private_directory(parent, prefix)) {}

}  // namespace stoker
