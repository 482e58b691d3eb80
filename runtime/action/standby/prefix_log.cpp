#include "runtime/action/standby/prefix_log.hpp"

#include <fmt/core.h>

#include "runtime/action/file_view.hpp"
#include "runtime/action/preload/event.hpp"
#include "runtime/action/standby/connection.hpp"

namespace stoker::action::standby {
namespace {

using preload::Event;
using preload::Kind;

bool has_same_value(const TextMap& first, const TextMap& second, std::string_view name) {
  const auto one = first.find(name);
  const auto other = second.find(name);
  return one == first.end() ? other == second.end() : other != second.end() && *one == *other;
}

bool is_as_it_was(const Event& event, const std::string& path, bool is_covered) {
  const std::optional<Stamp> now = stamp_of(path);
  if (now.has_value() != event.exists) return false;
  if (!now || is_covered) return true;
  // gcc drops an include directory that is the same as an earlier one.
  if (!event.is_regular && event.kind != Kind::listed)
    return now->identity() == Stamp::Identity(event.device, event.inode);
  // A file with a sample could have been edited again within the second that its stamp names.
  return event.sample == 0 && *now == Stamp{event.device,   event.inode,   event.size,
                                            event.modified, event.changed, !event.is_regular};
}

}  // namespace

std::optional<std::string> inherited_events(pid_t standby, const Work& work) {
  const Call& call = work.call;
  const TextMap environment = environment_of_process(standby);
  const std::string whole =
      read_file(fmt::format("/proc/{}/fd/{}", standby, preload::kLogDescriptor));
  std::string events;
  std::string_view log = whole;
  while (auto logged = preload::take_event(log)) {
    auto [event, directory, text] = *logged;
    // The call's own process has logged its start, its program and its libraries.
    if (event.kind == Kind::started || event.kind == Kind::arguments ||
        text.starts_with("/proc/") || text.starts_with("/dev/u") ||
        (event.kind == Kind::ran && text.ends_with("/observer.so")))
      continue;
    if (event.kind == Kind::variable) {
      if (text != "TMPDIR" && !has_same_value(environment, call.environment, text))
        throw LastingDoubt(fmt::format("it reads {}, which differs between compiles", text));
    } else if (shows_placeholder(text) ||
               (event.kind != Kind::opened && event.kind != Kind::asked &&
                event.kind != Kind::listed && event.kind != Kind::ran)) {
      throw LastingDoubt("it needs the compile's own files before it has read the headers");
    } else {
      const bool is_relative = !text.starts_with('/');
      directory = is_relative ? std::string_view(call.directory) : "";
      if (!is_as_it_was(event, fmt::format("{}/{}", directory, text),
                        is_relative && work.covers(text)))
        return std::nullopt;
    }
    if (event.kind == Kind::ran) continue;
    event.directory_size = static_cast<std::uint32_t>(directory.size());
    events.append(reinterpret_cast<const char*>(&event), sizeof(event));
    events.append(directory).append(text);
  }
  return events;
}

}  // namespace stoker::action::standby
