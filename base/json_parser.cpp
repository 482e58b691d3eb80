#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include <stoker/error.hpp>

#include "base/encoding.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace stoker {
namespace {

constexpr std::size_t npos = std::string::npos;

// Python's json module writes these, and they turn up in models' configs.
constexpr std::pair<std::string_view, std::string_view> kPythonWords[] = {
    {"NaN", "nan"}, {"Infinity", "inf"}, {"-Infinity", "-inf"}};

// Lets the builder see how far the parser has read, which its callbacks do not say.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  const char** at;

  reference operator*() const { return **at; }
  Cursor& operator++() {
    ++*at;
    return *this;
  }
  bool operator==(const Cursor& other) const { return *at == *other.at; }
};

// Part of a number, or of true, false or null.
bool is_word_char(char c) { return is_identifier_char(c) || c == '.' || c == '-' || c == '+'; }

bool is_comment_key(std::string_view key) {
  return key == "$schema" || key == "$comment" || key == "_comment" || key.starts_with("//");
}

}  // namespace

// Builds a JsonDocument from the SAX events of nlohmann's parser.
class JsonBuilder {
 public:
  JsonBuilder(JsonDocument& document, std::string text)
      : document_(document), text_(std::move(text)), read_(text_.data()), counted_(read_) {}

  void build() {
    prepare();
    const char* end = text_.data() + text_.size();
    while ((read_ = std::find_if_not(read_, end, is_space)) != end) {
      nlohmann::json::sax_parse(Cursor{&read_}, Cursor{&end}, this,
                                nlohmann::json::input_format_t::json, /*strict=*/false);
      // To end a number, the parser has taken the character after it.
      if (document_.roots_.back()->kind_ == Json::Kind::number && !is_digit(read_[-1])) --read_;
    }
    if (document_.roots_.empty()) throw InputError(document_.name_ + ": the file holds no JSON");
  }

  bool null() { return leaf(Json::Kind::null, "null"); }
  bool boolean(bool truth) { return leaf(Json::Kind::boolean, truth ? "true" : "false"); }
  bool number_integer(std::int64_t n) { return leaf(Json::Kind::number, std::to_string(n)); }
  bool number_unsigned(std::uint64_t n) { return leaf(Json::Kind::number, std::to_string(n)); }
  bool number_float(double, std::string text) {
    // The lexer puts in the locale's decimal point.
    std::ranges::replace(text, ',', '.');
    return leaf(Json::Kind::number, std::move(text));
  }
  bool string(std::string& text) {
    const auto word = python_words_.find(read_ - text_.data());
    if (word != python_words_.end()) text = word->second;
    return leaf(Json::Kind::string, std::move(text));
  }
  static bool binary(nlohmann::json::binary_t&) { return false; }
  bool key(std::string& text) {
    key_ = std::move(text);
    return true;
  }
  bool start_object(std::size_t) { return open(Json::Kind::object); }
  bool start_array(std::size_t) { return open(Json::Kind::list); }
  bool end_array() {
    open_.pop_back();
    return true;
  }
  bool end_object() {
    std::vector<const Json*>& members = open_.back()->children_;
    std::erase_if(members, [](const Json* member) { return is_comment_key(member->key_); });
    std::vector<const Json*> sorted = members;
    std::ranges::sort(sorted, {},
                      [](const Json* json) { return std::tie(json->key_, json->index_); });
    const auto twice = std::ranges::adjacent_find(sorted, {}, &Json::key_);
    if (twice != sorted.end()) {
      twice[1]->fail(fmt::format("the key '{}' appears twice, first on line {}", twice[0]->key_,
                                 twice[0]->line_));
    }
    return end_array();
  }
  bool parse_error(std::size_t, const std::string&, const nlohmann::json::exception& error) {
    // The library's own position counts from the start of this value, not of the file.
    std::string_view words = error.what();
    const std::size_t dash = words.find(" - ");
    words.remove_prefix(dash != npos ? dash + 3 : words.find("] ") + 2);
    words = words.substr(0, words.find("; last read"));
    std::string message(words);
    const std::size_t offset = std::max<std::ptrdiff_t>(read_ - text_.data(), 1) - 1;
    if ((text_[offset] & 0x80) != 0) {
      message =
          "a character outside ASCII, such as a curly quote or a no-break space, is allowed only "
          "in a string";
    } else if (text_[offset] == '`') {
      message = "found a backtick; remove any Markdown code fence";
    } else if (words == "invalid literal") {
      message += "; JSON has \"double quotes\", true, false and null";
    } else if (contains(words, "literal; expected '")) {
      message += " or a comma before it";
    }
    fail_at(offset, message);
  }

 private:
  [[noreturn]] void fail_at(std::size_t offset, std::string_view message) const {
    const std::string_view before = std::string_view(text_).substr(0, offset);
    const auto starts_character = [](char c) { return (c & 0xC0) != 0x80; };
    throw InputError(fmt::format(
        "{}:{}:{}: bad JSON: {}", document_.name_, std::ranges::count(before, '\n') + 1,
        std::ranges::count_if(before.substr(before.rfind('\n') + 1), starts_character) + 1,
        message));
  }

  // The length of the comment at `at`, or 0.
  std::size_t comment_at(std::size_t at) const {
    const std::string_view rest = std::string_view(text_).substr(at);
    if (rest.starts_with("//")) return std::min(rest.find('\n'), rest.size());
    if (!rest.starts_with("/*")) return 0;
    const std::size_t end = rest.find("*/", 2);
    if (end == npos) fail_at(at, "this comment is never closed");
    return end + 2;
  }

  // Turns the text into strict JSON of the same length: comments and trailing commas become spaces,
  // and Python's words become empty strings. It also counts the values before any is built, because
  // a value takes many times more memory than its text.
  void prepare() {
    std::size_t comma = npos;
    std::int64_t values = 0;
    char previous = '[';
    for (std::size_t i = 0; i < text_.size(); ++i) {
      if (const std::size_t length = text_[i] == '/' ? comment_at(i) : 0) {
        std::replace_if(&text_[i], &text_[i + length], [](char c) { return c != '\n'; }, ' ');
      }
      for (const auto& [word, meaning] : kPythonWords) {
        if (text_[i] != word[0] || text_.compare(i, word.size(), word) != 0) continue;
        text_.replace(i, word.size(), word.size(), ' ').replace(i, 2, 2, '"');
        python_words_[i + 2] = meaning;
      }
      const char c = text_[i];
      if (is_space(c)) continue;
      if ((c == ']' || c == '}') && comma != npos) text_[comma] = ' ';
      comma = c == ',' && previous != '[' && previous != '{' ? i : npos;
      const bool starts_word = is_word_char(c) && (i == 0 || !is_word_char(text_[i - 1]));
      values += (c == '{' || c == '[' || c == '"' || starts_word) - (c == ':');
      if (std::cmp_greater(values, JsonDocument::kMaxValues)) {
        fail_at(i, fmt::format("over the limit of {} values", JsonDocument::kMaxValues));
      }
      previous = c;
      if (c != '"') continue;
      for (++i; i < text_.size() && text_[i] != '"'; ++i) i += text_[i] == '\\';
    }
  }

  Json& add(Json::Kind kind) {
    // The last character read may be the line end that closed a number.
    line_ += std::count(counted_, read_ - 1, '\n');
    counted_ = read_ - 1;
    Json& value = document_.values_.emplace_back();
    std::vector<const Json*>& siblings = open_.empty() ? document_.roots_ : open_.back()->children_;
    value.kind_ = kind;
    value.line_ = line_;
    value.index_ = siblings.size();
    value.document_ = &document_;
    value.parent_ = open_.empty() ? nullptr : open_.back();
    value.key_ = std::exchange(key_, {});
    siblings.push_back(&value);
    return value;
  }

  bool leaf(Json::Kind kind, std::string text) {
    add(kind).text_ = std::move(text);
    return true;
  }

  bool open(Json::Kind kind) {
    open_.push_back(&add(kind));
    if (open_.size() > JsonDocument::kMaxDepth) {
      fail_at(counted_ - text_.data(),
              fmt::format("nested over the limit of {} levels", JsonDocument::kMaxDepth));
    }
    return true;
  }

  JsonDocument& document_;
  std::string text_;
  const char* read_;
  const char* counted_;
  std::uint32_t line_ = 1;
  std::map<std::size_t, std::string_view>
      python_words_;  // By the end of the string in their place.
  std::string key_;
  std::vector<Json*> open_;
};

JsonDocument::JsonDocument(std::string_view bytes, std::string name) : name_(std::move(name)) {
  JsonBuilder(*this, decode_text(bytes, name_)).build();
}

}  // namespace stoker
