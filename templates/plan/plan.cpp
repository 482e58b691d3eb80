#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/text.hpp"
#include "templates/expression/limits.hpp"
#include "templates/expression/variable.hpp"
#include "templates/manifest/directory.hpp"
#include "templates/manifest/fields.hpp"
#include "templates/manifest/template.hpp"

namespace stoker::templates {
namespace {

Plan::Range read_range(const Json& json) {
  json.allow_keys({"from", "to", "step"});
  Plan::Range range{json.at("from").integer(), json.at("to").integer()};
  if (const Json* step = json.find("step")) {
    range.step = step->integer();
    if (range.step < 1) step->fail(fmt::format("expected at least 1, found {}", range.step));
  }
  if (range.to < range.from) {
    json.fail(fmt::format("\"to\" is {}, which is below \"from\", {}", range.to, range.from));
  }
  return range;
}

Plan::Axis read_axis(const Json& json) {
  Plan::Axis axis{json.key()};
  for (const Json* value : json.items()) {
    if (value->kind() == Json::Kind::object) {
      axis.values.emplace_back(read_range(*value));
    } else {
      axis.values.emplace_back(value->text());
    }
  }
  if (axis.values.empty()) json.fail("the list is empty, so nothing would be compiled");
  return axis;
}

std::vector<std::string> strings_of(const Json& object, std::string_view key) {
  std::vector<std::string> strings;
  for (const Json* item : object.items_of(key)) strings.push_back(item->text());
  return strings;
}

void read_targets(const Json& object, std::vector<std::string>& targets) {
  for (const Json* target : object.items_of("targets"))
    targets.emplace_back(trim(target->string()));
}

// Only a whole plan has a `model`.
void read_facts(const Json& object, Facts& facts, std::string* model = nullptr) {
  for (const Json* fact : object.members_of("device")) {
    if (fact->key() == "model") {
      if (model == nullptr)
        fact->fail(
            "an item cannot have a device model; name the model in the plan's own \"device\"");
      if (!model->empty() && *model != fact->text()) {
        fact->fail(fmt::format("the plan has already set it to {}", *model));
      }
      *model = fact->text();
      continue;
    }
    const std::string name =
        fact->key().starts_with("device.") ? fact->key() : "device." + fact->key();
    if (!is_fact_name(name)) fact->fail("expected a fact's name, such as sm_count");
    const std::int64_t value =
        fact->kind() == Json::Kind::boolean ? fact->boolean() : fact->integer();
    const std::int64_t first = facts.emplace(name, value).first->second;
    if (first != value) fact->fail(fmt::format("the plan has already set it to {}", first));
  }
}

void allow_item_keys(const Json& item, std::vector<std::string> keys) {
  keys.insert(keys.end(), {"format", "targets", "device", "description"});
  item.allow_keys(keys);
}

class PlanReader {
 public:
  explicit PlanReader(fs::path directory) : directory_(std::move(directory)) {}

  // Each value of the file is a list of items, an item, or a plan or a part of one.
  Plan read(const JsonDocument& document) {
    for (const Json* root : document.roots()) {
      if (root->kind() == Json::Kind::object) check_format(*root);
    }
    bool has_kernels = false;
    for (const Json* root : document.roots()) {
      const bool is_items =
          root->kind() == Json::Kind::list ||
          std::ranges::any_of(std::array{"template", "source", "model", "history", "with", "entry"},
                              [&](const char* key) { return root->find(key) != nullptr; });
      if (!is_items) read_settings(*root);
      if (const Json* items = is_items ? root : root->find("kernels")) {
        has_kernels = true;
        for (const Json* item : items->items()) read_item(*item);
      }
    }
    if (!has_kernels) document.roots().front()->fail("\"kernels\" is missing");
    remove_repeats(plan_.targets);
    return std::move(plan_);
  }

 private:
  void read_settings(const Json& json) {
    json.allow_keys({"format", "targets", "device", "kernels", "description", "template", "source",
                     "model", "history"});
    read_targets(json, plan_.targets);
    read_facts(json, plan_.facts, &plan_.device_model);
  }

  void read_item(const Json& json) {
    check_format(json);
    const std::size_t first = plan_.items.size();
    if (json.find("template")) {
      read_sweeps(json);
    } else if (json.find("source")) {
      read_source(json);
    } else if (json.find("model")) {
      read_model(json);
    } else if (json.find("history")) {
      read_history(json);
    } else {
      allow_item_keys(json, {"template", "with", "source", "entry", "flags", "defines",
                             "include_dirs", "link_flags", "name", "model", "history"});
      json.fail("an item needs \"template\", \"source\", \"model\" or \"history\"");
    }
    for (Plan::Item& item : std::span(plan_.items).subspan(first)) {
      read_targets(json, item.targets);
      remove_repeats(item.targets);
      read_facts(json, item.facts);
      item_facts_ += item.facts.size();
      if (item_facts_ > limits::kItemFacts) {
        json.fail(fmt::format(
            "over the limit of {} facts in all items; move them to the plan's own \"device\"",
            limits::kItemFacts));
      }
    }
  }

  std::string template_named(const Json& json) const {
    const std::string& name = json.string();
    const bool is_directory = is_template_path(name) ||
                              (!is_builtin(name) && is_file(directory_ / name / "template.json"));
    return is_directory ? resolve(directory_, name).native() : name;
  }

  void read_model(const Json& json) {
    allow_item_keys(json,
                    {"model", "tp", "ep", "dp", "max_tokens", "max_context", "dtype", "templates"});
    Plan::Model model{.config = resolve(directory_, json.at("model").string())};
    for (const auto& [key, number] : {std::pair{"tp", &model.tp},
                                      {"ep", &model.ep},
                                      {"dp", &model.dp},
                                      {"max_tokens", &model.max_tokens},
                                      {"max_context", &model.max_context}}) {
      if (const Json* given = json.find(key)) *number = given->integer();
    }
    if (const Json* dtype = json.find("dtype")) model.dtype = dtype->string();
    for (const Json* name : json.items_of("templates")) {
      model.templates.push_back(template_named(*name));
    }
    plan_.items.emplace_back(std::move(model));
  }

  void read_history(const Json& json) {
    allow_item_keys(json, {"history"});
    const Json& store = json.at("history");
    if (store.kind() != Json::Kind::boolean) {
      plan_.items.emplace_back(Plan::History{resolve(directory_, store.string())});
    } else if (store.boolean()) {
      plan_.items.emplace_back(Plan::History{});
    }
  }

  void read_sweeps(const Json& json) {
    allow_item_keys(json, {"template", "with"});
    const std::string name = template_named(json.at("template"));
    const Json* with = json.find("with");
    if (with == nullptr) {
      plan_.items.emplace_back(Plan::Sweep{name, {}, json.place()});
      return;
    }
    if (with->items().empty()) with->fail("the list is empty, so nothing would be compiled");
    for (const Json* axes : with->items()) {
      Plan::Sweep sweep{name, {}, axes->place()};
      for (const Json* axis : axes->members()) sweep.with.push_back(read_axis(*axis));
      plan_.items.emplace_back(std::move(sweep));
    }
  }

  bool is_code(const std::string& text) const {
    return looks_like_code(text) && !is_file(directory_ / text);
  }

  void read_source(const Json& json) {
    allow_item_keys(json, {"source", "entry", "flags", "defines", "include_dirs", "link_flags",
                           "signature", "post_hook", "name"});
    Source source{.flags = strings_of(json, "flags"), .link_flags = strings_of(json, "link_flags")};
    const Json& given = json.at("source");
    if (is_code(given.string())) {
      source.text = given.string();
    } else {
      SourceFile file = read_source_file(given, directory_);
      source.text = std::move(file.text);
      source.name = file.path.filename();
      source.include_dirs.push_back(file.path.parent_path());
    }
    if (const Json* entry = json.find("entry")) source.entry = entry->string();
    if (const Json* name = json.find("name")) source.name = name->string();
    if (const Json* signature = json.find("signature")) source.signature = signature->text();
    if (const Json* hook = json.find("post_hook")) {
      source.post_hook = resolve(directory_, hook->string());
    }
    for (const Json* define : defines_of(json)) {
      source.defines.emplace_back(define->key(), define->text());
    }
    add_include_dirs(json, directory_, source.include_dirs);
    plan_.items.emplace_back(std::move(source));
  }

  fs::path directory_;
  Plan plan_;
  std::size_t item_facts_ = 0;
};

}  // namespace

Plan read_plan(const fs::path& file) {
  const JsonDocument document(read_file(file, limits::kPlanBytes), file);
  // A plan that comes through a pipe has no directory of its own.
  const bool has_directory = is_file(file) && file != "/dev/stdin";
  return PlanReader(resolve(has_directory ? file.parent_path() : "", ".")).read(document);
}

Plan parse_plan(std::string_view text) {
  return PlanReader(resolve("", ".")).read(JsonDocument(text, "plan"));
}

}  // namespace stoker::templates
