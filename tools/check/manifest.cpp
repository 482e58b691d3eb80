#include "tools/check/manifest.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "templates/expression/limits.hpp"
#include "templates/manifest/directory.hpp"
#include "templates/manifest/fields.hpp"

namespace stoker::check {

Manifest::Manifest(const KernelOutline& kernel) : file_(kernel.manifest) {
  if (file_.empty()) return;
  text_ = templates::read_template_file(file_, templates::limits::kTemplateBytes);
  document_ = std::make_unique<JsonDocument>(text_, file_);
  section_ = step_ = &document_->root().at(kernel.section);
  for (const Json* step : section_->items_of("steps")) {
    if (step->at("name").string() == kernel.step) step_ = step;
  }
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

const Json* Manifest::find(std::string_view key) const {
  return section_ ? templates::Overlay{*step_, section_}.find(key) : nullptr;
}

bool Manifest::has(std::string_view key) const { return find(key) != nullptr; }

Place Manifest::field(std::string_view key) const {
  if (section_ == nullptr) return {};
  return has(key) ? place_of(*find(key), key) : place_of(*step_, step_->key());
}

Place Manifest::args() const {
  const Json* args = document_ ? document_->root().find("args") : nullptr;
  return args && !has("args") ? place_of(*args, "args") : field("args");
}

Place Manifest::arg(std::size_t index) const {
  const Json& item =
      *(has("args") ? *find("args") : document_->root().at("args")).items().at(index);
  const Json* name = item.kind() == Json::Kind::object ? item.find("name") : &item;
  return name ? place_of(*name, name->text()) : place_of(item, {});
}

std::optional<std::int64_t> Manifest::limit(std::string_view name, std::string_view which) const {
  const Json& root = document_->root();
  for (const Json* all : {root.find("dims"), section_->find("params"), root.find("params")}) {
    const Json* one = all ? all->find(name) : nullptr;
    if (one == nullptr) continue;
    if (const Json* given = one->find(which)) return parse_integer(given->text());
    if (all->key() == "dims" && which == "min") return 0;
  }
  return std::nullopt;
}

}  // namespace stoker::check
