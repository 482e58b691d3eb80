// Writes a plan as plan.cpp reads it.

#include <fmt/core.h>

#include <stoker/error.hpp>

#include "base/ordered_json.hpp"
#include "base/text.hpp"
#include "templates/manifest/fields.hpp"
#include "templates/manifest/template.hpp"

namespace stoker::templates {
namespace {

using OrderedJson = nlohmann::ordered_json;

// Bytes that are not UTF-8 become U+FFFD.
std::string lossy_line_of(const OrderedJson& json) {
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

// Never replaces a byte, since that would change a source's key or break a path.
std::string line_of(const OrderedJson& json) {
  try {
    return json.dump();
  } catch (const OrderedJson::type_error&) {
    throw InputError(fmt::format("JSON cannot hold a source or path that is not UTF-8, as in {}",
                                 printable(lossy_line_of(json))));
  }
}

void set_unless_empty(OrderedJson& object, const char* key, const auto& value) {
  if (!value.empty()) object[key] = value;
}

OrderedJson json_of(const std::string& text) {
  if (text == "true" || text == "false") return text == "true";
  const auto number = parse_integer(text);
  return number && std::to_string(*number) == text ? OrderedJson(*number) : OrderedJson(text);
}

OrderedJson json_of(const Plan::Range& range) {
  OrderedJson object = {{"from", range.from}, {"to", range.to}};
  if (range.step != 1) object["step"] = range.step;
  return object;
}

OrderedJson json_of(const Plan::Sweep& sweep) {
  std::vector<std::pair<std::string, OrderedJson>> with;
  for (const auto& [name, values] : sweep.with) {
    OrderedJson list = OrderedJson::array();
    for (const auto& value : values) {
      list.push_back(std::visit([](const auto& held) { return json_of(held); }, value));
    }
    with.emplace_back(name, list.size() == 1 ? list[0] : list);
  }
  OrderedJson object = {{"template", sweep.template_name}, {"with", object_of(with)}};
  if (!sweep.origin.empty())
    object["description"] = OrderedJson::parse(lossy_line_of(sweep.origin));
  return object;
}

OrderedJson json_of(const Source& source) {
  // The line break keeps text from being read back as a file's name.
  OrderedJson object = {
      {"source", looks_like_code(source.text) ? source.text : source.text + '\n'}};
  set_unless_empty(object, "entry", source.entry);
  set_unless_empty(object, "flags", source.flags);
  set_unless_empty(object, "defines", object_of(source.defines));
  set_unless_empty(object, "include_dirs", source.include_dirs);
  set_unless_empty(object, "link_flags", source.link_flags);
  set_unless_empty(object, "signature", source.signature);
  set_unless_empty(object, "post_hook", source.post_hook);
  set_unless_empty(object, "name", source.name);
  return object;
}

OrderedJson json_of(const Plan::Model& model) {
  OrderedJson object = {{"model", model.config},
                        {"tp", model.tp},
                        {"ep", model.ep},
                        {"dp", model.dp},
                        {"max_tokens", model.max_tokens}};
  if (model.max_context != 0) object["max_context"] = model.max_context;
  set_unless_empty(object, "dtype", model.dtype);
  set_unless_empty(object, "templates", model.templates);
  return object;
}

OrderedJson json_of(const Plan::History& history) {
  return {{"history", history.store.empty() ? OrderedJson(true) : OrderedJson(history.store)}};
}

void add_destination(OrderedJson& object, const std::vector<std::string>& targets,
                     const Facts& facts) {
  set_unless_empty(object, "targets", targets);
  Facts bare;
  for (const auto& [name, value] : facts)
    bare[name.starts_with("device.") ? name.substr(name.find('.') + 1) : name] = value;
  set_unless_empty(object, "device", object_of(bare));
}

}  // namespace

std::string plan_to_json(const Plan& plan) {
  OrderedJson settings = OrderedJson::object();
  add_destination(settings, plan.targets, plan.facts);
  if (!plan.device_model.empty()) settings["device"]["model"] = plan.device_model;
  std::string text = "{\n";
  for (const auto& setting : settings.items()) {
    text += fmt::format("  \"{}\": {},\n", setting.key(), line_of(setting.value()));
  }
  text += "  \"kernels\": [";
  for (const Plan::Item& item : plan.items) {
    OrderedJson object = std::visit([](const auto& held) { return json_of(held); }, item);
    add_destination(object, item.targets, item.facts);
    text += fmt::format("{}\n    {}", &item == plan.items.data() ? "" : ",", line_of(object));
  }
  return text + "\n  ]\n}\n";
}

}  // namespace stoker::templates
