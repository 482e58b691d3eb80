#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "base/text.hpp"
#include "tools/cli/check/json.hpp"
#include "tools/cli/check/output.hpp"
#include "tools/cli/format.hpp"

namespace stoker::cli {
namespace {

using ascend::Memory;
using check::KernelReport;
using enum ascend::Memory;

constexpr int kWidth = 1000;
constexpr int kHeight = 650;
constexpr const char* kInk = "#1f2933";
constexpr const char* kFaint = "#c5ccd3";
constexpr const char* kMuted = "#66737f";
constexpr const char* kWrong = "#d11a2a";

struct Point {
  int x, y;
};

struct Box {
  int x, y, width, height;
};

// By Memory.
constexpr Box kBoxes[ascend::kMemories] = {
    {20, 70, 80, 540},   {210, 490, 420, 92},  {210, 165, 170, 204}, {480, 165, 150, 60},
    {480, 237, 150, 60}, {800, 165, 140, 110}, {480, 309, 150, 60},  {800, 309, 140, 60}};
constexpr Box kCubeCore = {180, 70, 785, 352};
constexpr Box kVectorCore = {180, 455, 785, 155};
constexpr Box kCubeUnit = {675, 165, 80, 204};
constexpr Box kVectorUnit = {700, 490, 240, 92};

struct Wire {
  Memory from;
  Memory to;
  Point label;
  std::vector<Point> points;
};

// clang-format off
const Wire kWires[] = {
    {gm,  ub,  {140, 518}, {{100, 518}, {210, 518}}},
    {ub,  gm,  {140, 556}, {{210, 556}, {100, 556}}},
    {ub,  ub,  {420, 598}, {{385, 582}, {385, 598}, {455, 598}, {455, 582}}},
    {ub,  l1,  {235, 438}, {{235, 490}, {235, 369}}},
    {gm,  l1,  {140, 245}, {{100, 245}, {210, 245}}},
    {gm,  l0a, {140, 126}, {{100, 126}, {555, 126}, {555, 165}}},
    {gm,  l0b, {140, 148}, {{100, 148}, {462, 148}, {462, 250}, {480, 250}}},
    {l1,  gm,  {140, 290}, {{210, 290}, {100, 290}}},
    {l1,  ub,  {290, 438}, {{290, 369}, {290, 490}}},
    {l1,  l0a, {422, 195}, {{380, 195}, {480, 195}}},
    {l1,  l0b, {422, 274}, {{380, 274}, {480, 274}}},
    {l1,  bt,  {422, 339}, {{380, 339}, {480, 339}}},
    {l1,  fb,  {620, 387}, {{360, 369}, {360, 387}, {870, 387}, {870, 369}}},
    {l0c, gm,  {715, 104}, {{870, 165}, {870, 104}, {100, 104}}},
    {l0c, l1,  {715, 407}, {{940, 245}, {953, 245}, {953, 407}, {335, 407}, {335, 369}}},
    {l0c, ub,  {780, 438}, {{940, 205}, {982, 205}, {982, 438}, {560, 438}, {560, 490}}},
};
// clang-format on

const char* color_of(std::string_view pipe) {
  static const std::map<std::string_view, const char*> colors = {
      {"MTE2", "#1f6fd0"}, {"MTE3", "#0b8a6a"}, {"MTE1", "#8146c8"},
      {"FIX", "#c25e00"},  {"V", "#3d4c5a"},    {"M", "#3d4c5a"}};
  const auto found = colors.find(pipe);
  return found == colors.end() ? kWrong : found->second;
}

// At most `most` characters, as XML. Those that XML cannot hold become '?'.
std::string escaped(std::string_view text, std::size_t most) {
  auto plain = JsonValue::parse(json_text(text)).get<std::string>();  // Now it is UTF-8.
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < plain.size(); ++i) {
    if ((plain[i] & 0xc0) != 0x80) starts.push_back(i);
  }
  if (starts.size() > most) plain = plain.substr(0, starts[most - 2]) + "..";
  std::ranges::replace_if(plain, [](unsigned char c) { return c < ' '; }, '?');
  plain = replace_all(replace_all(plain, "\uFFFE", "?"), "\uFFFF", "?");
  return replace_all(replace_all(replace_all(plain, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
}

std::string size_text(std::uint64_t bytes) { return replace_all(bytes_text(bytes), ".0 ", " "); }

class Chip {
 public:
  explicit Chip(const KernelReport& kernel)
      : flow_(kernel.flow), chip_(*ascend::find_chip(flow_.arch)) {
    text({20, 30}, kernel.name, 17, kInk, "start", true, 95);
    text({20, 52}, fmt::format("{} ({})", chip_.product, chip_.target), 13, kMuted);
    core(kCubeCore, "cube core", flow_.cube_cores);
    core(kVectorCore, "vector core", flow_.vector_cores);
    for (const bool in_use : {false, true}) wires(in_use);
    global_memory();
    for (const check::Fill& fill : flow_.fills) memory(fill);
    unit(kCubeUnit, "Cube", flow_.cube_work);
    unit(kVectorUnit, "Vector", flow_.vector_work);
    text({20, 634},
         "Colored: in use, with its pipe.   Gray: the chip has it, unused.   Red: the chip lacks "
         "it.",
         12, kMuted, "start", false, 120);
  }

  std::string svg;

 private:
  void text(Point at, std::string_view words, int size, const char* color,
            const char* anchor = "start", bool is_bold = false, std::size_t most = 60) {
    svg += fmt::format(
        "<text x='{}' y='{}' font-size='{}' fill='{}' text-anchor='{}'{}>{}</text>\n", at.x, at.y,
        size, color, anchor, is_bold ? " font-weight='bold'" : "", escaped(words, most));
  }

  void box(const Box& box, const char* fill, const char* stroke, int radius = 6) {
    svg +=
        fmt::format("<rect x='{}' y='{}' width='{}' height='{}' rx='{}' fill='{}' stroke='{}'/>\n",
                    box.x, box.y, box.width, box.height, radius, fill, stroke);
  }

  // The head is a polygon, since not every viewer colors a marker by its line.
  void arrow(std::vector<Point> points, const char* color, bool in_use, bool is_dashed = false) {
    const Point tip = points.back();
    const Point before = points[points.size() - 2];
    const double length = std::hypot(tip.x - before.x, tip.y - before.y);
    const double scale = in_use ? 10 : 7;
    const double dx = (tip.x - before.x) / length * scale;
    const double dy = (tip.y - before.y) / length * scale;
    points.back() = {static_cast<int>(tip.x - dx), static_cast<int>(tip.y - dy)};
    std::string line;
    for (const Point& point : points) line += fmt::format("{},{} ", point.x, point.y);
    svg += fmt::format("<polyline points='{}' fill='none' stroke='{}' stroke-width='{}'{}/>\n",
                       line, color, in_use ? 2.5 : 1.2, is_dashed ? " stroke-dasharray='7 4'" : "");
    svg += fmt::format("<polygon points='{},{} {:.1f},{:.1f} {:.1f},{:.1f}' fill='{}'/>\n", tip.x,
                       tip.y, tip.x - dx - dy / 2, tip.y - dy + dx / 2, tip.x - dx + dy / 2,
                       tip.y - dy - dx / 2, color);
  }

  void path(const std::vector<Point>& points, Point label, const std::string& pipe) {
    const std::string words = pipe.empty() ? "no path" : pipe;
    const int width = 8 * static_cast<int>(words.size()) + 12;
    arrow(points, color_of(pipe), true, pipe.empty());
    box({label.x - width / 2, label.y - 9, width, 18}, color_of(pipe), "none", 9);
    text({label.x, label.y + 4}, words, 11, "white", "middle", true);
  }

  void wires(bool in_use) {
    std::map<std::pair<Memory, Memory>, std::string> used;
    for (const check::Move& move : flow_.moves) used.try_emplace({move.from, move.to}, move.pipe);
    for (const Wire& wire : kWires) {
      const auto taken = used.extract({wire.from, wire.to});
      if (taken && in_use) path(wire.points, wire.label, taken.mapped());
      if (!taken && !in_use && !find_path(wire.from, wire.to)->movers[chip_.column].empty())
        arrow(wire.points, kFaint, false);
    }
    for (const auto& [ends, pipe] : used) {
      if (!in_use) break;
      const Box& from = kBoxes[static_cast<int>(ends.first)];
      const Box& to = kBoxes[static_cast<int>(ends.second)];
      const Point start{from.x + from.width, from.y + 12};
      const Point middle{std::max(start.x, to.x + to.width) + 32, (from.y + to.y) / 2 + 26};
      path({start, middle, {to.x + to.width, to.y + 40}}, middle, pipe);
    }

    const auto inner = [&](const std::vector<Point>& points, bool is_used) {
      if (is_used == in_use) arrow(points, is_used ? color_of("M") : kFaint, is_used);
    };
    const bool multiplies = !flow_.cube_work.empty();
    inner({{630, 195}, {675, 195}}, multiplies);
    inner({{630, 267}, {675, 267}}, multiplies);
    inner({{630, 339}, {675, 339}},
          multiplies && std::ranges::count(flow_.moves, bt, &check::Move::to) > 0);
    inner({{755, 220}, {800, 220}}, multiplies);
    inner({{630, 522}, {700, 522}}, !flow_.vector_work.empty());
    inner({{700, 552}, {630, 552}}, !flow_.vector_work.empty());
  }

  void core(const Box& frame, const char* noun, std::uint32_t count) {
    box(frame, count > 0 ? "#f3f6f9" : "white", kFaint, 10);
    text({frame.x + frame.width - 14, frame.y + 21},
         count > 0 ? count_text(count, noun) : fmt::format("no {}", noun), 13,
         count > 0 ? kInk : kMuted, "end", count > 0);
  }

  void unit(const Box& frame, const char* name, const std::vector<std::string>& work) {
    const bool is_cube = frame.width < frame.height;
    box(frame, work.empty() ? "white" : "#3d4c5a", work.empty() ? kFaint : "none");
    const int middle = frame.x + frame.width / 2;
    int y = frame.y + (is_cube ? 92 : 22);
    text({middle, y}, name, 14, work.empty() ? kMuted : "white", "middle", true);
    if (work.empty()) return;
    text({middle, y += 16}, is_cube ? "pipe M" : "pipe V", 11, "#d9e0e7", "middle");
    std::vector<std::string> lines(1);
    for (const std::string& call : work) {
      if (lines.size() < 3 && !lines.back().empty() && lines.back().size() + call.size() > 33)
        lines.emplace_back();
      lines.back() += (lines.back().empty() ? "" : ", ") + call;
    }
    for (const std::string& line : lines)
      text({middle, y += 15}, line, 11, "white", "middle", false, is_cube ? 12 : 36);
  }

  void global_memory() {
    const Box& frame = kBoxes[static_cast<int>(gm)];
    box(frame, "white", kInk);
    text({frame.x + frame.width / 2, frame.y + 24}, "GM", 14, kInk, "middle", true);
    std::vector<std::string> names;
    for (const check::Move& move : flow_.moves) {
      const std::string& name = move.from == gm ? move.source : move.destination;
      if ((move.from == gm || move.to == gm) && !name.empty() &&
          std::ranges::count(names, name) == 0)
        names.push_back(name);
    }
    int y = frame.y + 30;
    for (const std::string& name : names) {
      if (y < frame.y + frame.height - 24)
        text({frame.x + frame.width / 2, y += 17}, name, 11, kMuted, "middle", false, 12);
    }
  }

  void memory(const check::Fill& fill) {
    const Box& frame = kBoxes[static_cast<int>(fill.memory)];
    const bool is_used = !fill.buffers.empty();
    const bool overflows = fill.used > fill.capacity;
    const char* ink = overflows ? kWrong : is_used ? kInk : kMuted;
    box(frame, "white", is_used ? ink : kFaint);
    text({frame.x + 10, frame.y + 19}, name_of(fill.memory), 14, ink, "start", true);
    if (is_used) {
      text({frame.x + frame.width - 10, frame.y + 19},
           fmt::format("{}{}%", fill.is_exact ? "" : ">= ", fill.used * 100 / fill.capacity), 12,
           ink, "end");
    }
    const Box bar = {frame.x + 10, frame.y + 26, frame.width - 20, 11};
    box(bar, "#e8ecf0", "none", 0);
    const auto position = [&](std::uint64_t bytes) {
      return static_cast<int>(std::min(bytes, fill.capacity) * bar.width / fill.capacity);
    };
    for (std::size_t i = 0; i < fill.buffers.size(); ++i) {
      const check::Buffer& buffer = fill.buffers[i];
      const int left = position(buffer.address);
      const int width = std::max(1, position(buffer.address + buffer.count * buffer.bytes) - left);
      box({bar.x + left, bar.y, width, bar.height},
          overflows    ? kWrong
          : i % 2 == 0 ? "#4c8fdb"
                       : "#92bbea",
          "none", 0);
    }
    const std::string capacity = size_text(fill.capacity);
    text({bar.x, frame.y + 52},
         is_used ? fmt::format("{} of {}", size_text(fill.used), capacity) : capacity, 11, kMuted);
    list_buffers(fill, frame);
  }

  // The largest first, as far as the box has room.
  void list_buffers(const check::Fill& fill, const Box& frame) {
    std::vector<check::Buffer> buffers = fill.buffers;
    std::ranges::sort(buffers, std::greater(), [](const check::Buffer& one) {
      return std::pair(one.count * one.bytes, ~one.address);
    });
    const int columns = std::max(1, frame.width / 135);
    const std::size_t room = columns * ((frame.height - 58) / 15);
    for (std::size_t i = 0; i < std::min(room, buffers.size()); ++i) {
      const check::Buffer& buffer = buffers[i];
      const std::string size = buffer.bytes == 0 ? "?" : size_text(buffer.bytes);
      const std::string times = buffer.count > 1 ? fmt::format("{} x ", buffer.count) : "";
      const bool stands_for_rest = i + 1 == room && buffers.size() > room;
      text({frame.x + 10 + static_cast<int>(i % columns) * 135,
            frame.y + 69 + static_cast<int>(i / columns) * 15},
           stands_for_rest ? fmt::format("and {} more", buffers.size() - i)
                           : fmt::format("{} {}{}", buffer.name.substr(0, 10), times, size),
           10, kInk, "start", false, 24);
    }
  }

  const check::DataFlow& flow_;
  const ascend::Chip& chip_;
};

}  // namespace

std::string chip_picture(std::span<const KernelReport* const> kernels) {
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0}' height='{1}' viewBox='0 0 {0} {1}' "
      "font-family='Helvetica, Arial, sans-serif' xml:space='preserve'>\n<rect width='{0}' "
      "height='{1}' fill='white'/>\n",
      kWidth, kHeight * kernels.size());
  for (std::size_t i = 0; i < kernels.size(); ++i)
    svg += fmt::format("<g transform='translate(0 {})'>\n{}</g>\n", i * kHeight,
                       Chip(*kernels[i]).svg);
  return svg + "</svg>\n";
}

}  // namespace stoker::cli
