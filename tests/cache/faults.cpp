#include "tests/cache/faults.hpp"

#include <dirent.h>
#include <sqlite3.h>

#include <cerrno>

#include "tests/support/check.hpp"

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

int (*sqlite_open)(const char*, int, int) = nullptr;
ssize_t (*sqlite_read)(int, void*, size_t, off_t) = nullptr;

int faulty_open(const char* path, int flags, int mode) {
  if (is_troubled(path) && active->before_open) std::exchange(active->before_open, {})();
  return strikes(&Faults::open, path) ? -1 : sqlite_open(path, flags, mode);
}

ssize_t faulty_read(int file, void* bytes, size_t count, off_t offset) {
  const fs::path path = fs::read_symlink("/proc/self/fd/" + std::to_string(file));
  return strikes(&Faults::read, path) ? -1 : sqlite_read(file, bytes, count, offset);
}

template <typename Call>
bool replace_system_call(const char* name, Call& original, Call replacement) {
  sqlite3_vfs* vfs = sqlite3_vfs_find(nullptr);
  original = reinterpret_cast<Call>(vfs->xGetSystemCall(vfs, name));
  return original != nullptr &&
         vfs->xSetSystemCall(vfs, name, reinterpret_cast<sqlite3_syscall_ptr>(replacement)) ==
             SQLITE_OK;
}

}  // namespace

Faults::Faults(const fs::path& troubled) : directory(fs::weakly_canonical(troubled)) {
  REQUIRE(replace_system_call("open", sqlite_open, faulty_open));
  const bool replaced = replace_system_call("pread64", sqlite_read, faulty_read) ||
                        replace_system_call("pread", sqlite_read, faulty_read);
  REQUIRE(replaced);
  active = this;
}

Faults::~Faults() {
  active = nullptr;
  sqlite3_vfs* vfs = sqlite3_vfs_find(nullptr);
  vfs->xSetSystemCall(vfs, nullptr, nullptr);
}

extern "C" {

int __real_rename(const char* from, const char* to);
int __real_unlink(const char* path);
DIR* __real_opendir(const char* path);
dirent* __real_readdir(DIR* stream);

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
