#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "templates/manifest/template.hpp"
#include "tests/support/check.hpp"

namespace stoker::test {

using templates::Scope;
using templates::Section;
using templates::Template;
using Strings = std::vector<std::string>;

inline const fs::path kExamples = fs::path(STOKER_SOURCE_DIR) / "examples";

inline std::string_view test_type(DType dtype) {
  return dtype == DType::f32 ? "float" : dtype == DType::f16 ? "__half" : "";
}

inline constexpr templates::Dialect kCuda = {Section::cuda, test_type};
inline constexpr templates::Dialect kAscend = {Section::ascend, test_type};

inline Template scale_rows() { return Template::find((kExamples / "scale_rows").native(), {}); }

// A template with these members, and these in its "cuda" section. Each list may be empty.
inline Template make_template(const std::string& members, const std::string& cuda = "",
                              std::string_view source = "") {
  const TempDirectory directory;
  write_file(directory / "k.cu.in", source);
  write_file(directory / "template.json",
             R"({"name": "t", "cuda": {"source": "k.cu.in", )" + cuda + "}, " + members + "}");
  return Template::find(directory.path().native(), {});
}

inline Scope specialized(const Template& kernel, Values values, const Facts& facts = {}) {
  Scope scope = kernel.scope(facts);
  kernel.bind(scope, values);
  kernel.specialize(scope);
  return scope;
}

inline std::string flat(const TextValues& values) {
  std::string text;
  for (const auto& [name, value] : values) text += (text.empty() ? "" : " ") + name + "=" + value;
  return text;
}

// "dtype=f32 cols=8"
inline std::string params_of(const Template& kernel, Values values, const Facts& facts = {}) {
  return flat(kernel.param_texts(specialized(kernel, values, facts)));
}

}  // namespace stoker::test

#define CHECK_REFUSED(action, part) \
  CHECK_CONTAINS(stoker::test::error_of<stoker::InputError>([&] { action; }), part)
