// A standby is an ordinary front end that pauses where its input stops being shared, and forks
// there for each compile.
//
// Its own files are opened with raw system calls, so that they stay out of the observer's log.
// On any trouble it just ends, and the broker lets the real front end run.

#undef _FORTIFY_SOURCE

#include "runtime/action/preload/standby.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdio_ext.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <initializer_list>

#include "runtime/action/preload/protocol.hpp"

namespace stoker::action::preload {
namespace {

constexpr int kMostDescriptors = 1024;
constexpr int kMostSessions = 400;
constexpr std::size_t kMostCopies = 4096;

struct Bytes {
  const char* data;
  std::size_t size;
};

// A copy of a placeholder, and the end of the memory that it is in.
struct Copy {
  char* text;
  const char* end;
};

struct Session {
  int socket;
  pid_t compiler;  // 0 until a request comes.
  int ended;       // A pipe that closes when the compiler ends.
  bool is_killed;
};

enum class Phase { other, parsing, forked };

struct Standby {
  Phase phase;
  Orders orders;
  char input[PATH_MAX];  // Its placeholders are filled in along with the compiler's own.
  Bytes prefix;
  Bytes rest;
  int input_streams;
  Copy copies[kMostCopies];
  std::size_t copy_count;
  bool is_compilers[kMostDescriptors];  // The files that the front end has open at the pause.
  Session sessions[kMostSessions];
  int session_count;
  bool is_leaving;
} standby;

void require(bool condition) {
  if (!condition) ::_exit(EXIT_FAILURE);
}

int open_unseen(const char* path, int flags) {
  return static_cast<int>(::syscall(SYS_openat, AT_FDCWD, path, flags, 0666));
}

bool stat_unseen(int directory, const char* path, struct stat& status) {
  return ::syscall(SYS_newfstatat, directory, path, &status, AT_EMPTY_PATH) == 0;
}

void move_descriptor(int from, int to) {
  require(from >= 0 && ::dup2(from, to) == to);
  if (from != to) ::close(from);
}

Bytes map_file(const char* path) {
  const int file = open_unseen(path, O_RDONLY);
  struct stat status{};
  require(stat_unseen(file, "", status));
  const auto size = static_cast<std::size_t>(status.st_size);
  const void* data = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file, 0);
  require(data != MAP_FAILED);
  ::close(file);
  return {static_cast<const char*>(data), size};
}

// Not from malloc(), which the front end may be in the middle of replacing.
template <typename Item>
Item* allocate(std::size_t count) {
  void* memory = ::mmap(nullptr, count * sizeof(Item), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED);
  return static_cast<Item*>(memory);
}

std::size_t number_in(const char* text) {
  std::size_t number = 0;
  for (; *text >= '0' && *text <= '9'; ++text) number = 10 * number + (*text - '0');
  return number;
}

double seconds_of(const rusage& usage) {
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

double now() {
  timespec time{};
  ::clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

void copy_file(int from, int to) {
  char buffer[1 << 16];
  off_t offset = 0;
  for (ssize_t count = 0; (count = ::pread(from, buffer, sizeof(buffer), offset)) != 0;) {
    require(count > 0 && (count = ::write(to, buffer, count)) > 0);
    offset += count;
  }
}

// Looks through all of this process's writable memory, once, so that a fork need not.
void find_placeholders() {
  constexpr std::size_t kLongestList = 1 << 20;
  char* list = allocate<char>(kLongestList);
  const int file = open_unseen("/proc/self/maps", O_RDONLY);
  std::size_t size = 0;
  for (ssize_t count = 0; (count = ::read(file, list + size, kLongestList - 1 - size)) > 0;)
    size += count;
  require(size > 0 && size < kLongestList - 1);
  ::close(file);
  for (const char* line = list; *line != '\0'; line = std::strchr(line, '\n') + 1) {
    void* range[2];
    char permissions[5];
    require(std::sscanf(line, "%p-%p %4s", &range[0], &range[1], permissions) == 3);
    if (permissions[1] != 'w') continue;
    require(permissions[3] == 'p');  // Forks would share anything else.
    const char* end = static_cast<char*>(range[1]);
    for (auto* at = static_cast<char*>(range[0]);
         (at = static_cast<char*>(::memmem(at, end - at, kMark, kMarkSize))) != nullptr; ++at) {
      require(standby.copy_count < kMostCopies);
      standby.copies[standby.copy_count++] = {at, end};
    }
  }
  ::munmap(list, kLongestList);
}

// gcc keeps a header open once __has_include has found it.
void find_open_files() {
  for (int file = STDERR_FILENO + 1; file < kMostDescriptors; ++file) {
    const int flags = ::fcntl(file, F_GETFL);
    if (flags < 0 || (file >= kLogDescriptor && file <= kListenerDescriptor)) continue;
    require((flags & O_ACCMODE) == O_RDONLY && file != kMostDescriptors - 1);
    standby.is_compilers[file] = true;
  }
}

// Forks share the position in an open file, so each opens it anew.
void reopen(int file) {
  char path[32];
  std::snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
  const off_t position = ::lseek(file, 0, SEEK_CUR);
  move_descriptor(open_unseen(path, O_RDONLY), file);
  require(::lseek(file, position, SEEK_SET) == position);
}

// The new file starts with what the standby wrote before its pause.
void redirect(int stream, const char* path) {
  const int file = open_unseen(path, O_WRONLY | O_CREAT | O_TRUNC);
  copy_file(stream, file);
  move_descriptor(file, stream);
}

// Turns a new fork into the front end of the compile that asked for it.
void take_up(const char* request_file) {
  const Bytes bytes = map_file(request_file);
  Request request{};
  require(request.read({bytes.data, bytes.size}) && ::chdir(request.directory) == 0);
  for (int file = 0; file < kMostDescriptors; ++file) {
    if (standby.is_compilers[file]) reopen(file);
  }
  move_descriptor(open_unseen(request.temporary, O_PATH), kTemporaryDescriptor);
  redirect(STDOUT_FILENO, request.output);
  redirect(STDERR_FILENO, request.errors);
  switch_log(request.log);

  environ = allocate<char*>(bytes.size);
  for (char** entry = environ; (*entry = const_cast<char*>(request.environment.next())) != nullptr;)
    ++entry;
  if (cpu_set_t cores; ::sched_getaffinity(static_cast<pid_t>(number_in(request.client)),
                                           sizeof(cores), &cores) == 0) {
    ::sched_setaffinity(0, sizeof(cores), &cores);
  }
  // From the last, since filling one in moves the rest of its name.
  for (std::size_t i = standby.copy_count; i-- > 0;)
    fill_placeholder(standby.copies[i].text, standby.copies[i].end, request);
  if (standby.prefix.data != nullptr) {
    const Bytes whole = map_file(standby.input);
    const std::size_t offset = number_in(request.offset);
    require(offset <= whole.size);
    standby.rest = {whole.data + offset, whole.size - offset};
  }
  standby.phase = Phase::forked;
}

void answer(const Session& session, int status, const rusage& usage) {
  const Answer message{status, seconds_of(usage)};
  ::send(session.socket, &message, sizeof(message), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void start_compiler(Session& session, const char* request_file) {
  const pid_t parent = ::getpid();
  int ends[2];
  require(::pipe(ends) == 0 && (session.compiler = ::fork()) >= 0);
  session.ended = ends[0];
  if (session.compiler > 0) {
    ::close(ends[1]);
    ::futimens(kLogDescriptor, nullptr);
    return;
  }
  require(::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && ::getppid() == parent);
  if (!standby.is_leaving) ::close(kListenerDescriptor);
  for (int i = 0; i < standby.session_count; ++i) {
    ::close(standby.sessions[i].socket);
    ::close(standby.sessions[i].ended);
  }
  take_up(request_file);
}

// These two return whether the session goes on.
bool hear_broker(Session& session) {
  char message[PATH_MAX + 1] = {};
  const ssize_t size = ::recv(session.socket, message, sizeof(message) - 1, MSG_DONTWAIT);
  if (session.compiler != 0) {  // Nobody waits for it any more.
    ::kill(session.compiler, SIGKILL);
    return session.is_killed = true;
  }
  const auto ask = static_cast<Ask>(message[0]);
  if (rusage usage{}; ask == Ask::ready && ::getrusage(RUSAGE_SELF, &usage) == 0)
    answer(session, 0, usage);
  if (ask == Ask::run) start_compiler(session, message + 1);
  if (ask == Ask::leave && !standby.is_leaving) {
    standby.is_leaving = true;
    ::close(kListenerDescriptor);
  }
  return size > 0 && (ask == Ask::ready || ask == Ask::run);
}

bool reap_compiler(const Session& session) {
  int status = -1;
  rusage usage{};
  ::wait4(session.compiler, &status, 0, &usage);
  answer(session, status, usage);
  return false;
}

void accept_session() {
  const int socket = ::accept(kListenerDescriptor, nullptr, nullptr);
  if (socket >= 0 && trusted_peer(socket) != 0) {
    standby.sessions[standby.session_count++] = {.socket = socket, .ended = -1};
  } else {
    ::close(socket);
  }
}

// Returns only in a forked compiler.
void serve() {
  constexpr int kPauseMilliseconds = 250;
  const auto idle_seconds = static_cast<double>(number_in(standby.orders.idle_seconds));
  for (double last_use = now();;) {
    const int count = standby.session_count;
    pollfd events[1 + 2 * kMostSessions];
    events[0] = {standby.is_leaving || count == kMostSessions ? -1 : kListenerDescriptor, POLLIN};
    bool is_compiling = false;
    for (int i = 0; i < count; ++i) {
      const Session& session = standby.sessions[i];
      events[1 + 2 * i] = {session.is_killed ? -1 : session.socket, POLLIN};
      events[2 + 2 * i] = {session.ended, POLLIN};
      is_compiling = is_compiling || session.compiler != 0;
    }
    if (struct stat status{};
        !is_compiling && (now() - last_use > idle_seconds || (standby.is_leaving && count == 0) ||
                          !stat_unseen(AT_FDCWD, standby.orders.store, status))) {
      ::_exit(EXIT_SUCCESS);
    }
    ::poll(events, 1 + 2 * count, kPauseMilliseconds);
    if (is_compiling) last_use = now();
    for (int i = count; i-- > 0;) {
      Session& session = standby.sessions[i];
      const bool goes_on = events[2 + 2 * i].revents != 0
                               ? reap_compiler(session)
                               : events[1 + 2 * i].revents == 0 || hear_broker(session);
      if (standby.phase == Phase::forked) return;
      if (goes_on) continue;
      ::close(session.socket);
      ::close(session.ended);
      session = standby.sessions[--standby.session_count];
    }
    if (events[0].revents != 0 && !standby.is_leaving) accept_session();
  }
}

void pause_and_fork() {
  const int error = errno;
  ::alarm(0);
  constexpr nlink_t kLinksWithOneThread = 3;
  struct stat threads{};
  require(stat_unseen(AT_FDCWD, "/proc/self/task", threads) &&
          threads.st_nlink == kLinksWithOneThread);
  find_open_files();
  if (standby.prefix.data != nullptr) find_placeholders();
  // It keeps no directory busy.
  require(::chdir("/") == 0);
  move_descriptor(open_unseen("/", O_PATH), kTemporaryDescriptor);
  serve();
  errno = error;
}

bool is_input(const char* path) {
  return standby.phase != Phase::other && path != nullptr && std::strcmp(path, standby.input) == 0;
}

// The front end opens its input again to quote a line in a message, by an offset that it has noted.
// So every stream of it reads the prefix and then the rest, and only the first one pauses.
struct Stream {
  std::size_t position;
  bool pauses;
};

ssize_t read_input(void* cookie, char* buffer, std::size_t size) {
  Stream& stream = *static_cast<Stream*>(cookie);
  const bool is_in_prefix = stream.position < standby.prefix.size;
  if (!is_in_prefix && standby.phase == Phase::parsing && stream.pauses) pause_and_fork();
  const Bytes& part = is_in_prefix ? standby.prefix : standby.rest;
  const std::size_t offset = stream.position - (is_in_prefix ? 0 : standby.prefix.size);
  if (offset >= part.size) return 0;
  size = std::min(size, part.size - offset);
  std::memcpy(buffer, part.data + offset, size);
  stream.position += size;
  return static_cast<ssize_t>(size);
}

int seek_input(void* cookie, off64_t* offset, int whence) {
  Stream& stream = *static_cast<Stream*>(cookie);
  require(whence != SEEK_END);
  stream.position = *offset + (whence == SEEK_CUR ? stream.position : 0);
  *offset = static_cast<off64_t>(stream.position);
  return 0;
}

int close_input(void* cookie) { return ::munmap(cookie, sizeof(Stream)); }

}  // namespace

void become_standby(const char* orders_file) {
  const Bytes bytes = map_file(orders_file);
  Orders& orders = standby.orders;
  int started[2];
  require(orders.read({bytes.data, bytes.size}) && ::pipe(started) == 0);
  if (::fork() != 0) {
    // The broker kills this process group next, so the standby must have left it.
    ::close(started[1]);
    char listens = 0;
    ::_exit(::read(started[0], &listens, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  require(::setsid() >= 0);
  for (int file = STDERR_FILENO + 1; file < kMostDescriptors; ++file) {
    if (file != started[1]) ::close(file);
  }
  for (const int file : {STDOUT_FILENO, STDERR_FILENO, kLogDescriptor})
    move_descriptor(::memfd_create("stoker-standby", 0), file);
  move_descriptor(open_unseen(orders.temporary, O_PATH), kTemporaryDescriptor);
  if (orders.prefix[0] != '\0') standby.prefix = map_file(orders.prefix);
  require(std::snprintf(standby.input, PATH_MAX, "%s", orders.input) < PATH_MAX);
  // Short of memory, the kernel takes a standby first.
  const int score = open_unseen("/proc/self/oom_score_adj", O_WRONLY);
  [[maybe_unused]] const ssize_t written = ::write(score, "1000", 4);
  ::close(score);

  // Only one process can have the address. Others wait in its queue until it has paused.
  const Address address(orders.address);
  move_descriptor(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0), kListenerDescriptor);
  require(::bind(kListenerDescriptor, address.get(), address.size) == 0 &&
          ::listen(kListenerDescriptor, SOMAXCONN) == 0 && ::write(started[1], "y", 1) == 1);
  ::close(started[1]);
  ::alarm(static_cast<unsigned>(number_in(orders.busy_seconds)));
  standby.phase = Phase::parsing;
}

void ask_broker(const char* name) {
  const Address address(name);
  const int socket = ::socket(AF_UNIX, SOCK_SEQPACKET, 0);
  char messages[PATH_MAX + 1] = {};
  if (::syscall(SYS_connect, socket, address.get(), address.size) == 0 &&
      trusted_peer(socket) != 0 && ::recv(socket, messages, PATH_MAX, 0) > 0) {
    copy_file(open_unseen(messages, O_RDONLY), STDERR_FILENO);
    ::_exit(EXIT_SUCCESS);
  }
  ::close(socket);
}

FILE* open_standby_input(const char* path) {
  if (standby.prefix.data == nullptr || !is_input(path)) return nullptr;
  auto* stream = allocate<Stream>(1);
  stream->pauses = standby.input_streams++ == 0;
  FILE* file = ::fopencookie(stream, "r", {read_input, nullptr, seek_input, close_input});
  require(file != nullptr);
  ::__fsetlocking(file, FSETLOCKING_BYCALLER);
  return file;
}

void pause_before_opening(const char* path) {
  if (standby.phase == Phase::parsing && standby.prefix.data == nullptr && is_input(path))
    pause_and_fork();
}

const char* file_behind(const char* path) {
  const bool is_masked = standby.phase == Phase::parsing && standby.prefix.data != nullptr;
  return is_masked && is_input(path) ? standby.orders.prefix : path;
}

const char* standby_directory() {
  return standby.phase == Phase::parsing ? standby.orders.directory : nullptr;
}

void end_if_standby() { require(standby.phase != Phase::parsing); }

}  // namespace stoker::action::preload
