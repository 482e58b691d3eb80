#include "tests/cache/faults.hpp"

#include <dirent.h>
#include <unistd.h>

#include <cerrno>

namespace stoker::test {
namespace {

Faults* active = nullptr;

bool is_troubled(const fs::path& path) {
  return active != nullptr && path.native().starts_with(active->directory);
}

bool strikes(Faults::Fault Faults::* which, const fs::path& path) {
  if (!is_troubled(path) || (active->*which).count == 0) return false;
  --(active->*which).count;
  errno = (active->*which).error;
  return true;
}

}  // namespace

Faults::Faults(const fs::path& troubled) : directory(fs::weakly_canonical(troubled)) {
  active = this;
}

Faults::~Faults() { active = nullptr; }

extern "C" {

int __real_open(const char* path, int flags, int mode);
ssize_t __real_pread(int file, void* bytes, size_t count, off_t offset);
int __real_rename(const char* from, const char* to);
int __real_unlink(const char* path);
DIR* __real_opendir(const char* path);
dirent* __real_readdir(DIR* stream);

int __wrap_open(const char* path, int flags, int mode) {
  if (!std::string_view(path).ends_with(".bundle")) return __real_open(path, flags, mode);
  if (is_troubled(path) && active->before_open) std::exchange(active->before_open, {})();
  return strikes(&Faults::open, path) ? -1 : __real_open(path, flags, mode);
}

ssize_t __wrap_pread(int file, void* bytes, size_t count, off_t offset) {
  if (active != nullptr) {
    const fs::path path = fs::read_symlink("/proc/self/fd/" + std::to_string(file));
    if (is_troubled(path) && active->before_read) active->before_read(path);
    if (strikes(&Faults::read, path)) return -1;
  }
  return __real_pread(file, bytes, count, offset);
}

int __wrap_rename(const char* from, const char* to) {
  if (strikes(&Faults::rename, to)) return -1;
  const int status = __real_rename(from, to);
  if (!is_troubled(to) || !active->rename_reply_lost) return status;
  errno = ENOENT;
  return -1;
}

int __wrap_unlink(const char* path) {
  return strikes(&Faults::unlink, path) ? -1 : __real_unlink(path);
}

DIR* __wrap_opendir(const char* path) {
  return strikes(&Faults::list, path) ? nullptr : __real_opendir(path);
}

dirent* __wrap_readdir(DIR* stream) {
  dirent* item = __real_readdir(stream);
  const bool hidden = item != nullptr && active != nullptr && active->hidden_name == item->d_name;
  return hidden ? __real_readdir(stream) : item;
}

}  // extern "C"

}  // namespace stoker::test
