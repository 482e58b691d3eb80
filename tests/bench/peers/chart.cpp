#include "tests/bench/peers/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "tests/bench/support/bench.hpp"

namespace stoker::bench {
namespace {

constexpr int kColumns = 2;
constexpr int kPanelWidth = 440;
constexpr int kLabelWidth = 110;
constexpr int kLongestBar = 230;
constexpr int kRowHeight = 20;
constexpr int kMargin = 16;

std::string amount(double value, const std::string& unit) {
  return fmt::format("{:.{}f} {}", value, value < 10 ? 2 : value < 100 ? 1 : 0, unit);
}

std::string label(int x, int y, std::string_view words, std::string_view style = "") {
  return fmt::format("<text x=\"{}\" y=\"{}\"{}>{}</text>\n", x, y, style,
                     replace_all(replace_all(words, "&", "&amp;"), "<", "&lt;"));
}

Panel read_panel(const fs::path& file) {
  const std::string text = read_file(file);
  const auto lines = split(trim(text), '\n');
  Panel panel{std::string(lines.at(0)), std::string(lines.at(1))};
  for (std::size_t i = 2; i + 1 < lines.size(); i += 2) {
    panel.bars.push_back({std::string(lines[i]), std::stod(std::string(lines[i + 1]))});
  }
  return panel;
}

std::string draw_panel(const Panel& panel, int x, int y) {
  const double most = std::ranges::max(panel.bars, {}, &Panel::Bar::value).value;
  std::string svg = label(x, y + 14, panel.title, " font-weight=\"bold\"");
  for (const Panel::Bar& bar : panel.bars) {
    y += kRowHeight;
    const int length = std::max(1, static_cast<int>(kLongestBar * bar.value / most));
    svg += label(x, y + 14, bar.name);
    svg += fmt::format("<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"14\" fill=\"{}\"/>\n",
                       x + kLabelWidth, y + 3, length,
                       &bar == &panel.bars.front() ? "#d9480f" : "#adb5bd");
    svg += label(x + kLabelWidth + length + 6, y + 14, amount(bar.value, panel.unit));
  }
  return svg;
}

}  // namespace

const Panel::Bar& Panel::best_peer() const {
  return *std::ranges::min_element(bars.begin() + 1, bars.end(), {}, &Bar::value);
}

void Chart::add(const std::string& place, const Panel& panel) const {
  fmt::print("{}\n", panel.title);
  std::string text = fmt::format("{}\n{}\n", panel.title, panel.unit);
  for (const auto& [name, value] : panel.bars) {
    print_figure(name, amount(value, panel.unit));
    text += fmt::format("{}\n{}\n", name, value);
  }
  write_file(directory_ / "panels" / place, text);
}

fs::path Chart::draw() const {
  fs::create_directories(directory_ / "panels");
  const std::set<fs::path> files(fs::directory_iterator(directory_ / "panels"), {});
  std::string body;
  int column = 0, top = kMargin + 2 * kRowHeight, bottom = top;
  for (const fs::path& file : files) {
    const Panel panel = read_panel(file);
    body += draw_panel(panel, kMargin + column * kPanelWidth, top);
    bottom = std::max(bottom, top + kRowHeight * static_cast<int>(panel.bars.size() + 2));
    column = (column + 1) % kColumns;
    if (column == 0) top = bottom;
  }
  const fs::path file = directory_ / "peers.svg";
  write_file(file,
             fmt::format("<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" "
                         "font-family=\"sans-serif\" font-size=\"12\" fill=\"#212529\">\n"
                         "<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n{}{}</svg>\n",
                         2 * kMargin + kColumns * kPanelWidth, bottom,
                         label(kMargin, kMargin + 14,
                               "Stoker and its peers. Shorter is better; no GPU is used.",
                               " font-size=\"15\""),
                         body));
  return file;
}

}  // namespace stoker::bench
