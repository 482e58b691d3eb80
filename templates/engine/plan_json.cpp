// Writes a plan as plan.cpp reads it.

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "templates/engine/template.hpp"

namespace stoker::templates {
namespace {

using Json = nlohmann::ordered_json;

// Bytes that are not UTF-8 become U+FFFD.
std::string line_of(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void set_unless_empty(Json& object, const char* key, const auto& value) {
  if (!value.empty()) object[key] = value;
}

Json json_of(const std::string& text) {
  if (text == "true" || text == "false") return text == "true";
  const auto number = parse_integer(text);
  return number && std::to_string(*number) == text ? Json(*number) : Json(text);
}

Json json_of(const Plan::Range& range) {
  Json object = {{"from", range.from}, {"to", range.to}};
  if (range.step != 1) object["step"] = range.step;
  return object;
}

Json json_of(const Plan::Sweep& sweep) {
  Json with = Json::object();
  for (const auto& [name, values] : sweep.with) {
    Json list = Json::array();
    for (const auto& value : values) {
      list.push_back(std::visit([](const auto& held) { return json_of(held); }, value));
    }
    with[name] = list.size() == 1 ? list[0] : list;
  }
  Json object = {{"template", sweep.template_name}, {"with", with}};
  set_unless_empty(object, "description", sweep.origin);
  return object;
}

Json json_of(const Source& source) {
  Json object = {{"source", source.text}};
  set_unless_empty(object, "entry", source.entry);
  set_unless_empty(object, "flags", source.flags);
  for (const auto& [name, value] : source.defines) object["defines"][name] = value;
  set_unless_empty(object, "include_dirs", source.include_dirs);
  set_unless_empty(object, "link_flags", source.link_flags);
  set_unless_empty(object, "signature", source.signature);
  set_unless_empty(object, "post_hook", source.post_hook);
  set_unless_empty(object, "name", source.name);
  return object;
}

Json json_of(const Plan::Model& model) {
  Json object = {{"model", model.config},
                 {"tp", model.tp},
                 {"ep", model.ep},
                 {"dp", model.dp},
                 {"max_tokens", model.max_tokens}};
  if (model.max_context != 0) object["max_context"] = model.max_context;
  set_unless_empty(object, "dtype", model.dtype);
  set_unless_empty(object, "templates", model.templates);
  return object;
}

Json json_of(const Plan::History& history) {
  return {{"history", history.store.empty() ? Json(true) : Json(history.store)}};
}

void add_destination(Json& object, const std::vector<std::string>& targets, const Facts& facts) {
  set_unless_empty(object, "targets", targets);
  for (const auto& [name, value] : facts) {
    object["device"][name.starts_with("device.") ? name.substr(name.find('.') + 1) : name] = value;
  }
}

}  // namespace

std::string plan_to_json(const Plan& plan) {
  Json settings = Json::object();
  add_destination(settings, plan.targets, plan.facts);
  if (!plan.device_model.empty()) settings["device"]["model"] = plan.device_model;
  std::string text = "{\n";
  for (const auto& setting : settings.items()) {
    text += fmt::format("  \"{}\": {},\n", setting.key(), line_of(setting.value()));
  }
  text += "  \"kernels\": [";
  for (const Plan::Item& item : plan.items) {
    Json object = std::visit([](const auto& held) { return json_of(held); }, item);
    add_destination(object, item.targets, item.facts);
    text += fmt::format("{}\n    {}", &item == plan.items.data() ? "" : ",", line_of(object));
  }
  return text + "\n  ]\n}\n";
}

}  // namespace stoker::templates
