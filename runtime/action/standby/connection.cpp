#include "runtime/action/standby/connection.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <set>

#include "base/text.hpp"
#include "runtime/action/file_view.hpp"
#include "runtime/action/preload/event.hpp"

namespace stoker::action::standby {
namespace {

using preload::Ask;

std::string as_fields(const std::vector<std::string>& fields) {
  return join(fields, std::string_view("\0", 1)) + '\0';
}

std::string own_descriptor(int number) { return fmt::format("/proc/self/fd/{}", number); }

// The third field of the file, which follows the program's name in parentheses.
bool is_stopped(pid_t process) {
  try {
    const std::string status = read_file(fmt::format("/proc/{}/stat", process));
    return status.substr(status.rfind(')') + 1).starts_with(" T");
  } catch (const InputError&) {
    return false;
  }
}

// Without the program's own file, whose pages all its processes share.
std::uint64_t private_bytes_of(pid_t process) {
  const std::string text = read_file(fmt::format("/proc/{}/statm", process));
  const auto pages = split(text, ' ');
  const std::int64_t count =
      parse_integer(pages.at(1)).value_or(0) - parse_integer(pages.at(2)).value_or(0);
  return static_cast<std::uint64_t>(count * ::sysconf(_SC_PAGESIZE));
}

}  // namespace

std::optional<Connection> Connection::to(const std::string& address) {
  const preload::Address name(address.c_str());
  Descriptor socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (::connect(socket.get(), name.get(), name.size) != 0) return std::nullopt;
  const pid_t process = preload::trusted_peer(socket.get());
  if (process == 0) return std::nullopt;
  return Connection(std::move(socket), process);
}

Connection Connection::to_new(const std::string& address, const Work& work, const Prefix& prefix,
                              const Site& site) {
  const std::string text = work.shared_text(prefix);
  const std::string prefix_file = text.empty() ? "" : site.scratch / "prefix";
  if (!text.empty()) write_file(prefix_file, text);
  write_file(site.scratch / "orders",
             as_fields({address, std::to_string(site.idle_time.count()),
                        std::to_string(site.time_limit.count()), site.store, site.scratch,
                        work.shared_input, prefix_file, work.shared_directory}));
  Call call = work.call;
  call.command = work.shared_command;
  call.environment[preload::kOrdersVariable] = site.scratch / "orders";
  call.environment[preload::kLogVariable] = own_descriptor(preload::kLogDescriptor);
  call.environment["TMPDIR"] = own_descriptor(preload::kTemporaryDescriptor);
  // Not cancelled, since a standby that had just started would then go unnoticed.
  const bool started =
      run_process(call.as_process(site.time_limit), [] { return false; }).succeeded;
  std::optional<Connection> connection = to(address);
  if (!connection) throw Doubt("a standby did not start");
  connection->started_it_ = started;
  return std::move(*connection);
}

Connection::~Connection() {
  if (!socket_) return;
  // While the connection is open, the number is still the standby's.
  pollfd event{.fd = socket_.get(), .events = POLLRDHUP};
  if (started_it_ && !is_ready_ && ::poll(&event, 1, 0) == 0) ::kill(process_, SIGKILL);
  ::shutdown(socket_.get(), SHUT_RDWR);  // A child that the host has forked may hold a copy.
}

void Connection::send(Ask ask, const std::string& text) {
  const std::string message = static_cast<char>(ask) + text;
  ::send(socket_.get(), message.data(), message.size(), MSG_NOSIGNAL);
}

preload::Answer Connection::receive(const Site& site) {
  constexpr int kPauseMilliseconds = 20;
  constexpr int kPausesPerSecond = 1000 / kPauseMilliseconds;
  pollfd event{.fd = socket_.get(), .events = POLLIN};
  for (int pauses = 1; ::poll(&event, 1, kPauseMilliseconds) <= 0; ++pauses) {
    if (site.cancelled()) {
      // The standby kills the fork and then answers, so that nothing writes to the compile's files.
      ::shutdown(socket_.get(), SHUT_WR);
      if (is_ready_) ::poll(&event, 1, 1000);
      throw Cancelled();
    }
    if (pauses % kPausesPerSecond == 0 && is_stopped(process_)) {
      ::kill(process_, SIGKILL);
      throw Doubt("its standby was stopped");
    }
  }
  preload::Answer answer{};
  if (::recv(socket_.get(), &answer, sizeof(answer), 0) != sizeof(answer)) {
    if (started_it_ && !is_ready_)
      throw LastingDoubt("its standby ended while reading the headers");
    throw Doubt("its standby has ended");
  }
  return answer;
}

double Connection::wait_until_ready(const Site& site) {
  send(Ask::ready);
  const double seconds = receive(site).seconds;
  is_ready_ = true;
  return seconds;
}

double Connection::run(const Work& work, const Prefix& prefix, const fs::path& errors,
                       const std::string& log, const Site& site) {
  const Call& call = work.call;
  const fs::path unexpected = site.scratch / "output";
  std::vector<std::string> fields = {
      std::to_string(call.process),
      call.directory,
      site.scratch,
      log,
      work.standard_output.empty() ? unexpected.string() : work.standard_output,
      errors,
      std::to_string(prefix.size)};
  fields.insert(fields.end(), work.values.begin(), work.values.end());
  fields.emplace_back();
  for (std::string& entry : call.as_process({}).environment) fields.push_back(std::move(entry));
  write_file(site.scratch / "request", as_fields(fields));
  send(Ask::run, site.scratch / "request");
  const preload::Answer answer = receive(site);
  // The real front end then reports the error, so that no failure can be a standby's fault.
  if (answer.status != 0) throw Doubt("it failed in a standby");

  std::vector<std::string> written = work.outputs;
  written.push_back(errors);
  for (const std::string& name : written) {
    const fs::path file = fs::path(call.directory) / name;
    if (stamp_of(file) && shows_placeholder(read_file(file)))
      throw LastingDoubt(
          fmt::format("a standby's placeholder shows in {}", file.filename().string()));
  }
  if (work.standard_output.empty() && !read_file(unexpected).empty())
    throw LastingDoubt("it prints to its standard output");
  return answer.seconds;
}

void Connection::dismiss() { send(Ask::leave); }

bool keep_within(std::uint64_t budget, const std::string& family, pid_t newest) {
  std::set<std::string> addresses;
  const std::string sockets = read_file("/proc/self/net/unix");
  for (const std::string_view line : split(sockets, '\n')) {
    if (const std::size_t at = line.find(" @" + family); at != std::string_view::npos)
      addresses.emplace(line.substr(at + 2));
  }
  std::multimap<std::int64_t, Connection, std::greater<>> by_last_use;
  for (const std::string& address : addresses) {
    std::optional<Connection> standby = Connection::to(address);
    if (!standby) continue;
    const pid_t process = standby->process();
    if (const auto log = stamp_of(fmt::format("/proc/{}/fd/{}", process, preload::kLogDescriptor)))
      by_last_use.emplace(process == newest ? INT64_MAX : log->modified, std::move(*standby));
  }
  bool keeps_newest = false;
  for (auto& [time, standby] : by_last_use) {
    try {
      if (const std::uint64_t bytes = private_bytes_of(standby.process()); bytes <= budget) {
        budget -= bytes;
        keeps_newest = keeps_newest || standby.process() == newest;
      } else {
        standby.dismiss();
      }
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it has just left.
    }
  }
  return keeps_newest;
}

}  // namespace stoker::action::standby
