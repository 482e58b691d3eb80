#pragma once

// What the interpreter tells about a kernel's calls to the chip.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "tools/check/flow/program.hpp"

namespace stoker::check {

// A count over all the ways of getting to one point, such as the bytes in use or the flags pending.
struct Range {
  static constexpr std::int64_t kEndless = std::numeric_limits<std::int64_t>::max() / 4;

  static constexpr Range exactly(std::int64_t count) { return {count, count}; }
  static constexpr Range anything() { return {-kEndless, kEndless}; }

  bool is_exact() const { return least == most; }
  void add(std::int64_t at_least, std::int64_t at_most) {
    const auto sum = [](std::int64_t a, std::int64_t b) {
      if (a == -kEndless) return a;
      return a == kEndless || a + b > kEndless ? kEndless : a + b;
    };
    least = sum(least, at_least);
    most = sum(most, at_most);
  }
  void add(std::int64_t count) { add(count, count); }

  friend bool operator==(const Range&, const Range&) = default;

  std::int64_t least = 0;
  std::int64_t most = 0;
};

// The machine numbers its counts. Each starts at 0.
struct Counts {
  Range& operator[](std::size_t index) {
    if (index >= all.size()) all.resize(index + 1);
    return all[index];
  }

  std::vector<Range> all;
};

// A view of a scalar or a struct.
struct Record {
  std::optional<Record> find(std::string_view name) const {
    if (shape == nullptr) return std::nullopt;
    for (const Shape::Field& field : shape->fields) {
      if (field.name == name) return Record{field.shape, cells + field.offset};
    }
    return std::nullopt;
  }
  Record operator[](std::string_view name) const {
    if (const auto field = find(name)) return *field;
    throw std::logic_error("the Ascend C headers have no field " + std::string(name));
  }
  Scalar& value() const { return *cells; }
  std::optional<std::int64_t> number() const { return cells->number(); }

  const Shape* shape;
  Scalar* cells;
};

// The user's calls that lead to a point, the outermost first.
using Trace = std::vector<const CallSite*>;

struct MachineCall {
  std::string_view method;
  std::span<const Record> arguments;
  Record result;
  Counts& counts;
  const Trace& trace;
  // No condition on run-time values stands before it, but that loops run at all and that the
  // kernel has not returned from outside them.
  bool is_certain;
  bool is_repeated;     // It is in a later iteration of a loop whose trip count is unknown.
  bool follows_return;  // Some path has left the kernel already.
  // The machine adds each pointer that it writes through. What is there is unknown afterwards.
  std::vector<Scalar>& written;
};

class Machine {
 public:
  virtual void call(const MachineCall& call) = 0;
  // The kernel does something that cannot be followed. The run goes on without its effects.
  virtual void lose_track(const Trace& trace, std::string_view what) = 0;

 protected:
  ~Machine() = default;
};

}  // namespace stoker::check
