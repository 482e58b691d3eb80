#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace stoker {

class JsonDocument;

// One value of a JsonDocument. Each accessor throws an InputError that names the file, line and
// field if the value is not what was asked for.
class Json {
 public:
  enum class Kind : std::uint8_t { null, boolean, number, string, list, object };

  Kind kind() const { return kind_; }
  // Its name in the object that holds it.
  const std::string& key() const { return key_; }

  // These take their values in quotes too.
  std::int64_t integer() const;
  bool boolean() const;
  const std::string& string() const;
  // A string, or a number or boolean as it is written.
  const std::string& text() const;

  // A list's items. Any other value stands for a list of itself alone.
  std::vector<const Json*> items() const;
  // An object's members in the file's order, without comment keys such as "$comment".
  const std::vector<const Json*>& members() const;
  // A member that is null counts as absent.
  const Json* find(std::string_view key) const;
  const Json& at(std::string_view key) const;
  // The items() and members() of an optional member.
  std::vector<const Json*> items_of(std::string_view key) const;
  std::vector<const Json*> members_of(std::string_view key) const;
  // Refuses a member with any other key.
  void allow_keys(const std::vector<std::string>& known) const;

  std::size_t line() const { return line_; }
  // "plan.json:7: kernels[0].with"
  std::string place() const;
  [[noreturn]] void fail(std::string_view message) const;

 private:
  friend class JsonBuilder;

  std::string path() const;
  [[noreturn]] void mismatch(std::string_view wanted) const;

  Kind kind_ = Kind::null;
  std::uint32_t line_ = 0;
  std::uint32_t index_ = 0;
  const JsonDocument* document_ = nullptr;
  const Json* parent_ = nullptr;
  std::string key_;
  std::string text_;
  std::vector<const Json*> children_;
};

// JSON in any encoding that decode_text() takes, with // and /* */ comments, trailing commas, and
// Python's NaN and Infinity. Making one throws InputError for bad syntax, a repeated key or a
// document over a limit.
class JsonDocument {
 public:
  static constexpr std::size_t kMaxDepth = 64;
  static constexpr std::size_t kMaxValues = 10'000'000;

  // `name` is the file that messages show.
  JsonDocument(std::string_view bytes, std::string name);
  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;

  const std::string& name() const { return name_; }
  // The only value.
  const Json& root() const;
  // The values of a file that may hold several, as JSON Lines does. There is at least one.
  const std::vector<const Json*>& roots() const { return roots_; }

 private:
  friend class JsonBuilder;

  std::string name_;
  std::deque<Json> values_;
  std::vector<const Json*> roots_;
};

}  // namespace stoker
