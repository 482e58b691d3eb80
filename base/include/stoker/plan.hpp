#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include <stoker/source.hpp>

namespace stoker {

// Integer facts by their name in expressions: "device.sm_count", "target.arch".
using Facts = std::map<std::string, std::int64_t, std::less<>>;

// What a deployment needs compiled.
struct Plan {
  // Inclusive.
  struct Range {
    std::int64_t from = 0;
    std::int64_t to = 0;
    std::int64_t step = 1;
  };

  // The values that one param or dim takes. Text is read as the type that the template declares.
  struct Axis {
    std::string name;
    std::vector<std::variant<std::string, Range>> values;
  };

  // A template with every combination of the axes' values.
  struct Sweep {
    std::string template_name;  // A built-in's name or a folder.
    std::vector<Axis> with;
    std::string origin;  // Where the plan says so, for messages.
  };

  using Item = std::variant<Sweep, Source>;

  std::vector<std::string> targets;
  Facts facts;
  std::vector<Item> items;
};

}  // namespace stoker
