#pragma once

#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "runtime/api/python/interpreter.hpp"
#include "runtime/api/records.hpp"

// Converts the library's records to the dataclasses of stoker/records.py, field by field and by
// name.

namespace stoker::python {

Source source_from_python(nb::handle source);

inline nb::object to_python(nb::object object) { return object; }
inline nb::object to_python(const std::string& text) { return text_to_python(text); }
nb::object to_python(const TextValues& values);
nb::object to_python(const Facts& facts);
nb::object to_python(const Dim3& extent);
nb::object to_python(Access access);
nb::object to_python(ArgumentKind kind);
nb::object to_python(TuneProgress::Stage stage);

// The records whose dataclass has other names or types.
nb::object to_python(const Binary& binary);
nb::object to_python(const CallLayout::TensorSpec& tensor);
nb::object to_python(const StoreStats::Layer& layer);
nb::object to_python(const StoreStats::Jit& jit);
nb::object to_python(const std::vector<TemplateInfo::Field>& fields);
nb::object to_python(const std::vector<TemplateInfo::Arg>& args);

template <Listed Record>
nb::object to_python(const Record& record);

template <typename Number>
  requires std::is_arithmetic_v<Number>
nb::object to_python(Number number) {
  return nb::cast(number);
}

template <typename T>
nb::object to_python(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(to_python(item));
  return list;
}

template <typename T>
nb::object to_python(const std::optional<T>& item) {
  return item ? to_python(*item) : nb::none();
}

template <Listed Record>
nb::dict keywords_of(const Record& record) {
  nb::dict keywords;
  for_each_field<Record>(
      [&](const char* name, auto get) { keywords[name] = to_python(get(record)); });
  return keywords;
}

// `type` is the name of a record. Its dataclass is named after the last part, without the scope.
nb::object make_dataclass(std::string_view type, const nb::dict& keywords);

template <Listed Record>
nb::object to_python(const Record& record) {
  return make_dataclass(FieldList<Record>::kName, keywords_of(record));
}

}  // namespace stoker::python
