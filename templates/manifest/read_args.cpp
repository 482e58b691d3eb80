// Reads a template's `args`.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "templates/expression/scalar.hpp"
#include "templates/manifest/reading.hpp"

namespace stoker::templates {
namespace {

class ArgsReader {
 public:
  using Content = ArgumentSpec::Content;

  explicit ArgsReader(Reading& reading) : reading_(reading) {}

  void read(const Json& list) {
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
      if (const Json* map = items[i]->find("map")) {
        args[i].map = read_map(reading_, *map);
        args[i].align = Tensor::kMaxAlignment;
      }
      if (const Json* given = items[i]->find("if")) {
        args[i].condition = reading_.expression(*given, Type::boolean);
      }
      if (const Json* fill = items[i]->find("fill")) {
        vocabulary_.loop_variables = {{"index", Type::integer}, {"random", Type::integer}};
        args[i].fill = Expression::parse(fill->text(), fill->place(), vocabulary_, Type::real);
        vocabulary_.loop_variables.clear();
      }
    }
    read_overlaps(items);
  }

 private:
  void read_shape(const Json& json, ArgumentSpec& spec) {
    const auto items = json.items();
    if (items.size() > Tensor::kMaxRank)
      json.fail(fmt::format("expected 0 to {} sizes, found {}", Tensor::kMaxRank, items.size()));
    std::vector<Expression>& shape = spec.shape.emplace();
    for (const Json* item : items) {
      if (item->kind() != Json::Kind::string || !item->text().starts_with('*')) {
        shape.push_back(reading_.expression(*item, Type::integer));
        continue;
      }
      if (!shape.empty()) item->fail("only the first size can start with '*'");
      spec.has_any_rank = true;
      shape.push_back(reading_.note(Expression::parse(std::string_view(item->text()).substr(1),
                                                      item->place(), vocabulary_, Type::integer)));
    }
  }

  void read_strides(const Json& json, ArgumentSpec& spec) {
    if (spec.access == Access::workspace) json.fail("a workspace is dense");
    if (!spec.shape || spec.shape->size() != json.items().size())
      json.fail("expected one stride for each size of \"shape\"");
    spec.strides = reading_.axes(json, 0, Tensor::kMaxRank);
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
      if (args[i].access == Access::in || args[i].is_persistent()) continue;
      for (std::size_t j = 0; j < args.size(); ++j) {
        const auto either_names = [&](const std::vector<std::uint64_t>& lists) {
          return ((lists[i] & bit_of(j)) | (lists[j] & bit_of(i))) != 0;
        };
        // Two written tensors make one pair, not two.
        const bool is_new = args[j].access == Access::in || j < i;
        const bool is_passed = args[j].kind == ArgumentKind::tensor && !args[j].is_persistent();
        if (!is_passed || !is_new || either_names(may_overlap)) continue;
        result_.disjoint_pairs.push_back(
            {static_cast<std::uint8_t>(i), static_cast<std::uint8_t>(j), either_names(in_place)});
      }
    }
  }

  static Content read_content(const Json* workspace) {
    if (workspace == nullptr || workspace->kind() != Json::Kind::string) return Content::undefined;
    if (workspace->string() == "zeroed") return Content::zeroed;
    if (workspace->string() == "persistent") return Content::persistent;
    if (!Variable{.type = Type::boolean}.read(workspace->string())) {
      workspace->fail(fmt::format(R"(expected true, "zeroed" or "persistent", found "{}")",
                                  workspace->string()));
    }
    return Content::undefined;
  }

  static Access read_access(const Json& json, Content content) {
    Access access = Access::in;
    for (const auto& [key, meaning] : {std::pair{"out", Access::out},
                                       {"inout", Access::inout},
                                       {"workspace", Access::workspace}}) {
      const Json* given = json.find(key);
      const bool has_content = meaning == Access::workspace && content != Content::undefined;
      if (given == nullptr || !(has_content || given->boolean())) continue;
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
      spec.dtype = reading_.expression(*dtype, Type::dtype);
      spec.content = read_content(json.find("workspace"));
      spec.access = read_access(json, spec.content);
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
    spec.dtype = reading_.expression(json.at("scalar"), Type::dtype);
    const auto slot = symbols_.find(spec.name);
    spec.is_implied = slot && symbols_[*slot].role <= Variable::Role::dim;
    if (!spec.is_implied) {
      const Json* preset = json.find("default");
      spec.slot =
          reading_.declare(scalar_variable(symbols_, spec.name, *spec.dtype, preset), json, preset);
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

  static void read_struct(const Json& json, ArgumentSpec& spec) {
    json.allow_keys({"name", "bytes", "align", "description"});
    spec.kind = ArgumentSpec::Kind::bytes;
    spec.size = read_struct_size(json.at("bytes"));
    spec.align = read_align(json, spec.size);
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

  Reading& reading_;
  Template::Definition& result_ = reading_.result;
  Symbols& symbols_ = result_.symbols;
  Vocabulary& vocabulary_ = reading_.vocabulary;
};

}  // namespace

void read_args(Reading& reading, const Json& list) { ArgsReader(reading).read(list); }

ArgumentSpec::Map read_map(Reading& reading, const Json& json) {
  json.allow_keys({"box", "swizzle"});
  ArgumentSpec::Map map{reading.axes(json.at("box"), 1, TensorMapShape::kMaxRank)};
  if (const Json* swizzle = json.find("swizzle"))
    map.swizzle = reading.expression(*swizzle, Type::integer);
  return map;
}

std::uint32_t read_struct_size(const Json& json) {
  const std::int64_t size = json.integer();
  if (size < 1 || size > limits::kStructBytes)
    json.fail(fmt::format("expected 1 to {}, found {}", limits::kStructBytes, size));
  return size;
}

Variable scalar_variable(const Symbols& symbols, std::string name, const Expression& dtype,
                         const Json* preset) {
  Variable scalar{std::move(name), Variable::Role::scalar, Type::real};
  std::vector<std::int64_t> dtypes;
  if (dtype.uses() == 0) dtypes = {dtype.value({}, symbols)};
  if (const auto slot = dtype.bare_slot()) dtypes = symbols[*slot].values;
  const auto all = [&](auto test) {
    return !dtypes.empty() && std::ranges::all_of(dtypes, [&](std::int64_t each) {
      return test(static_cast<DType>(each));
    });
  };
  if (all([](DType each) { return !is_floating(each); })) scalar.type = Type::integer;
  if (all([](DType each) { return each == DType::boolean; })) scalar.type = Type::boolean;
  // An expression's result is signed, so its top bit means a negative number.
  scalar.is_unsigned = all([](DType each) { return each == DType::u64; }) &&
                       (preset == nullptr || read_unsigned(preset->text()));
  return scalar;
}

}  // namespace stoker::templates
