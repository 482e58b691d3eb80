#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace stoker::templates {

using Size = std::int64_t;

// The most that a size, a token count or a number of ranks may be. No product of three overflows.
inline constexpr Size kLargestSize = 1 << 20;
inline constexpr Size kLongestContext = 1 << 30;

// A Hugging Face config.json, as its loader reads it: a field has several spellings, and one that
// is missing takes its family's default. One that is null takes none. Calls throw InputError.
class Config {
 public:
  // `path` is the file or its directory. An unknown architecture adds to `warnings`.
  Config(const std::filesystem::path& path, std::vector<std::string>& warnings);

  const std::filesystem::path& file() const { return file_; }
  // A multimodal config keeps the language model's fields in `text_config`, and some beside it.
  const Json& outer() const { return document_.root(); }
  const Json& text() const { return *text_; }
  const Json* in_either(std::string_view key) const;

  // The block whose `per_layer_config` and entries of lists apply.
  Size block() const { return block_; }
  void enter_block(Size block);

  // A dot in `field` reaches into an object.
  const Json* find(std::string_view field) const;
  bool has(std::string_view field) const { return find(field) != nullptr; }
  // This block's entry, if the field is a list. A short list repeats.
  const Json* entry(std::string_view field) const;
  // Whether the field, a list of numbers or a text such as "3,4", has this one.
  bool lists(std::string_view field, Size number) const;

  // From 1. With `otherwise`, it may be absent, null or 0.
  Size size(std::string_view field) const;
  Size size(std::string_view field, Size otherwise) const;
  bool flag(std::string_view field, bool otherwise = false) const;
  // In lower case. If `known` is not empty, it must be one of those.
  std::string word(std::string_view field, std::string_view otherwise,
                   const std::vector<std::string>& known = {}) const;

  // Names the field's place in the file, if it has one.
  [[noreturn]] void fail(std::string_view field, std::string_view message) const;

 private:
  const Json* given(std::string_view field) const;
  const Json* usual(std::string_view field) const;

  std::filesystem::path file_;
  JsonDocument document_;
  const Json* text_;
  std::deque<JsonDocument> defaults_;  // The family's, then its ancestors'.
  Size block_ = 0;
  const Json* block_config_ = nullptr;
};

Size size_of(const Json& json, Size most = kLargestSize);
double real_of(const Json& json);

}  // namespace stoker::templates
