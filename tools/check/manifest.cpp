#include "tools/check/manifest.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "templates/expression/limits.hpp"
#include "templates/manifest/directory.hpp"

namespace stoker::check {

Manifest::Manifest(const KernelOutline& kernel) : file_(kernel.manifest) {
  if (file_.empty()) return;
  text_ = templates::read_template_file(file_, templates::limits::kTemplateBytes);
  document_ = std::make_unique<JsonDocument>(text_, file_);
  section_ = &document_->root().at(kernel.section);
}

Place Manifest::place_of(const Json& json, std::string_view word) const {
  Place place{file_, static_cast<std::uint32_t>(json.line())};
  place.text = split(text_, '\n').at(json.line() - 1);
  const std::size_t found = place.text.find(fmt::format("\"{}\"", word));
  const bool is_there = found != std::string::npos;
  place.column = (is_there ? found : place.text.find_first_not_of(" \t")) + 1;
  place.length = is_there ? word.size() + 2 : 1;
  return place;
}

bool Manifest::has(std::string_view key) const { return section_ && section_->find(key); }

Place Manifest::field(std::string_view key) const {
  if (section_ == nullptr) return {};
  return has(key) ? place_of(section_->at(key), key) : place_of(*section_, section_->key());
}

Place Manifest::args() const {
  const Json* args = document_ ? document_->root().find("args") : nullptr;
  return args ? place_of(*args, "args") : field({});
}

Place Manifest::arg(std::size_t index) const {
  const Json& name = document_->root().items_of("args").at(index)->at("name");
  return place_of(name, name.text());
}

std::optional<std::int64_t> Manifest::limit(std::string_view name, std::string_view which) const {
  for (const std::string_view group : {"dims", "params"}) {
    const Json* all = document_->root().find(group);
    const Json* one = all ? all->find(name) : nullptr;
    if (one == nullptr) continue;
    if (const Json* given = one->find(which)) return parse_integer(given->text());
    if (group == "dims" && which == "min") return 0;
  }
  return std::nullopt;
}

}  // namespace stoker::check
