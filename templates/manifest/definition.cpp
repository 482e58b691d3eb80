#include "templates/manifest/definition.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/json.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "templates/expression/limits.hpp"
#include "templates/expression/scalar.hpp"
#include "templates/manifest/directory.hpp"
#include "templates/manifest/fields.hpp"

namespace stoker::templates {
namespace {

using Origin = TextTemplate::Origin;
using Role = Variable::Role;

class DefinitionReader {
 public:
  DefinitionReader(const Json& root, Template::Definition& result)
      : root_(root), result_(result), symbols_(result.symbols), vocabulary_{result.symbols} {}

  // The order gives params the first slots, and the facts in rendered text the next.
  void read() {
    check_format(root_);
    root_.allow_keys({"format", "name", "description", "params", "dims", "require", "args",
                      "example", "fallback", "layers", "cuda", "ascend"});
    const Json* name = root_.find("name");
    result_.name = name ? name->text() : result_.directory.filename().string();
    if (const Json* description = root_.find("description")) {
      result_.description = description->string();
    }

    for (const Json* param : root_.members_of("params")) read_param(*param);
    result_.param_count = symbols_.size();
    read_sections();
    result_.compiled_count = symbols_.size();
    for (const Json* dim : root_.members_of("dims")) read_dim(*dim);
    declare_pass();
    if (const Json* args = root_.find("args")) read_args(*args);

    for (const auto& [slot, json] : defaults_) read_default(slot, *json);
    for (const Json* requirement : root_.items_of("require")) read_requirement(*requirement);
    for (std::size_t i = 0; i < kSectionNames.size(); ++i) {
      if (!result_.sections[i]) continue;
      result_.sections[i]->launch =
          read_launch(root_.at(kSectionNames[i]), static_cast<Section>(i));
    }
    order_defaults();
    read_example();
    read_fallback();
    for (const Json* use : root_.items_of("layers")) {
      result_.layers.push_back(LayerUse::read(*use, symbols_));
    }
  }

 private:
  Expression expression(const Json& json, Type type) {
    return note(read_expression(json, vocabulary_, type));
  }

  Expression note(Expression expression) {
    used_ |= expression.uses();
    return expression;
  }

  std::int64_t typed_value(const Variable& variable, const Json& json) const {
    const auto value = variable.read(json.text());
    if (!value) json.fail(symbols_.refusal(variable, std::string_view(json.text())));
    return *value;
  }

  std::int64_t allowed_value(const Variable& variable, const Json& json) const {
    const std::int64_t value = typed_value(variable, json);
    if (!variable.allows(value))
      json.fail(symbols_.refusal(variable, std::string_view(json.text())));
    return value;
  }

  void read_limits(const Json& json, Variable& variable) const {
    for (const auto& [key, limit] : {std::pair{"min", &variable.min}, {"max", &variable.max}}) {
      const Json* given = json.find(key);
      if (given == nullptr) continue;
      if (variable.type != Type::integer && variable.type != Type::real) {
        given->fail("only an int or a float has a min and a max");
      }
      *limit = typed_value({variable.name, variable.role, variable.type}, *given);
    }
    if (variable.min && variable.max && !variable.allows(*variable.max)) {
      json.fail(
          fmt::format("min is {}, which is above max", symbols_.text(variable, *variable.min)));
    }
  }

  static Type read_type(const Json& json) {
    std::vector<std::string> known;
    for (const Type type : {Type::integer, Type::boolean, Type::real, Type::dtype, Type::word}) {
      if (known.emplace_back(name_of(type)) == json.string()) return type;
    }
    json.fail(unknown_name("type", json.string(), known));
  }

  void read_param(const Json& json) {
    json.allow_keys({"type", "values", "min", "max", "default", "tune", "description"});
    Variable param{json.key(), Role::param, read_type(json.at("type"))};
    const auto listed = json.items_of("values");
    if (listed.empty() && (param.type == Type::word || json.find("values"))) {
      json.fail("\"values\" must list at least one value");
    }
    // A choice whose values are all integers is an integer, so that expressions can compute with
    // it.
    if (param.type == Type::word && std::ranges::all_of(listed, [](const Json* value) {
          return parse_integer(value->text()).has_value();
        })) {
      param.type = Type::integer;
    }
    read_limits(json, param);
    std::vector<std::int64_t> values;
    values.reserve(listed.size());
    for (const Json* value : listed) {
      values.push_back(param.type == Type::word ? symbols_.add_word(value->text())
                                                : allowed_value(param, *value));
    }
    param.values = std::move(values);

    auto& tune = result_.tune.emplace_back();
    for (const Json* value : json.items_of("tune")) tune.push_back(allowed_value(param, *value));
    const std::size_t slot = declare(std::move(param), json);
    if (json.find("default") == nullptr) result_.required |= bit_of(slot);
  }

  void read_dim(const Json& json) {
    json.allow_keys({"min", "max", "description"});
    Variable dim{.name = json.key(), .role = Role::dim, .min = 0};
    read_limits(json, dim);
    declare(std::move(dim), json);
  }

  void declare_pass() {
    for (const std::string_view section : kSectionNames) {
      const Json* json = root_.find(section);
      const Json* passes = json ? json->find("passes") : nullptr;
      if (passes == nullptr || result_.pass_slot) continue;
      result_.pass_slot = symbols_.declare({.name = "pass", .role = Role::dim}, passes->place());
    }
  }

  std::size_t declare(Variable variable, const Json& json) {
    const std::size_t slot = symbols_.declare(std::move(variable), json.place());
    if (const Json* given = json.find("default")) defaults_.emplace_back(slot, given);
    return slot;
  }

  void read_default(std::size_t slot, const Json& json) {
    // A copy, because parsing may declare a fact and so move the variables.
    const Variable variable = symbols_[slot];
    const std::string& text = json.text();
    const bool is_value = json.kind() != Json::Kind::string ||
                          (variable.read(text) && symbols_.find(trim(text)).value_or(slot) == slot);
    result_.defaults[slot] =
        is_value
            ? Expression::constant(variable.type, allowed_value(variable, json), text, json.place())
            : note(Expression::parse(text, json.place(), vocabulary_, &variable));
  }

  void order_defaults() {
    std::vector<std::size_t> path;
    for (const auto& [slot, json] : defaults_) place_default(slot, path);
    std::erase_if(result_.default_order, [&](std::size_t slot) {
      return slot >= result_.param_count && (used_ & bit_of(slot)) == 0;
    });
  }

  void place_default(std::size_t slot, std::vector<std::size_t>& path) {
    const auto& expression = result_.defaults[slot];
    if (!expression || std::ranges::count(result_.default_order, slot) > 0) return;
    if (auto step = std::ranges::find(path, slot); step != path.end()) {
      std::string cycle;
      for (; step != path.end(); ++step) cycle += symbols_[*step].name + " -> ";
      expression->fail(fmt::format("the defaults form a cycle: {}{}", cycle, symbols_[slot].name));
    }
    path.push_back(slot);
    for (std::uint64_t uses = expression->uses(); uses != 0; uses &= uses - 1) {
      place_default(std::countr_zero(uses), path);
    }
    path.pop_back();
    result_.default_order.push_back(slot);
  }

  void read_requirement(const Json& json) {
    json.allow_keys({"that", "else"});
    const Json* message = json.find("else");
    result_.requirements.push_back({expression(json.at("that"), Type::boolean),
                                    message ? message->string() : "a requirement is not met"});
  }

  void read_args(const Json& list) {
    const auto items = list.items();
    if (items.size() > PackedArguments::kCapacity) {
      list.fail(fmt::format("over the limit of {} arguments", PackedArguments::kCapacity));
    }
    auto& args = result_.args.emplace();
    for (const Json* json : items) {
      ArgumentSpec spec = read_arg(*json);
      if (std::ranges::count(args, spec.name, &ArgumentSpec::name) > 0) {
        json->fail(fmt::format("there is already an argument '{}'", spec.name));
      }
      args.push_back(std::move(spec));
    }
    // A shape may name a scalar that comes after its tensor.
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (const Json* shape = items[i]->find("shape")) read_shape(*shape, args[i]);
      if (const Json* strides = items[i]->find("strides")) read_strides(*strides, args[i]);
      if (const Json* map = items[i]->find("map")) read_map(*map, args[i]);
      if (const Json* given = items[i]->find("if")) {
        args[i].condition = expression(*given, Type::boolean);
      }
      if (const Json* fill = items[i]->find("fill")) {
        vocabulary_.loop_variables = {{"index", Type::integer}, {"random", Type::integer}};
        args[i].fill = Expression::parse(fill->text(), fill->place(), vocabulary_, Type::real);
        vocabulary_.loop_variables.clear();
      }
    }
    read_overlaps(items);
  }

  void read_shape(const Json& json, ArgumentSpec& spec) {
    const auto items = json.items();
    if (items.size() > Tensor::kMaxRank)
      json.fail(fmt::format("expected 0 to {} sizes, found {}", Tensor::kMaxRank, items.size()));
    std::vector<Expression>& shape = spec.shape.emplace();
    for (const Json* item : items) {
      if (item->kind() != Json::Kind::string || !item->text().starts_with('*')) {
        shape.push_back(expression(*item, Type::integer));
        continue;
      }
      if (!shape.empty()) item->fail("only the first size can start with '*'");
      spec.has_any_rank = true;
      shape.push_back(note(Expression::parse(std::string_view(item->text()).substr(1),
                                             item->place(), vocabulary_, Type::integer)));
    }
  }

  void read_strides(const Json& json, ArgumentSpec& spec) {
    if (spec.access == Access::workspace) json.fail("a workspace is dense");
    if (!spec.shape || spec.shape->size() != json.items().size())
      json.fail("expected one stride for each size of \"shape\"");
    spec.strides = read_axes(json, 0, Tensor::kMaxRank);
  }

  void read_map(const Json& json, ArgumentSpec& spec) {
    json.allow_keys({"box", "swizzle"});
    if (spec.access == Access::workspace) json.fail("a workspace cannot be passed as a map");
    const auto has_map = [](const ArgumentSpec& other) { return other.map.has_value(); };
    if (std::ranges::count_if(*result_.args, has_map) == PackedArguments::kMostMaps)
      json.fail(fmt::format("over the limit of {} tensor maps", PackedArguments::kMostMaps));
    spec.align = Tensor::kMaxAlignment;
    spec.map = {read_axes(json.at("box"), 1, TensorMapShape::kMaxRank)};
    if (const Json* swizzle = json.find("swizzle"))
      spec.map->swizzle = expression(*swizzle, Type::integer);
  }

  // The tensors that the list `key` of one argument names, with a bit for each of `args`.
  std::uint64_t named_tensors(const Json& json, std::size_t own, std::string_view key) const {
    const std::vector<ArgumentSpec>& args = *result_.args;
    std::vector<std::string> known;
    for (const ArgumentSpec& spec : args) {
      if (spec.kind == ArgumentKind::tensor && &spec != &args[own]) known.push_back(spec.name);
    }
    std::uint64_t named = 0;
    for (const Json* name : json.items_of(key)) {
      if (args[own].access == Access::in)
        name->fail(fmt::format("\"{}\" belongs on the tensor that the kernel writes", key));
      if (std::ranges::count(known, name->string()) == 0)
        name->fail(unknown_name("tensor", name->string(), known));
      named |= bit_of(std::ranges::find(args, name->string(), &ArgumentSpec::name) - args.begin());
    }
    return named;
  }

  void read_overlaps(std::span<const Json* const> items) {
    const std::vector<ArgumentSpec>& args = *result_.args;
    std::vector<std::uint64_t> in_place;
    std::vector<std::uint64_t> may_overlap;
    for (std::size_t i = 0; i < args.size(); ++i) {
      in_place.push_back(named_tensors(*items[i], i, "in_place"));
      may_overlap.push_back(named_tensors(*items[i], i, "may_overlap"));
    }
    for (std::size_t i = 0; i < args.size(); ++i) {
      if (args[i].access == Access::in) continue;
      for (std::size_t j = 0; j < args.size(); ++j) {
        const auto either_names = [&](const std::vector<std::uint64_t>& lists) {
          return ((lists[i] & bit_of(j)) | (lists[j] & bit_of(i))) != 0;
        };
        // Two written tensors make one pair, not two.
        const bool is_new = args[j].access == Access::in || j < i;
        if (args[j].kind != ArgumentKind::tensor || !is_new || either_names(may_overlap)) continue;
        result_.disjoint_pairs.push_back(
            {static_cast<std::uint8_t>(i), static_cast<std::uint8_t>(j), either_names(in_place)});
      }
    }
  }

  static Access read_access(const Json& json) {
    Access access = Access::in;
    for (const auto& [key, meaning] : {std::pair{"out", Access::out},
                                       {"inout", Access::inout},
                                       {"workspace", Access::workspace}}) {
      const Json* given = json.find(key);
      if (given == nullptr || !given->boolean()) continue;
      if (access == Access::inout) given->fail("a workspace cannot be \"inout\"");
      access = meaning;
    }
    if (access == Access::workspace && !json.find("shape")) {
      json.fail("a workspace needs a \"shape\"");
    }
    return access;
  }

  ArgumentSpec read_arg(const Json& json) {
    json.allow_keys({"name", "tensor", "shape", "strides", "map", "out", "inout", "workspace", "if",
                     "fill", "in_place", "may_overlap", "scalar", "default", "bytes", "align",
                     "description"});
    ArgumentSpec spec{json.at("name").string()};
    if (const Json* dtype = json.find("tensor")) {
      json.allow_keys({"name", "tensor", "shape", "strides", "map", "out", "inout", "workspace",
                       "if", "fill", "in_place", "may_overlap", "align", "description"});
      spec.kind = ArgumentSpec::Kind::tensor;
      spec.dtype = expression(*dtype, Type::dtype);
      spec.access = read_access(json);
      spec.align = read_align(json, Tensor::kMaxAlignment);
      if (spec.access == Access::workspace) spec.align = Tensor::kMaxAlignment;
    } else if (json.find("scalar")) {
      read_scalar(json, spec);
    } else if (json.find("bytes")) {
      read_struct(json, spec);
    } else {
      json.fail("an argument needs \"tensor\", \"scalar\" or \"bytes\"");
    }
    return spec;
  }

  void read_scalar(const Json& json, ArgumentSpec& spec) {
    json.allow_keys({"name", "scalar", "default", "description"});
    spec.kind = ArgumentSpec::Kind::scalar;
    spec.dtype = expression(json.at("scalar"), Type::dtype);
    const auto slot = symbols_.find(spec.name);
    spec.is_implied = slot && symbols_[*slot].role <= Role::dim;
    if (!spec.is_implied) {
      spec.slot = declare(scalar_variable(spec, json.find("default")), json);
      return;
    }
    spec.slot = *slot;
    const Variable& source = symbols_[*slot];
    if (source.type >= Type::dtype) {
      json.fail(fmt::format("a scalar cannot take the value of {}, which is a {}", source.title(),
                            name_of(source.type)));
    }
    if (const Json* given = json.find("default")) {
      given->fail(fmt::format("this scalar takes the value of {}, so it cannot have a default",
                              source.title()));
    }
  }

  // A scalar whose dtype may be a floating one is held as a real.
  Variable scalar_variable(const ArgumentSpec& spec, const Json* preset) const {
    Variable scalar{spec.name, Role::scalar, Type::real};
    std::vector<std::int64_t> dtypes;
    if (spec.dtype->uses() == 0) dtypes = {spec.dtype->value({}, symbols_)};
    if (const auto slot = spec.dtype->bare_slot()) dtypes = symbols_[*slot].values;
    const auto all = [&](auto test) {
      return !dtypes.empty() && std::ranges::all_of(dtypes, [&](std::int64_t dtype) {
        return test(static_cast<DType>(dtype));
      });
    };
    if (all([](DType dtype) { return !is_floating(dtype); })) scalar.type = Type::integer;
    if (all([](DType dtype) { return dtype == DType::boolean; })) scalar.type = Type::boolean;
    // An expression's result is signed, so its top bit means a negative number.
    scalar.is_unsigned = all([](DType dtype) { return dtype == DType::u64; }) &&
                         (preset == nullptr || read_unsigned(preset->text()));
    return scalar;
  }

  static void read_struct(const Json& json, ArgumentSpec& spec) {
    json.allow_keys({"name", "bytes", "align", "description"});
    spec.kind = ArgumentSpec::Kind::bytes;
    const std::int64_t size = json.at("bytes").integer();
    if (size < 1 || size > limits::kStructBytes) {
      json.at("bytes").fail(fmt::format("expected 1 to {}, found {}", limits::kStructBytes, size));
    }
    spec.size = size;
    spec.align = read_align(json, size);
  }

  // 0 if there is none.
  static std::uint32_t read_align(const Json& json, std::int64_t multiple) {
    const Json* given = json.find("align");
    if (given == nullptr) return 0;
    const std::int64_t align = given->integer();
    if (align < 1 || !std::has_single_bit<std::uint64_t>(align) || multiple % align != 0) {
      given->fail(
          fmt::format("expected a power of two that divides {}, found {}", multiple, align));
    }
    return align;
  }

  void read_sections() {
    for (const Json* dim : root_.members_of("dims")) vocabulary_.launch_only.push_back(dim->key());
    for (const Json* arg : root_.items_of("args")) {
      const Json* name = arg->find("name");
      if (name && arg->find("scalar")) vocabulary_.launch_only.push_back(name->string());
    }
    if (!root_.find("cuda") && !root_.find("ascend")) {
      root_.fail("a template needs a \"cuda\" or an \"ascend\" section");
    }
    for (std::size_t i = 0; i < kSectionNames.size(); ++i) {
      const Json* json = root_.find(kSectionNames[i]);
      if (json == nullptr) continue;
      if (static_cast<Section>(i) == Section::cuda) {
        json->allow_keys({"source", "entry", "flags", "defines", "include_dirs", "grid", "block",
                          "smem", "cluster", "cooperative", "dependent", "passes"});
      } else {
        json->allow_keys({"source", "entry", "flags", "defines", "include_dirs", "link_flags",
                          "blocks", "ubuf", "passes"});
      }
      result_.sections[i] = SectionSpec{read_code(*json)};
    }
    vocabulary_.launch_only.clear();
  }

  Code read_code(const Json& json) {
    const auto field = [&](const Json& text) {
      return TextTemplate::parse(text.text(), Origin::field, text.place(), vocabulary_);
    };
    SourceFile source = read_source_file(json.at("source"), result_.directory);
    Code code{source.path.filename()};
    code.text = source.path.extension() == ".in"
                    ? TextTemplate::parse(source.text, Origin::file, source.path, vocabulary_)
                    : TextTemplate::plain(std::move(source.text));
    if (const Json* entry = json.find("entry")) code.entry = field(*entry);
    for (const Json* flag : json.items_of("flags")) code.flags.push_back(field(*flag));
    for (const Json* flag : json.items_of("link_flags")) code.link_flags.push_back(field(*flag));
    for (const Json* define : defines_of(json)) {
      code.defines.emplace_back(define->key(), field(*define));
    }
    if (source.path.parent_path() != result_.directory) {
      code.include_dirs.push_back(source.path.parent_path());
    }
    code.include_dirs.push_back(result_.directory);
    add_include_dirs(json, result_.directory, code.include_dirs);
    return code;
  }

  std::vector<Expression> read_axes(const Json& json, std::size_t fewest, std::size_t most) {
    const auto items = json.items();
    if (items.size() < fewest || items.size() > most) {
      json.fail(fmt::format("expected {} to {} sizes, found {}", fewest, most, items.size()));
    }
    std::vector<Expression> axes;
    axes.reserve(items.size());
    for (const Json* item : items) axes.push_back(expression(*item, Type::integer));
    return axes;
  }

  Launch read_launch(const Json& json, Section section) {
    const auto axes = [&](std::string_view key, std::size_t most) {
      const Json* given = json.find(key);
      return given ? read_axes(*given, 1, most) : std::vector<Expression>();
    };
    const auto single = [&](std::string_view key, Type type) {
      const Json* given = json.find(key);
      return given ? std::optional(expression(*given, type)) : std::nullopt;
    };
    if (section == Section::ascend) {
      return {.grid = axes("blocks", 1),
              .shared_bytes = single("ubuf", Type::integer),
              .passes = single("passes", Type::integer)};
    }
    if (json.find("grid") && !json.find("block")) json.fail("\"grid\" needs \"block\" too");
    return {axes("grid", 3),
            axes("block", 3),
            axes("cluster", 3),
            single("smem", Type::integer),
            single("cooperative", Type::boolean),
            single("dependent", Type::boolean),
            single("passes", Type::integer)};
  }

  // The slot that a member names, which must be among the first `count`.
  std::size_t slot_named(const Json& member, std::size_t count, std::string_view what) const {
    const std::size_t slot = symbols_.find(member.key()).value_or(count);
    if (slot < count) return slot;
    std::vector<std::string> known = symbols_.names();
    known.resize(count);
    member.fail(unknown_name(what, member.key(), known));
  }

  void read_example() {
    for (const Json* member : root_.members_of("example")) {
      const std::size_t slot = slot_named(*member, symbols_.size(), "name");
      assign(result_.example, slot, allowed_value(symbols_[slot], *member));
    }
  }

  void read_fallback() {
    for (const Json* member : root_.members_of("fallback")) {
      const std::size_t slot = slot_named(*member, result_.param_count, "param");
      Variable unlimited = symbols_[slot];
      unlimited.min = unlimited.max = std::nullopt;
      assign(result_.fallback, slot, allowed_value(unlimited, *member));
    }
    // A default that names a dim could give a launch another value than its kernel was built with.
    const std::uint64_t compiled = bit_of(result_.compiled_count) - 1;
    std::uint64_t changed = result_.fallback.bound;
    for (const std::size_t slot : result_.default_order) {
      if (slot >= result_.param_count || is_bound(result_.fallback, slot)) continue;
      const std::uint64_t uses = result_.defaults[slot]->uses();
      if ((uses & changed) == 0 || (uses & ~compiled) != 0) continue;
      result_.fallback_order.push_back(slot);
      changed |= bit_of(slot);
    }
  }

  const Json& root_;
  Template::Definition& result_;
  Symbols& symbols_;
  Vocabulary vocabulary_;
  std::vector<std::pair<std::size_t, const Json*>> defaults_;
  std::uint64_t used_ = 0;  // The slots that expressions name.
};

}  // namespace

Template::Definition Template::Definition::read(const fs::path& manifest) {
  const JsonDocument document(read_template_file(manifest, limits::kTemplateBytes), manifest);
  Definition definition;
  definition.manifest = manifest;
  definition.directory = manifest.parent_path();
  DefinitionReader(document.root(), definition).read();
  return definition;
}

}  // namespace stoker::templates
