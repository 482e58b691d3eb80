#include "runtime/api/python/records.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace stoker::python {
namespace {

template <typename Pairs>
nb::object to_dict(const Pairs& pairs) {
  nb::dict dict;
  for (const auto& [name, value] : pairs) dict[to_python(name)] = to_python(value);
  return dict;
}

nb::object word_for(auto enumerator, std::initializer_list<const char*> words) {
  return nb::str(words.begin()[static_cast<int>(enumerator)]);
}

}  // namespace

Source source_from_python(nb::handle given) {
  const nb::object fields = package_attribute("_interop", "source_fields")(given);
  Source source;
  for_each_field<Source>([&](const char* name, auto get) {
    get(source) = nb::cast<std::remove_reference_t<decltype(get(source))>>(fields[name]);
  });
  return source;
}

nb::object make_dataclass(std::string_view type, const nb::dict& keywords) {
  const std::string name(type.substr(type.rfind(':') + 1));
  return package_attribute("records", name.c_str())(**keywords);
}

nb::object to_python(const TextValues& values) { return to_dict(values); }
nb::object to_python(const Facts& facts) { return to_dict(facts); }
nb::object to_python(const Dim3& extent) { return nb::make_tuple(extent.x, extent.y, extent.z); }
nb::object to_python(Access access) {
  return word_for(access, {"in", "out", "inout", "workspace"});
}
nb::object to_python(ArgumentKind kind) { return word_for(kind, {"tensor", "scalar", "struct"}); }

nb::object to_python(TuneProgress::Stage stage) {
  return word_for(stage, {"compiling", "trying", "deciding"});
}

nb::object to_python(const Binary& binary) {
  nb::dict keywords;
  for_each_field<Binary>([&](const char* name, auto get) {
    if (name != std::string_view("bytes")) keywords[name] = to_python(get(binary));
  });
  keywords["data"] = nb::bytes(binary.bytes.data(), binary.bytes.size());
  return make_dataclass("Binary", keywords);
}

nb::object to_python(const CallLayout::TensorSpec& tensor) {
  return package_attribute("records", "TensorSpec")(
      nb::arg("name") = to_python(tensor.name),
      nb::arg("dtype") = std::string(name_of(tensor.dtype)),
      nb::arg("shape") = nb::tuple(to_python(tensor.shape)),
      nb::arg("access") = to_python(tensor.access));
}

nb::object to_python(const StoreStats::Layer& layer) {
  return make_dataclass("StoreLayer", keywords_of(layer));
}

nb::object to_python(const StoreStats::Jit& jit) {
  return make_dataclass("StoreJit", keywords_of(jit));
}

nb::object to_python(const std::vector<TemplateInfo::Field>& fields) { return to_dict(fields); }

nb::object to_python(const std::vector<TemplateInfo::Arg>& args) {
  nb::dict by_name;
  for (const TemplateInfo::Arg& arg : args) {
    const nb::dict keywords = keywords_of(arg);
    const nb::object name = keywords.attr("pop")("name");
    by_name[name] = make_dataclass("ArgumentInfo", keywords);
  }
  return by_name;
}

}  // namespace stoker::python
