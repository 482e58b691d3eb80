#include "runtime/backends/cuda/ptx_module.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::backends::cuda {
namespace {

using Kind = PtxModule::Kind;

bool is_word_char(char c) { return is_identifier_char(c) || c == '$'; }
bool is_name(std::string_view token) { return is_word_char(token[0]) && !is_digit(token[0]); }
bool is_blank(std::string_view token) { return is_space(token[0]) || is_ptx_comment(token); }

// Takes one statement off the front of `text`, which starts with a directive.
std::string_view take_statement(std::string_view& text) {
  const std::string_view whole = text;
  const auto taken = [&] { return whole.substr(0, whole.size() - text.size()); };
  const std::string_view first = take_ptx_token(text);
  if (first == ".version" || first == ".target" || first == ".address_size" || first == ".file") {
    text.remove_prefix(std::min(text.find('\n'), text.size()));
    return taken();
  }

  const auto has_body = [](std::string_view token) {
    return token == ".entry" || token == ".func" || token == ".section";
  };
  bool ends_with_body = has_body(first);
  bool in_pragma = false;  // A function's heading may hold `.pragma "x";`.
  for (int depth = 0; first[0] == '.' && !text.empty() && depth >= 0;) {
    const std::string_view token = take_ptx_token(text);
    if (token == "{") ++depth;
    if (token == "}" && --depth == 0 && ends_with_body) return taken();
    if (depth != 0) continue;
    if (token == ";" && !std::exchange(in_pragma, false)) return taken();
    ends_with_body = ends_with_body || has_body(token);
    in_pragma = in_pragma || token == ".pragma";
  }
  throw CompileError("the compiler's PTX is cut short or malformed");
}

// What a statement declares, if it declares anything: the first name outside parentheses.
std::optional<PtxModule::Symbol> declared_by(std::string_view statement) {
  std::optional<Kind> kind;
  bool is_extern = false;
  for (int depth = 0; !statement.empty();) {
    const std::string_view token = take_ptx_token(statement);
    depth += (token == "(") - (token == ")");
    if (depth > 0) continue;
    if (is_name(token))
      return kind ? std::optional(PtxModule::Symbol{token, *kind, {}}) : std::nullopt;
    if (token == ".extern") is_extern = true;
    if (token == ".entry") kind = Kind::entry;
    if (token == ".func") kind = is_extern ? Kind::extern_function : Kind::function;
    if (token == ".global") kind = Kind::global;
    if (token == ".const") kind = Kind::constant;
    if (token == ".shared") kind = is_extern ? Kind::extern_shared : Kind::shared;
  }
  return std::nullopt;
}

}  // namespace

std::string_view take_ptx_token(std::string_view& text) {
  const auto run_of = [&](auto belongs) {
    return std::find_if_not(text.begin() + 1, text.end(), belongs) - text.begin();
  };
  std::size_t length = 1;
  if (is_word_char(text[0]) || text[0] == '.' || text[0] == '%') {
    length = run_of(is_word_char);
  } else if (is_space(text[0])) {
    length = run_of(is_space);
  } else if (text.starts_with("//")) {
    length = text.find('\n');
  } else if (text.starts_with("/*")) {
    length = std::min(text.find("*/", 2), text.size()) + 2;
  } else if (text[0] == '"') {
    while (length < text.size() && text[length] != '"') length += text[length] == '\\' ? 2 : 1;
    ++length;
  }
  const std::string_view token = text.substr(0, length);
  text.remove_prefix(token.size());
  return token;
}

PtxModule::PtxModule(std::string_view text) {
  while (!text.empty()) {
    std::string_view rest = text;
    if (is_blank(take_ptx_token(rest))) {
      text = rest;
    } else {
      add(take_statement(text));
    }
  }
  for (const Statement& statement : statements_) {
    if (statement.symbol == Statement::kNoSymbol) continue;
    std::vector<std::size_t>& uses = symbols_[statement.symbol].uses;
    for (std::string_view rest = statement.text; !rest.empty();) {
      const std::string_view token = take_ptx_token(rest);
      const auto used = is_name(token) ? by_name_.find(token) : by_name_.end();
      if (used != by_name_.end() && used->second != statement.symbol &&
          std::ranges::find(uses, used->second) == uses.end()) {
        uses.push_back(used->second);
      }
    }
  }
}

void PtxModule::add(std::string_view text) {
  Statement& statement = statements_.emplace_back(Statement{text});
  auto symbol = declared_by(text);
  if (!symbol) return;
  statement.is_prototype =
      (symbol->kind == Kind::entry || symbol->kind == Kind::function) && text.ends_with(';');
  const auto [item, is_new] = by_name_.emplace(symbol->name, symbols_.size());
  if (is_new) symbols_.push_back(std::move(*symbol));
  statement.symbol = item->second;
}

const PtxModule::Symbol* PtxModule::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &symbols_[found->second];
}

std::vector<std::size_t> PtxModule::reach(std::size_t symbol) const {
  std::vector<bool> seen(symbols_.size());
  seen[symbol] = true;
  std::vector<std::size_t> reached;
  for (std::size_t next = 0;; symbol = reached[next++]) {
    for (const std::size_t used : symbols_[symbol].uses) {
      if (!seen[used]) reached.push_back(used);
      seen[used] = true;
    }
    if (next == reached.size()) return reached;
  }
}

}  // namespace stoker::backends::cuda
