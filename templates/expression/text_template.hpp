#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "templates/expression/expression.hpp"

namespace stoker::templates {

// Text with {{ expression }}, {% if %}, {% for %} and {% raw %}.
class TextTemplate {
 public:
  enum class Origin : std::uint8_t { file, field };

  // Text that renders as it is.
  static TextTemplate plain(std::string text);
  // Throws InputError, which starts with `place` and, in a file, the line.
  static TextTemplate parse(std::string_view text, Origin origin, std::string place,
                            Vocabulary& vocabulary);

  // Throws InputError.
  std::string render(const Scope& scope, const Symbols& symbols, const Dialect& dialect) const;
  // The slots that its expressions name.
  std::uint64_t uses() const { return uses_of(parts_); }

 private:
  struct Part {
    enum class Kind : std::uint8_t { text, value, choice, range_loop, list_loop };

    Kind kind;
    std::string text;
    // A value; a choice's conditions; a range's start, end and step; or a list's items.
    std::vector<Expression> expressions;
    // One for each condition and perhaps an `else`; or a loop's.
    std::vector<std::vector<Part>> bodies;
  };

  class Parser;
  class Renderer;

  static std::uint64_t uses_of(const std::vector<Part>& parts);

  std::vector<Part> parts_;
  std::string place_;
};

}  // namespace stoker::templates
