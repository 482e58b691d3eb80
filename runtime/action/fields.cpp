#include "runtime/action/fields.hpp"

#include "base/text.hpp"

namespace stoker::action {

void FieldWriter::operator()(std::string_view label, const std::string& value) {
  text_.append(label)
      .append(" ")
      .append(std::to_string(value.size()))
      .append("\n")
      .append(value)
      .append("\n");
}

void FieldWriter::operator()(std::string_view label, const std::vector<std::string>& values) {
  for (const std::string& value : values) (*this)(label, value);
}

void FieldWriter::operator()(std::string_view label, const TextValues& pairs) {
  for (const auto& [name, value] : pairs) {
    (*this)(label, name);
    (*this)(label, value);
  }
}

FieldReader::FieldReader(std::string_view text) {
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
    const auto heading = split(text.substr(0, end), ' ');
    text.remove_prefix(end + 1);
    const auto length = static_cast<std::size_t>(parse_integer(heading.back()).value_or(-1));
    if (heading.size() != 2 || length >= text.size()) return;
    fields_[heading[0]].push_back(text.substr(0, length));
    text.remove_prefix(length + 1);
  }
}

void FieldReader::operator()(std::string_view label, std::string& value) {
  for (const std::string_view found : fields_[label]) value = found;
}

void FieldReader::operator()(std::string_view label, std::vector<std::string>& values) {
  values.assign(fields_[label].begin(), fields_[label].end());
}

void FieldReader::operator()(std::string_view label, TextValues& pairs) {
  const auto& found = fields_[label];
  for (std::size_t i = 0; i + 1 < found.size(); i += 2) pairs.emplace_back(found[i], found[i + 1]);
}

}  // namespace stoker::action
