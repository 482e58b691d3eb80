#pragma once

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/files.hpp"

namespace stoker::test {

// A real server of the caller's own, on a Unix socket and no port. It ends with this object, or
// with the thread that started it.
class RedisServer {
 public:
  // tests/cache/remote/CMakeLists.txt makes this link.
  static constexpr const char* kProgram = STOKER_BINARY_DIR "/tests/bin/redis-server";

  explicit RedisServer(std::vector<std::string> options = {}) : options_(std::move(options)) {
    start();
  }
  RedisServer(const RedisServer&) = delete;
  RedisServer& operator=(const RedisServer&) = delete;
  ~RedisServer() { kill(); }

  fs::path socket() const { return directory_ / "socket"; }
  std::string url(const std::string& options = "") const {
    return "redis+unix://" + socket().string() + "?" + options;
  }

  void start() {
    if (!fs::exists(kProgram))
      throw std::runtime_error("install Debian's redis-tools, and run CMake again");
    std::vector<std::string> words = {kProgram,          "--port",    "0",  "--unixsocket",
                                      socket(),          "--save",    "",   "--dir",
                                      directory_.path(), "--logfile", "log"};
    words.insert(words.end(), options_.begin(), options_.end());
    std::vector<char*> argv(words.size() + 1);
    for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
    fs::remove(socket());
    id_ = ::fork();
    if (id_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::execv(kProgram, argv.data());
      ::_exit(127);
    }
    while (!fs::exists(socket())) {
      if (id_ < 0 || ::waitpid(id_, nullptr, WNOHANG) != 0) {
        id_ = 0;
        throw std::runtime_error("redis-server did not start: " + read_file(directory_ / "log"));
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    // It listens a moment after it makes the socket, and says so in its log.
    while (read_file(directory_ / "log").find("eady to accept") == std::string::npos) {
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
  }

  void kill() {
    if (id_ <= 0) return;
    ::kill(id_, SIGKILL);
    ::waitpid(std::exchange(id_, 0), nullptr, 0);
    std::error_code ignored;
    fs::remove(directory_ / "log", ignored);
  }

  void freeze() const {
    ::kill(id_, SIGSTOP);
    ::waitpid(id_, nullptr, WUNTRACED);
  }

 private:
  TempDirectory directory_{"/tmp"};  // A socket's path has to be short.
  std::vector<std::string> options_;
  pid_t id_ = 0;
};

}  // namespace stoker::test
