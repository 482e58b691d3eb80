#include "base/json.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace stoker {

std::int64_t Json::integer() const {
  const auto number = read_integer(text_);
  if (!number) mismatch("a 64-bit integer");
  return *number;
}

bool Json::boolean() const {
  const auto truth = read_boolean(text_);
  if (!truth) mismatch("true or false");
  return *truth;
}

const std::string& Json::string() const {
  if (kind_ != Kind::string) mismatch("a string");
  return text();
}

const std::string& Json::text() const {
  if (kind_ == Kind::null || kind_ == Kind::list || kind_ == Kind::object) {
    mismatch("a string, number or boolean");
  }
  // The system would cut a path or a flag short there.
  if (text_.find('\0') != std::string::npos) fail("a string cannot contain \\u0000");
  return text_;
}

std::vector<const Json*> Json::items() const {
  return kind_ == Kind::list ? children_ : std::vector{this};
}

const std::vector<const Json*>& Json::members() const {
  if (kind_ != Kind::object) mismatch("an object");
  return children_;
}

const Json* Json::find(std::string_view key) const {
  for (const Json* member : members()) {
    if (member->key_ == key && member->kind_ != Kind::null) return member;
  }
  return nullptr;
}

const Json& Json::at(std::string_view key) const {
  const Json* member = find(key);
  if (member == nullptr) fail(fmt::format("\"{}\" is missing", key));
  return *member;
}

std::vector<const Json*> Json::items_of(std::string_view key) const {
  const Json* member = find(key);
  return member ? member->items() : std::vector<const Json*>();
}

std::vector<const Json*> Json::members_of(std::string_view key) const {
  const Json* member = find(key);
  return member ? member->members() : std::vector<const Json*>();
}

void Json::allow_keys(const std::vector<std::string>& known) const {
  for (const Json* member : members()) {
    if (member->kind_ != Kind::null && std::ranges::find(known, member->key_) == known.end()) {
      member->fail(unknown_name("key", member->key_, known));
    }
  }
}

std::string Json::path() const {
  if (parent_ == nullptr) return {};
  const std::string above = parent_->path();
  if (parent_->kind_ == Kind::list) return fmt::format("{}[{}]", above, index_);
  return above.empty() ? key_ : above + '.' + key_;
}

std::string Json::place() const {
  return fmt::format("{}:{}{}{}", document_->name(), line_, parent_ ? ": " : "", path());
}

void Json::fail(std::string_view message) const {
  throw InputError(fmt::format("{}: {}", place(), message));
}

void Json::mismatch(std::string_view wanted) const {
  const std::string found = kind_ == Kind::list     ? "a list"
                            : kind_ == Kind::object ? "an object"
                            : kind_ == Kind::string ? fmt::format("\"{:.80}\"", text_)
                                                    : text_;
  fail(fmt::format("expected {}, found {}", wanted, found));
}

const Json& JsonDocument::root() const {
  if (roots_.size() > 1) roots_[1]->fail("expected one JSON value, but the file has a second");
  return *roots_.front();
}

}  // namespace stoker
