#include "runtime/action/standby/call.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/text.hpp"
#include "runtime/action/preload/event.hpp"
#include "runtime/action/preload/protocol.hpp"

namespace stoker::action::standby {
namespace {

fs::path about(pid_t process, std::string_view file) {
  return fmt::format("/proc/{}/{}", process, file);
}

std::vector<std::string> zero_ended_words(const fs::path& file) {
  const std::string text = read_file(file);
  const auto words = split(text, '\0');
  return {words.begin(), words.end() - 1};
}

}  // namespace

Call Call::of_process(pid_t process) {
  Call call{process, zero_ended_words(about(process, "cmdline")),
            fs::read_symlink(about(process, "cwd")), environment_of_process(process)};
  if (call.command.empty()) throw InputError("the front end has ended");
  call.command[0] = fs::read_symlink(about(process, "exe"));
  call.environment.erase(preload::kBrokerVariable);
  call.environment.erase(preload::kLogVariable);
  return call;
}

std::string Call::name() const { return fs::path(command[0]).filename(); }

std::string Call::value_of(std::string_view option) const {
  const auto found = std::ranges::find(command, option);
  return command.end() - found >= 2 ? found[1] : "";
}

Process Call::as_process(std::chrono::seconds time_limit) const {
  Process result{.command = command,
                 .directory = directory,
                 .time_limit = time_limit,
                 .separate_errors = true};
  for (const auto& [name, value] : environment)
    result.environment.push_back(fmt::format("{}={}", name, value));
  return result;
}

TextMap environment_of_process(pid_t process) {
  TextMap environment;
  for (const std::string& entry : zero_ended_words(about(process, "environ"))) {
    if (const std::size_t equals = entry.find('='); equals != std::string::npos)
      environment.emplace(entry.substr(0, equals), entry.substr(equals + 1));
  }
  return environment;
}

Digest surroundings_of(pid_t process) {
  KeyBuilder key("surroundings/1");
  for (const char* file : {"cgroup", "limits"}) key.add(file, read_file(about(process, file)));
  for (const char* link : {"root", "ns/mnt", "ns/pid", "ns/user"})
    key.add(link, fs::read_symlink(about(process, link)).native());
  const std::string status = read_file(about(process, "status"));
  for (const std::string_view line : split(status, '\n')) {
    for (const char* label : {"Umask", "Uid", "Gid", "Groups", "CapEff", "NoNewPrivs", "Seccomp"}) {
      if (line.starts_with(label)) key.add(label, line);
    }
  }
  return key.add("priority", std::to_string(::getpriority(PRIO_PROCESS, process))).finish();
}

}  // namespace stoker::action::standby
