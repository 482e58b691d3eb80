// The library that observe() puts in LD_PRELOAD. It stands before libc's functions that take a
// path, notes each call in the log, and passes it on.
//
// It runs inside other people's programs, also between vfork() and exec(). So it needs only libc,
// allocates nothing on the way to exec(), and keeps no descriptor open.

// Either would make libc's headers rename or redefine the functions that this file defines.
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include <alloca.h>
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <initializer_list>

#include "runtime/action/preload/event.hpp"
#include "runtime/action/preload/protocol.hpp"
#include "runtime/action/preload/standby.hpp"

namespace {

using namespace stoker::action::preload;

constexpr char kPreloadVariable[] = "LD_PRELOAD";
constexpr std::int64_t kSecond = 1'000'000'000;

struct State {
  bool ready;
  bool is_shell;
  char log[PATH_MAX];
  char program[PATH_MAX];
  const char* library;
  int libraries_noted;
  std::uint64_t variables_noted[256];  // Hashes. Some programs ask for a variable in a loop.
  decltype(::execve)* execve;
  decltype(::execvpe)* execvpe;
  decltype(::posix_spawn)* posix_spawn;
} state;

// The definition that this library hides.
template <typename Function>
Function* hidden(Function*& cached, const char* name) {
  if (cached == nullptr) cached = reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
  return cached;
}
#define NEXT(name)                  \
  ([] {                             \
    static decltype(::name)* found; \
    return hidden(found, #name);    \
  }())

// Null if `entry` is not NAME=value for this name.
char* value_of(char* entry, const char* name) {
  const std::size_t length = std::strlen(name);
  return std::strncmp(entry, name, length) == 0 && entry[length] == '=' ? entry + length + 1
                                                                        : nullptr;
}

char* find_variable(char* const* environment, const char* name) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (char* value = value_of(*environment, name)) return value;
  }
  return nullptr;
}

int stat_at(int directory, const char* path, void* status, int flags) {
  return static_cast<int>(::syscall(SYS_newfstatat, directory, path, status, flags));
}

const char* file_name(const char* path) {
  const char* slash = std::strrchr(path, '/');
  return slash != nullptr ? slash + 1 : path;
}

bool is_one_of(const char* name, std::initializer_list<const char*> names) {
  return std::ranges::any_of(names, [&](const char* one) { return std::strcmp(name, one) == 0; });
}

bool is_interpreter(const char* program) {
  const char* name = file_name(program);
  return is_one_of(name, {"sh", "dash", "bash", "zsh", "ksh", "busybox"}) ||
         std::strncmp(name, "python", 6) == 0 || std::strncmp(name, "perl", 4) == 0;
}

// Another library's constructor may call in before this one's has run.
bool is_watching() {
  if (!state.ready && environ != nullptr) {
    state.ready = true;
    if (const char* log = find_variable(environ, kLogVariable))
      std::strncpy(state.log, log, sizeof(state.log) - 1);
    ::syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", state.program, sizeof(state.program) - 1);
    state.is_shell = is_interpreter(state.program);
  }
  return state.log[0] != '\0';
}

void spoil_log() {
  end_if_standby();
  ::syscall(SYS_unlinkat, AT_FDCWD, state.log, 0);
}

void append(Event event, const char* directory, const char* text, std::size_t text_size) {
  const int error = errno;
  event.by_shell = state.is_shell;
  event.directory_size = static_cast<std::uint32_t>(std::strlen(directory));
  event.text_size = static_cast<std::uint32_t>(text_size);
  const iovec parts[] = {{&event, sizeof(event)},
                         {const_cast<char*>(directory), event.directory_size},
                         {const_cast<char*>(text), text_size}};
  const long log = ::syscall(SYS_openat, AT_FDCWD, state.log, O_WRONLY | O_APPEND | O_CLOEXEC);
  const auto size = static_cast<long>(sizeof(event) + event.directory_size + text_size);
  if (log < 0 || ::syscall(SYS_writev, log, parts, 3) != size) spoil_log();
  if (log >= 0) ::syscall(SYS_close, log);
  errno = error;
}

void note_text(Kind kind, const char* text) {
  if (is_watching()) append({.kind = kind}, "", text, std::strlen(text));
}

std::uint64_t sample_of(int directory, const char* path) {
  const long file = ::syscall(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  char buffer[4096];
  std::uint64_t hash = kEmptySample;
  for (long count = 0; (count = ::syscall(SYS_read, file, buffer, sizeof(buffer))) > 0;)
    hash = extend_sample(hash, buffer, static_cast<std::size_t>(count));
  ::syscall(SYS_close, file);
  return hash;
}

// The path is looked at before the program reads it, so that any later change shows.
void note(Kind kind, const char* path, int directory = AT_FDCWD) {
  if (!is_watching() || path == nullptr || path[0] == '\0') return;
  const int error = errno;
  Event event{.kind = kind};
  if (struct stat status{}; kind != Kind::written && stat_at(directory, path, &status, 0) == 0) {
    event.exists = true;
    event.is_regular = S_ISREG(status.st_mode);
    event.device = status.st_dev;
    event.inode = status.st_ino;
    event.size = static_cast<std::uint64_t>(status.st_size);
    event.modified = status.st_mtim.tv_sec * kSecond + status.st_mtim.tv_nsec;
    event.changed = status.st_ctim.tv_sec * kSecond + status.st_ctim.tv_nsec;
    if (kind == Kind::opened && event.is_regular && status.st_ctim.tv_nsec == 0 &&
        std::time(nullptr) - status.st_ctim.tv_sec <= 2) {
      event.sample = sample_of(directory, path);
    }
  }
  char base[PATH_MAX];
  long length = 0;
  if (path[0] != '/' && directory == AT_FDCWD) {
    length = ::syscall(SYS_getcwd, base, sizeof(base)) - 1;
  } else if (path[0] != '/') {
    char link[32];
    std::snprintf(link, sizeof(link), "/proc/self/fd/%d", directory);
    length = ::syscall(SYS_readlinkat, AT_FDCWD, link, base, sizeof(base) - 1);
  }
  if (length < 0) {
    spoil_log();
  } else {
    base[length] = '\0';
    append(event, base, path, std::strlen(path));
  }
  errno = error;
}

// Returns the mode, which is passed only with some flags.
mode_t note_open(int directory, const char* path, int flags, va_list rest) {
  pause_before_opening(path);
  const bool is_unnamed = (flags & O_TMPFILE) == O_TMPFILE;
  const bool reads = (flags & O_ACCMODE) != O_WRONLY && (flags & (O_TRUNC | O_EXCL)) == 0;
  if (!is_unnamed && reads) note(Kind::opened, path, directory);
  if (!is_unnamed && (flags & O_ACCMODE) != O_RDONLY) note(Kind::written, path, directory);
  return is_unnamed || (flags & O_CREAT) != 0 ? va_arg(rest, mode_t) : 0;
}

void note_fopen(const char* path, const char* mode) {
  if (mode[0] == 'r') note(Kind::opened, path);
  if (mode[0] != 'r' || std::strchr(mode, '+') != nullptr) note(Kind::written, path);
}

char* note_variable(const char* name) {
  const std::uint64_t hash = extend_sample(kEmptySample, name, std::strlen(name));
  if (std::uint64_t& slot = state.variables_noted[hash % 256]; slot != hash && is_watching()) {
    slot = hash;
    note_text(Kind::variable, name);
  }
  return find_variable(environ, name);
}

void note_libraries() {
  int count = 0;
  ::dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* data) {
        const bool is_new = ++*static_cast<int*>(data) > state.libraries_noted;
        if (is_new && std::strchr(library->dlpi_name, '/') != nullptr)
          note(Kind::ran, library->dlpi_name);
        return 0;
      },
      &count);
  state.libraries_noted = count;
}

__attribute__((constructor)) void on_start(int count, char** arguments) {
  hidden(state.execve, "execve");
  hidden(state.execvpe, "execvpe");
  hidden(state.posix_spawn, "posix_spawn");
  if (!is_watching()) return;
  const bool is_front_end = is_one_of(file_name(state.program), {"cicc", "cudafe++", "cc1plus"});
  if (const char* orders = find_variable(environ, kOrdersVariable); orders && is_front_end)
    become_standby(orders);
  if (Dl_info own{}; ::dladdr(&state, &own) != 0) state.library = own.dli_fname;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* path = reinterpret_cast<const char*>(::getauxval(AT_EXECFN));
  note_text(Kind::started, path != nullptr ? path : "");
  if (count > 0) {
    // The kernel lays the arguments out one after the other.
    const char* end = std::strchr(arguments[count - 1], '\0') + 1;
    append({.kind = Kind::arguments}, "", arguments[0], end - arguments[0]);
  }
  note(Kind::ran, path);
  // For a script, this is its interpreter.
  struct stat named{};
  struct stat running{};
  if (stat_at(AT_FDCWD, path, &named, 0) != 0 ||
      stat_at(AT_FDCWD, state.program, &running, 0) != 0 || named.st_ino != running.st_ino) {
    note(Kind::ran, state.program);
  }
  note_libraries();
  if (const char* broker = find_variable(environ, kBrokerVariable); broker && is_front_end)
    ask_broker(broker);
}

// Standing before dlopen() would change whose search path it uses, so plug-ins are noted here.
__attribute__((destructor)) void on_exit_of_program() {
  if (is_watching()) note_libraries();
}

// Calls `start` with an environment that keeps the new program watched, whatever it was given.
// `start` returns whether the program has started.
template <typename Start>
void start_watched(const char* path, char* const* environment, Start start) {
  if (!is_watching() || state.library == nullptr) return void(start(environment));
  std::size_t count = 0;
  while (environment != nullptr && environment[count] != nullptr) ++count;
  auto** kept = static_cast<char**>(alloca((count + 3) * sizeof(char*)));
  char** end = kept;
  for (std::size_t i = 0; i < count; ++i) {
    if (value_of(environment[i], kPreloadVariable) == nullptr) *end++ = environment[i];
  }
  const char* others = find_variable(environment, kPreloadVariable);
  if (others == nullptr) others = "";
  *end = static_cast<char*>(
      alloca(sizeof(kPreloadVariable) + std::strlen(others) + std::strlen(state.library) + 2));
  char* text = ::stpcpy(::stpcpy(::stpcpy(*end++, kPreloadVariable), "="), others);
  if (std::strstr(others, state.library) == nullptr)
    ::stpcpy(::stpcpy(text, others[0] != '\0' ? ":" : ""), state.library);
  if (find_variable(environment, kLogVariable) == nullptr) {
    *end = static_cast<char*>(alloca(std::strlen(kLogVariable) + std::strlen(state.log) + 2));
    ::stpcpy(::stpcpy(::stpcpy(*end++, kLogVariable), "="), state.log);
  }
  *end = nullptr;

  note(Kind::asked, path);
  note_text(Kind::starting, path);
  if (!start(kept)) note_text(Kind::not_started, path);
}

// The search that libc would make along PATH, made here so that its misses are seen. Null if there
// is no such program.
const char* search_path(const char* name, char (&found)[PATH_MAX]) {
  if (std::strchr(name, '/') != nullptr) return name;
  const char* list = find_variable(environ, "PATH");
  const std::size_t name_length = std::strlen(name);
  for (const char* part = list != nullptr ? list : "/bin:/usr/bin";; ++part) {
    const std::size_t length = std::strcspn(part, ":");
    if (length + name_length + 3 <= sizeof(found)) {
      char* end =
          length == 0 ? ::stpcpy(found, ".") : static_cast<char*>(::mempcpy(found, part, length));
      ::stpcpy(::stpcpy(end, "/"), name);
      note(Kind::asked, found);
      struct stat status{};
      if (stat_at(AT_FDCWD, found, &status, 0) == 0 && S_ISREG(status.st_mode) &&
          ::syscall(SYS_faccessat, AT_FDCWD, found, X_OK) == 0) {
        return found;
      }
    }
    part += length;
    if (*part == '\0') return nullptr;
  }
}

// Calls `start` with the arguments of execl() or a relative as an array, and with execle()'s
// environment, which follows them.
template <typename Start>
int with_array(const char* first, va_list rest, bool has_environment, Start start) {
  va_list counted;
  va_copy(counted, rest);
  std::size_t count = 1;
  while (va_arg(counted, char*) != nullptr) ++count;
  va_end(counted);
  auto** arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i <= count; ++i) arguments[i] = va_arg(rest, char*);
  return start(arguments, has_environment ? va_arg(rest, char**) : environ);
}

}  // namespace

void stoker::action::preload::switch_log(const char* path) {
  std::strncpy(state.log, path, sizeof(state.log) - 1);
}

// The names and signatures are libc's.
// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-*)
#pragma GCC visibility push(default)
extern "C" {

#define WATCH(result, name, parameters, arguments, watch) \
  result name parameters {                                \
    watch;                                                \
    return NEXT(name) arguments;                          \
  }

#define WATCH_OPEN(name, parameters, directory)                  \
  int name parameters {                                          \
    va_list rest;                                                \
    va_start(rest, flags);                                       \
    const mode_t mode = note_open(directory, path, flags, rest); \
    va_end(rest);                                                \
    return NEXT(openat64)(directory, path, flags, mode);         \
  }

#define WATCH_FOPEN(name)                                     \
  FILE* name(const char* path, const char* mode) {            \
    if (FILE* input = open_standby_input(path)) return input; \
    note_fopen(path, mode);                                   \
    return NEXT(name)(path, mode);                            \
  }

// glibc has stat() since 2.33 and __xstat() before, and a program may be built against either.
#define WATCH_STAT(name, parameters, directory, flags)    \
  int name parameters noexcept {                          \
    const char* file = file_behind(path);                 \
    if (file == path) note(Kind::asked, path, directory); \
    return stat_at(directory, file, status, flags);       \
  }

#define WATCH_MKSTEMP(name, parameters, arguments) \
  int name parameters {                            \
    const int file = NEXT(name) arguments;         \
    if (file >= 0) note(Kind::written, path);      \
    return file;                                   \
  }

#define WATCH_EXECL(name, has_environment, start)                                               \
  int name(const char* path, const char* first, ...) noexcept {                                 \
    va_list rest;                                                                               \
    va_start(rest, first);                                                                      \
    const int result = with_array(first, rest, has_environment,                                 \
                                  [&](char** all, char** in) { return start(path, all, in); }); \
    va_end(rest);                                                                               \
    return result;                                                                              \
  }

// clang-format off
WATCH_OPEN(open, (const char* path, int flags, ...), AT_FDCWD)
WATCH_OPEN(open64, (const char* path, int flags, ...), AT_FDCWD)
WATCH_OPEN(openat, (int directory, const char* path, int flags, ...), directory)
WATCH_OPEN(openat64, (int directory, const char* path, int flags, ...), directory)
int __open_2(const char* path, int flags) { return open(path, flags); }
int __open64_2(const char* path, int flags) { return open(path, flags); }
int __openat_2(int directory, const char* path, int flags) { return openat(directory, path, flags); }
int __openat64_2(int directory, const char* path, int flags) { return openat(directory, path, flags); }
WATCH_FOPEN(fopen)
WATCH_FOPEN(fopen64)
WATCH(FILE*, freopen, (const char* path, const char* mode, FILE* file), (path, mode, file), note_fopen(path, mode))
WATCH(FILE*, freopen64, (const char* path, const char* mode, FILE* file), (path, mode, file), note_fopen(path, mode))

WATCH_STAT(stat, (const char* path, struct stat* status), AT_FDCWD, 0)
WATCH_STAT(stat64, (const char* path, struct stat64* status), AT_FDCWD, 0)
WATCH_STAT(lstat, (const char* path, struct stat* status), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
WATCH_STAT(lstat64, (const char* path, struct stat64* status), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
WATCH_STAT(fstatat, (int directory, const char* path, struct stat* status, int flags), directory, flags)
WATCH_STAT(fstatat64, (int directory, const char* path, struct stat64* status, int flags), directory, flags)
WATCH_STAT(__xstat, (int, const char* path, struct stat* status), AT_FDCWD, 0)
WATCH_STAT(__xstat64, (int, const char* path, struct stat64* status), AT_FDCWD, 0)
WATCH_STAT(__lxstat, (int, const char* path, struct stat* status), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
WATCH_STAT(__lxstat64, (int, const char* path, struct stat64* status), AT_FDCWD, AT_SYMLINK_NOFOLLOW)
WATCH_STAT(__fxstatat, (int, int directory, const char* path, struct stat* status, int flags), directory, flags)
WATCH_STAT(__fxstatat64, (int, int directory, const char* path, struct stat64* status, int flags), directory, flags)
WATCH(int, statx, (int directory, const char* path, int flags, unsigned mask, struct statx* status) noexcept, (directory, path, flags, mask, status), note(Kind::asked, path, directory))
WATCH(int, access, (const char* path, int mode) noexcept, (path, mode), note(Kind::asked, path))
WATCH(int, eaccess, (const char* path, int mode) noexcept, (path, mode), note(Kind::asked, path))
WATCH(int, euidaccess, (const char* path, int mode) noexcept, (path, mode), note(Kind::asked, path))
WATCH(int, faccessat, (int directory, const char* path, int mode, int flags) noexcept, (directory, path, mode, flags), note(Kind::asked, path, directory))

WATCH(DIR*, opendir, (const char* path), (path), note(Kind::listed, path))
WATCH(DIR*, fdopendir, (int directory), (directory), note(Kind::listed, ".", directory))

WATCH(int, creat, (const char* path, mode_t mode), (path, mode), note(Kind::written, path))
WATCH(int, creat64, (const char* path, mode_t mode), (path, mode), note(Kind::written, path))
WATCH(int, link, (const char* from, const char* path) noexcept, (from, path), (note(Kind::opened, from), note(Kind::written, path)))
WATCH(int, symlink, (const char* target, const char* path) noexcept, (target, path), note(Kind::written, path))
WATCH(int, rename, (const char* from, const char* path) noexcept, (from, path), (note(Kind::written, from), note(Kind::written, path)))
WATCH(int, renameat, (int old, const char* from, int directory, const char* path) noexcept, (old, from, directory, path), (note(Kind::written, from, old), note(Kind::written, path, directory)))
WATCH(int, renameat2, (int old, const char* from, int directory, const char* path, unsigned flags) noexcept, (old, from, directory, path, flags), (note(Kind::written, from, old), note(Kind::written, path, directory)))
WATCH(int, unlink, (const char* path) noexcept, (path), note(Kind::written, path))
WATCH(int, unlinkat, (int directory, const char* path, int flags) noexcept, (directory, path, flags), note(Kind::written, path, directory))
WATCH_MKSTEMP(mkstemp, (char* path), (path))
WATCH_MKSTEMP(mkstemp64, (char* path), (path))
WATCH_MKSTEMP(mkstemps, (char* path, int suffix), (path, suffix))
WATCH_MKSTEMP(mkstemps64, (char* path, int suffix), (path, suffix))
WATCH_MKSTEMP(mkostemp, (char* path, int flags), (path, flags))
WATCH_MKSTEMP(mkostemp64, (char* path, int flags), (path, flags))

WATCH(int, connect, (int socket, const sockaddr* address, socklen_t size), (socket, address, size), note_text(Kind::connected, state.program))
// libc starts the shell for these by a way of its own.
WATCH(int, system, (const char* command), (command), note_text(Kind::starting, "/bin/sh"))
WATCH(FILE*, popen, (const char* command, const char* mode), (command, mode), note_text(Kind::starting, "/bin/sh"))
WATCH_EXECL(execl, false, execve)
WATCH_EXECL(execle, true, execve)
WATCH_EXECL(execlp, false, execvpe)
// clang-format on

int mkdir(const char* path, mode_t mode) noexcept {
  const int result = NEXT(mkdir)(path, mode);
  if (result == 0) note(Kind::written, path);
  return result;
}

char* mkdtemp(char* path) noexcept {
  char* result = NEXT(mkdtemp)(path);
  note(Kind::written, result);
  return result;
}

// gcc resolves the name of a system header before it opens it. dlsym() may find an old version of
// realpath(), which takes no null buffer.
char* realpath(const char* path, char* buffer) noexcept {
  note(Kind::asked, path);
  return buffer != nullptr ? NEXT(realpath)(path, buffer) : NEXT(canonicalize_file_name)(path);
}
char* __realpath_chk(const char* path, char* buffer, std::size_t) noexcept {
  return realpath(path, buffer);
}
char* canonicalize_file_name(const char* path) noexcept { return realpath(path, nullptr); }

char* getcwd(char* buffer, std::size_t size) noexcept {
  const char* directory = standby_directory();
  if (directory == nullptr) return NEXT(getcwd)(buffer, size);
  if (buffer == nullptr) return ::strdup(directory);
  if (std::strlen(directory) < size) return std::strcpy(buffer, directory);
  errno = ERANGE;
  return nullptr;
}

char* getenv(const char* name) noexcept { return note_variable(name); }
char* secure_getenv(const char* name) noexcept { return note_variable(name); }

int execve(const char* path, char* const arguments[], char* const environment[]) noexcept {
  start_watched(path, environment, [&](char* const* kept) {
    return hidden(state.execve, "execve")(path, arguments, kept) == 0;
  });
  return -1;
}

int execvpe(const char* name, char* const arguments[], char* const environment[]) noexcept {
  char buffer[PATH_MAX];
  const char* path = search_path(name, buffer);
  if (path == nullptr) return hidden(state.execvpe, "execvpe")(name, arguments, environment);
  start_watched(path, environment, [&](char* const* kept) {
    return hidden(state.execvpe, "execvpe")(path, arguments, kept) == 0;
  });
  return -1;
}

int execv(const char* path, char* const arguments[]) noexcept {
  return execve(path, arguments, environ);
}

int execvp(const char* name, char* const arguments[]) noexcept {
  return execvpe(name, arguments, environ);
}

int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, char* const arguments[],
                char* const environment[]) {
  int error = 0;
  start_watched(path, environment, [&](char* const* kept) {
    error =
        hidden(state.posix_spawn, "posix_spawn")(child, path, actions, attributes, arguments, kept);
    return error == 0;
  });
  return error;
}

int posix_spawnp(pid_t* child, const char* name, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, char* const arguments[],
                 char* const environment[]) {
  char buffer[PATH_MAX];
  const char* path = search_path(name, buffer);
  return path != nullptr ? posix_spawn(child, path, actions, attributes, arguments, environment)
                         : ENOENT;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-*)
