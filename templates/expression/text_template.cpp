#include "templates/expression/text_template.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "templates/expression/limits.hpp"

namespace stoker::templates {
namespace {

constexpr std::size_t npos = std::string_view::npos;

static_assert(limits::kNames + limits::kLoopDepth == Scope::kSlots);

// The first `wanted` that is outside quotes and parentheses.
std::size_t find_outside(std::string_view text, std::string_view wanted, bool skip_parentheses) {
  int depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (depth == 0 && text.substr(at).starts_with(wanted)) return at;
    if (skip_parentheses) depth += (c == '(') - (c == ')');
    if (c != '\'' && c != '"') continue;
    at = text.find(c, at + 1);
    if (at == npos) break;
  }
  return npos;
}

std::vector<std::string_view> split_arguments(std::string_view text) {
  std::vector<std::string_view> arguments;
  for (std::size_t comma = 0; (comma = find_outside(text, ",", true)) != npos;) {
    arguments.push_back(text.substr(0, comma));
    text.remove_prefix(comma + 1);
  }
  if (!trim(text).empty()) arguments.push_back(text);
  return arguments;
}

std::string_view take_word(std::string_view& text) {
  text = trim(text);
  const std::string_view word =
      text.substr(0, std::ranges::find_if_not(text, is_identifier_char) - text.begin());
  text = trim(text.substr(word.size()));
  return word;
}

}  // namespace

class TextTemplate::Parser {
 public:
  Parser(std::string_view text, const std::string& place, bool is_file, Vocabulary& vocabulary)
      : text_(text), place_(place), is_file_(is_file), vocabulary_(vocabulary) {}

  std::vector<Part> parse() {
    std::vector<Part> parts;
    const Tag end = body(parts);
    if (!end.word.empty())
      fail(end, fmt::format("{{% {} %}} has no matching opening tag", end.word));
    return parts;
  }

 private:
  struct Tag {
    std::string_view word;  // Empty at the end of the text.
    std::string_view rest;
    std::string place;
  };

  [[noreturn]] static void fail(const Tag& tag, std::string_view message) {
    throw InputError(fmt::format("{}: {}", tag.place, message));
  }

  // Offsets never go back.
  std::string place_of(std::size_t offset) {
    line_ += std::ranges::count(text_.substr(counted_, offset - counted_), '\n');
    counted_ = offset;
    return is_file_ ? fmt::format("{}:{}", place_, line_) : place_;
  }

  // In "{{{n}}}" and "{{% if", the first brace is C++'s.
  std::size_t next_mark() const {
    for (std::size_t at = at_; (at = text_.find('{', at)) != npos; ++at) {
      const std::string_view rest = text_.substr(at);
      if (rest.starts_with("{{{") || rest.starts_with("{{%")) continue;
      if (rest.starts_with("{{") || rest.starts_with("{%")) return at;
    }
    return npos;
  }

  void take_text(std::vector<Part>& parts, std::size_t end) {
    if (end > at_) parts.push_back({Part::Kind::text, std::string(text_.substr(at_, end - at_))});
  }

  // Takes the text before the tag from `start` to `end`, and moves past the tag. One that is alone
  // on its line leaves no line behind.
  void pass_tag(std::vector<Part>& parts, std::size_t start, std::size_t end) {
    const std::size_t before = start == 0 ? npos : text_.find_last_not_of(" \t", start - 1);
    const std::size_t after = text_.find_first_not_of(" \t", end);
    const bool alone =
        (before == npos || text_[before] == '\n') && (after == npos || text_[after] == '\n');
    take_text(parts, alone ? before + 1 : start);
    at_ = !alone ? end : after == npos ? text_.size() : after + 1;
  }

  // Reads up to the tag that ends the block, and returns it.
  Tag body(std::vector<Part>& parts) {
    for (std::size_t start = 0; (start = next_mark()) != npos;) {
      const bool is_value = text_[start + 1] == '{';
      Tag tag{.place = place_of(start)};
      if (++tags_ > limits::kTags)
        fail(tag, fmt::format("over the limit of {} tags", limits::kTags));
      const std::size_t length =
          find_outside(text_.substr(start + 2), is_value ? "}}" : "%}", false);
      if (length == npos) fail(tag, is_value ? "'{{' has no '}}'" : "'{%' has no '%}'");
      tag.rest = text_.substr(start + 2, length);
      if (is_value) {
        take_text(parts, start);
        at_ = start + length + 4;
        parts.push_back(value(tag));
        continue;
      }
      pass_tag(parts, start, start + length + 4);
      tag.word = take_word(tag.rest);
      check(tag);
      if (tag.word == "raw") {
        raw(tag, parts);
      } else if (tag.word == "if" || tag.word == "for") {
        parts.push_back(block(tag));
      } else {
        return tag;
      }
    }
    take_text(parts, text_.size());
    at_ = text_.size();
    return {};
  }

  static void check(const Tag& tag) {
    const std::vector<std::string> known = {"if",  "elif",   "else", "endif",
                                            "for", "endfor", "raw",  "endraw"};
    if (std::ranges::count(known, tag.word) == 0) {
      fail(tag, unknown_name("tag", tag.word.empty() ? tag.rest : tag.word, known));
    }
    if (tag.word != "if" && tag.word != "elif" && tag.word != "for" && !tag.rest.empty()) {
      fail(tag, fmt::format("{{% {} %}} takes no arguments, but has '{}'", tag.word, tag.rest));
    }
  }

  Part value(const Tag& tag) {
    try {
      return {Part::Kind::value, {}, {Expression::parse(tag.rest, tag.place, vocabulary_)}};
    } catch (const InputError& error) {
      if (!contains(tag.rest, ",") && !trim(tag.rest).empty()) throw;
      throw InputError(
          fmt::format("{}; if these braces are C++'s, write them as '{{ {{'", error.what()));
    }
  }

  void raw(const Tag& tag, std::vector<Part>& parts) {
    // Cut at the last tag, or take_word() would trim the same trailing space again and again.
    const std::string_view searched = text_.substr(0, last_tag_end_);
    for (std::size_t start = at_; (start = searched.find("{%", start)) != npos; ++start) {
      std::string_view rest = searched.substr(start + 2);
      if (take_word(rest) == "endraw" && rest.starts_with("%}")) {
        return pass_tag(parts, start, rest.data() + 2 - text_.data());
      }
    }
    fail(tag, "{% raw %} has no {% endraw %}");
  }

  Part block(const Tag& tag) {
    if (++depth_ > limits::kNesting) {
      fail(tag, fmt::format("blocks are nested over the limit of {} levels", limits::kNesting));
    }
    Part part{Part::Kind::choice};
    const Tag end = tag.word == "if" ? choice(tag, part) : loop(tag, part);
    if (end.word.empty()) fail(tag, fmt::format("{{% {0} %}} has no {{% end{0} %}}", tag.word));
    if (end.word != fmt::format("end{}", tag.word)) {
      fail(end, fmt::format("expected {{% end{} %}}, found {{% {} %}}", tag.word, end.word));
    }
    --depth_;
    return part;
  }

  Tag choice(Tag tag, Part& part) {
    do {
      part.expressions.push_back(
          Expression::parse(tag.rest, tag.place, vocabulary_, Type::boolean));
      tag = body(part.bodies.emplace_back());
    } while (tag.word == "elif");
    return tag.word == "else" ? body(part.bodies.emplace_back()) : tag;
  }

  Tag loop(const Tag& tag, Part& part) {
    std::string_view rest = tag.rest;
    const std::string name(take_word(rest));
    const bool has_in = take_word(rest) == "in";
    const std::string_view function = take_word(rest);
    const bool is_range = function == "range" && rest.starts_with('(') && rest.ends_with(')');
    const bool is_list = function.empty() && rest.starts_with('[') && rest.ends_with(']');
    auto items = is_range || is_list ? split_arguments(rest.substr(1, rest.size() - 2))
                                     : std::vector<std::string_view>();
    if (!is_identifier(name) || !has_in || items.empty() || (is_range && items.size() > 3)) {
      fail(tag,
           "expected 'for NAME in range(END)', 'range(START, END)', 'range(START, END, STEP)' or "
           "'for NAME in [A, B]'");
    }
    auto& variables = vocabulary_.loop_variables;
    if (vocabulary_.symbols.find(name) ||
        std::ranges::count(variables, name, &Vocabulary::LoopVariable::name) > 0) {
      fail(tag, fmt::format("the name '{}' is taken; give the loop variable another", name));
    }
    if (variables.size() == limits::kLoopDepth) {
      fail(tag, fmt::format("loops are nested over the limit of {} levels", limits::kLoopDepth));
    }

    part.kind = is_range ? Part::Kind::range_loop : Part::Kind::list_loop;
    if (is_range && items.size() == 1) items.insert(items.begin(), "0");
    if (is_range && items.size() == 2) items.emplace_back("1");
    const Type type =
        is_range ? Type::integer : Expression::parse(items[0], tag.place, vocabulary_).type();
    for (const std::string_view item : items) {
      part.expressions.push_back(Expression::parse(item, tag.place, vocabulary_, type));
    }
    variables.push_back({name, type});
    Tag end = body(part.bodies.emplace_back());
    variables.pop_back();
    return end;
  }

  std::string_view text_;
  const std::string& place_;
  bool is_file_;
  Vocabulary& vocabulary_;
  std::size_t last_tag_end_ = text_.rfind('}') + 1;
  std::size_t at_ = 0;
  std::size_t counted_ = 0;
  std::size_t line_ = 1;
  std::size_t tags_ = 0;
  std::size_t depth_ = 0;
};

class TextTemplate::Renderer {
 public:
  Renderer(const std::string& place, const Scope& scope, const Symbols& symbols,
           const Dialect& dialect)
      : place_(place), scope_(scope), symbols_(symbols), dialect_(dialect) {}

  std::string run(const std::vector<Part>& parts) {
    render(parts);
    return std::move(output_);
  }

 private:
  std::int64_t value(const Expression& expression) const {
    return expression.value(scope_, symbols_);
  }

  void render(const std::vector<Part>& parts) {
    for (const Part& part : parts) {
      switch (part.kind) {
        case Part::Kind::text:
          append(part.text);
          break;
        case Part::Kind::value:
          print(part.expressions[0]);
          break;
        case Part::Kind::choice:
          choose(part);
          break;
        case Part::Kind::range_loop:
          count(part);
          break;
        case Part::Kind::list_loop:
          for (const Expression& item : part.expressions) pass(part, value(item));
          break;
      }
    }
  }

  void append(std::string_view text) {
    if (output_.size() + text.size() > limits::kSourceBytes) {
      throw InputError(fmt::format("{}: the rendered text is over the limit of {} bytes", place_,
                                   limits::kSourceBytes));
    }
    output_ += text;
  }

  void print(const Expression& expression) {
    const std::int64_t result = value(expression);
    const std::string text = symbols_.text(expression.type(), result);
    if (expression.type() == Type::dtype) {
      const std::string_view type = dialect_.cpp_type(static_cast<DType>(result));
      if (type.empty()) expression.fail(fmt::format("this target has no type for {}", text));
      return append(type);
    }
    // "n-{{k}}" must not become a decrement.
    if (expression.type() != Type::word && text[0] == '-' && output_.ends_with('-')) append(" ");
    append(text);
  }

  void choose(const Part& part) {
    std::size_t chosen = 0;
    while (chosen < part.expressions.size() && value(part.expressions[chosen]) == 0) ++chosen;
    if (chosen < part.bodies.size()) render(part.bodies[chosen]);
  }

  void count(const Part& part) {
    const std::int64_t end = value(part.expressions[1]);
    const std::int64_t step = value(part.expressions[2]);
    if (step == 0) part.expressions[2].fail("the step of a range cannot be 0");
    for (std::int64_t i = value(part.expressions[0]); step > 0 ? i < end : i > end;) {
      pass(part, i);
      if (__builtin_add_overflow(i, step, &i)) break;
    }
  }

  void pass(const Part& loop, std::int64_t variable) {
    if (++passes_ > limits::kLoopPasses) {
      loop.expressions[0].fail(
          fmt::format("loops run over the limit of {} passes in all", limits::kLoopPasses));
    }
    assign(scope_, limits::kNames + depth_++, variable);
    render(loop.bodies[0]);
    --depth_;
  }

  const std::string& place_;
  Scope scope_;
  const Symbols& symbols_;
  const Dialect& dialect_;
  std::string output_;
  std::size_t depth_ = 0;
  std::uint64_t passes_ = 0;
};

TextTemplate TextTemplate::plain(std::string text) {
  TextTemplate result;
  result.parts_.push_back({Part::Kind::text, std::move(text)});
  return result;
}

TextTemplate TextTemplate::parse(std::string_view text, Origin origin, std::string place,
                                 Vocabulary& vocabulary) {
  TextTemplate result;
  result.place_ = std::move(place);
  result.parts_ = Parser(text, result.place_, origin == Origin::file, vocabulary).parse();
  return result;
}

std::string TextTemplate::render(const Scope& scope, const Symbols& symbols,
                                 const Dialect& dialect) const {
  return Renderer(place_, scope, symbols, dialect).run(parts_);
}

std::uint64_t TextTemplate::uses_of(const std::vector<Part>& parts) {
  std::uint64_t slots = 0;
  for (const Part& part : parts) {
    for (const Expression& expression : part.expressions) slots |= expression.uses();
    for (const std::vector<Part>& body : part.bodies) slots |= uses_of(body);
  }
  return slots;
}

}  // namespace stoker::templates
