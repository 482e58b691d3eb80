#include "tests/support/sandbox.hpp"

#include <cstdlib>

#include "base/fork.hpp"
#include "tests/support/wait.hpp"

namespace stoker::test {

Sandbox::Sandbox() {
  settings["CACHE_DIR"] = directory_ / "cache";
  // With standbys, the sizes of batches depend on measured times. Their own tests turn them on.
  settings["STANDBY_TIME"] = "0";
  fs::create_directory(directory_ / "tmp");
  environment["TMPDIR"] = directory_ / "tmp";
  for (const char* name : {"PATH", "CUDA_HOME"}) {
    if (const char* value = std::getenv(name)) environment[name] = value;
  }
}

std::string Sandbox::write(const fs::path& name, std::string_view text) const {
  write_file(directory_ / name, text);
  return directory_ / name;
}

std::string Sandbox::script(const fs::path& name, std::string_view body) const {
  std::string path = write(name, "#!/bin/sh\n" + std::string(body) + "\n");
  fs::permissions(path, fs::perms::owner_exec, fs::perm_options::add);
  return path;
}

RuntimeOptions Sandbox::options(const TextMap& more) const {
  RuntimeOptions result{.settings = more, .environment = environment};
  result.settings.insert(settings.begin(), settings.end());
  result.log = [this](LogLevel level, std::string_view message) {
    if (message.starts_with("still ")) return;  // Whether it comes depends on the machine's speed.
    const Lock lock(mutex_);
    log_.append(level == LogLevel::warning ? "warning: " : "").append(message).append("\n");
  };
  return result;
}

std::string Sandbox::log() const {
  const Lock lock(mutex_);
  return log_;
}

std::size_t count_of(std::string_view text, std::string_view part) {
  std::size_t count = 0;
  for (std::size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; at += part.size())
    ++count;
  return count;
}

void await_file(const fs::path& file) {
  wait_until(file.string(), [&] { return fs::exists(file); });
}

}  // namespace stoker::test
