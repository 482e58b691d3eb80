#include "tools/cli/console.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "tools/cli/format.hpp"

namespace stoker::cli {
namespace {

constexpr int kBarWidth = 20;

bool stderr_is_terminal() {
  const char* kind = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) && (kind == nullptr || std::string_view(kind) != "dumb");
}

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

// A message that cannot be shown is no reason to stop the work.
void write_message(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

Console::Console() : is_terminal_(stderr_is_terminal()) {}

void Console::say(std::string_view message) {
  const std::string line = without_controls(fmt::format("stoker: {}\n", message));
  const std::lock_guard lock(mutex_);
  bar_.empty() ? write_message(line) : redraw(line);
}

void Console::show(const PrewarmProgress& progress) {
  if (progress.cached == progress.distinct) return;
  show(progress.fraction,
       fmt::format("{}/{} kernels{}", progress.cached + progress.compiled + progress.failed,
                   progress.distinct,
                   progress.failed > 0 ? fmt::format(", {} failed", progress.failed) : ""));
}

void Console::show(double fraction, std::string_view counts) {
  const std::lock_guard lock(mutex_);
  if (!start_) start_ = Clock::now();

  fraction = std::clamp(fraction, 0.0, 1.0);
  const std::string line =
      fmt::format("{:3}% {}{}", static_cast<int>(100 * fraction), counts, time_left(fraction));
  if (is_terminal_) {
    const std::string filled(static_cast<int>(kBarWidth * fraction), '#');
    bar_ = fmt::format("[{:-<{}}] {}", filled, kBarWidth, line);
    redraw();
  } else if (const int tenths = static_cast<int>(10 * fraction); tenths > tenths_shown_) {
    tenths_shown_ = tenths;
    write_message(fmt::format("stoker: {}\n", line));
  }
}

void Console::erase_bar() {
  const std::lock_guard lock(mutex_);
  if (bar_.empty()) return;
  bar_.clear();
  redraw();
}

std::string Console::time_left(double fraction) const {
  if (fraction <= 0 || fraction >= 1) return {};
  const double spent = std::chrono::duration<double>(Clock::now() - *start_).count();
  return fmt::format(", {} left", duration_text(spent * (1 - fraction) / fraction));
}

void Console::redraw(std::string_view above) const {
  // A bar that wrapped could not be erased.
  write_message(fmt::format("\r\033[K{}{}", above, bar_.substr(0, terminal_width() - 1)));
}

}  // namespace stoker::cli
