#include "runtime/action/trace.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/fork.hpp"

#include "base/text.hpp"

namespace stoker::action {
namespace {

constexpr std::string_view kEnd = "\n]\n";

double microseconds(Trace::Clock::duration time) {
  return std::chrono::duration<double, std::micro>(time).count();
}

// Returns what went wrong, or an empty text.
std::string append_event(const std::string& path, const std::string& event) {
  const ForkGuard guard;  // A forked child would keep the file locked.
  const Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file) return error_text(errno);
  for (int tries = 0; ::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
       ++tries) {
    if (tries == 200) return "another process keeps it locked";
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  off_t offset = ::lseek(file.get(), 0, SEEK_END);
  const std::string text = fmt::format("{}\n{}{}", offset == 0 ? "[" : ",", event, kEnd);
  if (offset != 0) {
    const std::string last_event_end = fmt::format("}}}}{}", kEnd);
    std::string tail(last_event_end.size(), '\0');
    if (::pread(file.get(), tail.data(), tail.size(), offset - std::ssize(tail)) < 0 ||
        tail != last_event_end) {
      return "it holds something other than a trace";
    }
    offset -= std::ssize(kEnd);
  }
  return ::pwrite(file.get(), text.data(), text.size(), offset) == std::ssize(text)
             ? ""
             : "the disk is full";
}

}  // namespace

void Trace::add(std::string_view step, std::string_view subject, Clock::time_point start,
                Clock::time_point end) {
  if (!enabled()) return;
  const std::string path = replace_all(file_.native(), "%p", std::to_string(::getpid()));
  const std::string problem = append_event(
      path,
      fmt::format(
          R"({{"name":"{}","cat":"stoker","ph":"X","ts":{:.3f},"dur":{:.3f},"pid":{},"tid":{},"args":{{"kernel":{}}}}})",
          step, microseconds(start.time_since_epoch()), microseconds(end - start), ::getpid(),
          ::gettid(),
          nlohmann::json(subject).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)));
  if (!problem.empty() && !warned_.exchange(true))
    warn_(fmt::format("cannot write the trace {}: {}", path, problem));
}

Span::~Span() {
  if (seconds_ != nullptr) *seconds_ += seconds();
  trace_.add(step_, subject_, start_, Trace::Clock::now());
}

}  // namespace stoker::action
