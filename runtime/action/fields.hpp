#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/value.hpp>

// The stored form of an entry's details and of memos. Unlike JSON it holds any bytes, as source,
// paths and compiler logs may.
//
//   record = { label SP length LF bytes LF }
//
// A list repeats its label, and a list of pairs does so twice for each pair. A reader skips labels
// that it does not know, and leaves a missing field empty.

namespace stoker::action {

class FieldWriter {
 public:
  void operator()(std::string_view label, const std::string& value);
  void operator()(std::string_view label, const std::vector<std::string>& values);
  void operator()(std::string_view label, const TextValues& pairs);

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

// It borrows the text, and reads as far as that is well formed.
class FieldReader {
 public:
  explicit FieldReader(std::string_view text);

  void operator()(std::string_view label, std::string& value);
  void operator()(std::string_view label, std::vector<std::string>& values);
  void operator()(std::string_view label, TextValues& pairs);

 private:
  std::map<std::string_view, std::vector<std::string_view>> fields_;
};

}  // namespace stoker::action
