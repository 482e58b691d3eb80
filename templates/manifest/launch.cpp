// The steps of a Template that deal with a call's arguments and its launch shape.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <limits>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "templates/expression/scalar.hpp"
#include "templates/manifest/definition.hpp"

namespace stoker::templates {
namespace {

using Definition = Template::Definition;
using Shape = std::span<const std::int64_t>;

// A packed scalar is the first bytes of its 64-bit storage.
static_assert(std::endian::native == std::endian::little);

// In the order of both ArgumentKind and Argument.
constexpr std::array<std::string_view, 3> kKindNames = {"tensor", "scalar", "struct"};

std::string text_of(Shape shape) {
  std::vector<std::string> sizes;
  for (const std::int64_t size : shape) sizes.push_back(std::to_string(size));
  return fmt::format("[{}]", join(sizes, ", "));
}

const std::vector<ArgumentSpec>& args_of(const Definition& definition) {
  if (!definition.args) {
    definition.fail("the template has no \"args\", so its kernel takes raw arguments only");
  }
  return *definition.args;
}

[[noreturn]] void fail_for_call(const Definition& definition, std::string_view problem) {
  std::vector<std::string> wanted;
  for (const ArgumentSpec& spec : *definition.args) {
    if (spec.is_implied) continue;
    wanted.push_back(fmt::format("{} {}{}", kKindNames[static_cast<int>(spec.kind)], spec.name,
                                 spec.condition ? " if " + spec.condition->text() : ""));
  }
  definition.fail(fmt::format("{}; a call takes ({})", problem, join(wanted, ", ")));
}

// How many of the call's tensors are left for the optional ones.
std::ptrdiff_t spare_tensors(const Definition& definition, std::span<const Argument> arguments) {
  const auto is_required = [](const ArgumentSpec& spec) {
    return spec.kind == ArgumentKind::tensor && !spec.condition;
  };
  return std::ranges::count(arguments, static_cast<std::size_t>(ArgumentKind::tensor),
                            &Argument::index) -
         std::ranges::count_if(args_of(definition), is_required);
}

// Calls visit(spec, argument) for each of `args`. The argument is of the spec's kind, or null for
// a scalar or an optional tensor that the call leaves out.
template <typename Visit>
void match(const Definition& definition, std::span<const Argument> arguments, Visit visit) {
  std::size_t next = 0;
  std::ptrdiff_t spare = spare_tensors(definition, arguments);
  for (const ArgumentSpec& spec : args_of(definition)) {
    const Argument* argument = next < arguments.size() ? &arguments[next] : nullptr;
    const bool is_skipped = spec.condition && spare-- <= 0;
    if (argument && !is_skipped && !spec.is_implied &&
        argument->index() == static_cast<std::size_t>(spec.kind)) {
      ++next;
      visit(spec, argument);
    } else if (is_skipped || spec.kind == ArgumentKind::scalar) {
      visit(spec, nullptr);
    } else if (argument) {
      fail_for_call(definition, fmt::format("argument '{}' cannot be a {}", spec.name,
                                            kKindNames[argument->index()]));
    } else {
      fail_for_call(definition, fmt::format("argument '{}' is missing", spec.name));
    }
  }
  if (next < arguments.size()) {
    fail_for_call(definition, fmt::format("argument {} of {}, a {}, has no place", next + 1,
                                          arguments.size(), kKindNames[arguments[next].index()]));
  }
}

[[noreturn]] void fail_for_shape(const Definition& definition, const Scope& scope,
                                 const ArgumentSpec& spec, Shape shape) {
  std::vector<std::string> sizes;
  std::uint64_t uses = 0;
  for (const Expression& size : *spec.shape) {
    sizes.push_back(size.text());
    uses |= size.uses();
  }
  definition.fail(fmt::format("tensor '{}' has shape {}; expected [{}]{}", spec.name,
                              text_of(shape), join(sizes, ", "),
                              definition.symbols.with_values(scope, uses)));
}

DType dtype_of(const Definition& definition, const Scope& scope, const ArgumentSpec& spec) {
  return static_cast<DType>(spec.dtype->value(scope, definition.symbols));
}

// Holds a tensor's dtype, then each of its sizes, to fits(expression, actual value).
template <typename Fits>
void compare(const Definition& definition, const Scope& scope, const ArgumentSpec& spec,
             const Tensor& tensor, Fits fits) {
  if (!fits(*spec.dtype, Value(tensor.dtype()))) {
    definition.fail(fmt::format("tensor '{}' has dtype {}; expected {}", spec.name,
                                name_of(tensor.dtype()),
                                name_of(dtype_of(definition, scope, spec))));
  }
  if (!spec.shape) return;
  const Shape shape = tensor.shape();
  const auto size_fits = [&](const Expression& size, std::int64_t actual) {
    return actual >= 0 && fits(size, Value(actual));
  };
  if (!std::ranges::equal(*spec.shape, shape, size_fits)) {
    fail_for_shape(definition, scope, spec, shape);
  }
}

void check_tensor(const Definition& definition, const Scope& scope, const ArgumentSpec& spec,
                  const Tensor& tensor) {
  compare(definition, scope, spec, tensor, [&](const Expression& expression, const Value& actual) {
    return expression.value(scope, definition.symbols) == actual.integer();
  });
}

// Null where the call leaves the tensor out, or only holds its place.
const Tensor* present(const Argument* argument) {
  const auto* tensor = std::get_if<Tensor>(argument);
  return tensor != nullptr && !tensor->is_absent() ? tensor : nullptr;
}

bool is_wanted(const Definition& definition, const Scope& scope, const ArgumentSpec& spec) {
  return !spec.condition || spec.condition->value(scope, definition.symbols) != 0;
}

void check_presence(const Definition& definition, const Scope& scope, const ArgumentSpec& spec,
                    bool is_given) {
  if (is_given == is_wanted(definition, scope, spec)) return;
  if (!spec.condition)
    fail_for_call(definition, fmt::format("argument '{}' is missing", spec.name));
  definition.fail(fmt::format("tensor '{}' is {}, but '{}' is {}{}", spec.name,
                              is_given ? "given" : "missing", spec.condition->text(), !is_given,
                              definition.symbols.with_values(scope, spec.condition->uses())));
}

// A condition that is a bool param and nothing else says whether the tensor is given.
void infer_presence(const Definition& definition, Scope& scope, const ArgumentSpec& spec,
                    bool is_given) {
  const auto slot = spec.condition ? spec.condition->bare_slot() : std::nullopt;
  if (slot && definition.symbols[*slot].type == Type::boolean && !is_bound(scope, *slot)) {
    definition.bind(scope, *slot, is_given);
  }
  if (!spec.condition || (spec.condition->uses() & ~scope.bound) == 0) {
    check_presence(definition, scope, spec, is_given);
  }
}

// Binds each bare name that has no value yet. Checks what it can already, so that a wrong call is
// refused before it costs a compile.
void infer_from(const Definition& definition, Scope& scope, const ArgumentSpec& spec,
                const Tensor& tensor) {
  const Symbols& symbols = definition.symbols;
  compare(definition, scope, spec, tensor, [&](const Expression& expression, const Value& actual) {
    if ((expression.uses() & ~scope.bound) == 0) {
      return expression.value(scope, symbols) == actual.integer();
    }
    const auto slot = expression.bare_slot();
    if (!slot || symbols[*slot].role == Variable::Role::fact) return true;
    if (!symbols[*slot].allows(actual.integer())) {
      definition.fail(
          fmt::format("tensor '{}': {}", spec.name, symbols.refusal(symbols[*slot], actual)));
    }
    assign(scope, *slot, actual.integer());
    return true;
  });
}

std::int64_t scalar_value(const Definition& definition, const Scope& scope,
                          const ArgumentSpec& spec) {
  if (is_bound(scope, spec.slot)) return scope.slots[spec.slot];
  const auto& expression = definition.defaults[spec.slot];
  if (!expression) definition.fail("no value for " + definition.symbols[spec.slot].title());
  return expression->value(scope, definition.symbols);
}

std::uint64_t encode(const Definition& definition, const ArgumentSpec& spec, std::int64_t value,
                     DType dtype) {
  const Variable& variable = definition.symbols[spec.slot];
  if (variable.is_unsigned) return value;
  const auto bits = variable.type == Type::real ? encode_real(as_real(value), dtype)
                                                : encode_integer(value, dtype);
  if (!bits) {
    definition.fail(fmt::format("scalar '{}' is {}, which does not fit {}", spec.name,
                                definition.symbols.text(variable, value), name_of(dtype)));
  }
  return *bits;
}

std::int64_t size_within(const Expression& expression, const Scope& scope, const Symbols& symbols,
                         std::int64_t least, std::int64_t most) {
  const std::int64_t size = expression.value(scope, symbols);
  if (size < least || size > most) {
    expression.fail(fmt::format("'{}' is {}{}; expected {} to {}", expression.text(), size,
                                symbols.with_values(scope, expression.uses()), least, most));
  }
  return size;
}

// std::nullopt if the count overflows.
std::optional<std::size_t> bytes_of(DType dtype, Shape shape) {
  std::int64_t bits = bits_of(dtype);
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bits, size, &bits)) return std::nullopt;
  }
  return (static_cast<std::size_t>(bits) + 7) / 8;
}

// A tensor of the dtype and shape that the template asks for, with no memory.
Tensor wanted_tensor(const Definition& definition, const Scope& scope, const ArgumentSpec& spec) {
  if (!spec.shape) {
    definition.fail(fmt::format("tensor '{}' has no \"shape\", so it must be given", spec.name));
  }
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  std::array<std::int64_t, Tensor::kMaxRank> sizes;
  std::ranges::transform(*spec.shape, sizes.begin(), [&](const Expression& size) {
    return size_within(size, scope, definition.symbols, 0, kMost);
  });
  const Shape shape(sizes.data(), spec.shape->size());
  const DType dtype = dtype_of(definition, scope, spec);
  if (!bytes_of(dtype, shape)) {
    definition.fail(fmt::format("tensor '{}' of shape {} is too large", spec.name, text_of(shape)));
  }
  return {nullptr, dtype, shape};
}

std::size_t wanted_bytes(const Definition& definition, const Scope& scope,
                         const ArgumentSpec& spec) {
  if (!is_wanted(definition, scope, spec)) return 0;
  const Tensor tensor = wanted_tensor(definition, scope, spec);
  return *bytes_of(tensor.dtype(), tensor.shape());
}

// Returns the bytes that the kernel may touch. Any dtype and shape will do for a workspace, so that
// one buffer can serve every call.
std::size_t check_given(const Definition& definition, const Scope& scope, const ArgumentSpec& spec,
                        const Tensor* tensor) {
  const std::size_t given = tensor ? bytes_of(tensor->dtype(), tensor->shape()).value_or(0) : 0;
  if (spec.access != Access::workspace) {
    check_presence(definition, scope, spec, tensor != nullptr);
    if (tensor) check_tensor(definition, scope, spec, *tensor);
    return given;
  }
  const std::size_t wanted = wanted_bytes(definition, scope, spec);
  if (given < wanted) {
    definition.fail(
        fmt::format("workspace '{}' has {} bytes; expected at least {}", spec.name, given, wanted));
  }
  return wanted;
}

void check_address(const Definition& definition, const ArgumentSpec& spec, const Tensor& tensor) {
  if (tensor.data() == nullptr)
    definition.fail(fmt::format("tensor '{}' has no memory: its address is null", spec.name));
  if (spec.align == 0 || reinterpret_cast<std::uintptr_t>(tensor.data()) % spec.align == 0) return;
  definition.fail(
      fmt::format("tensor '{}' must start at a multiple of {} bytes", spec.name, spec.align));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_overlap(const Definition& definition,
                                                           const DisjointPair& pair) {
  const std::vector<ArgumentSpec>& args = args_of(definition);
  definition.fail(fmt::format(
      "tensor '{}' is written, but overlaps '{}'; {}", args[pair.written].name,
      args[pair.other].name,
      pair.may_coincide ? "pass exactly the same memory for both, or separate memory"
                        : "pass separate memory. If the kernel allows it, its template can say so "
                          "with \"in_place\" or \"may_overlap\""));
}

CallLayout::TensorSpec lay_out(const std::shared_ptr<const Definition>& definition,
                               const Scope& scope, const ArgumentSpec& spec, const Tensor* given) {
  if (given) check_given(*definition, scope, spec, given);
  const Tensor tensor = given ? *given : wanted_tensor(*definition, scope, spec);
  CallLayout::TensorSpec result{
      spec.name, tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}, spec.access};
  if (!spec.fill) return result;
  result.fill = [definition, &spec, element = scope](std::int64_t index,
                                                     std::int64_t random) mutable {
    assign(element, kFillIndex, index);
    assign(element, kFillRandom, random);
    return as_real(spec.fill->value(element, definition->symbols));
  };
  return result;
}

const ArgumentSpec& tensor_named(const Definition& definition, const std::string& name) {
  std::vector<std::string> known;
  for (const ArgumentSpec& spec : args_of(definition)) {
    if (spec.kind == ArgumentKind::tensor && known.emplace_back(spec.name) == name) return spec;
  }
  definition.fail(unknown_name("tensor", name, known));
}

}  // namespace

void Template::infer(Scope& scope, std::span<const Argument> arguments) const {
  const Definition& definition = *definition_;
  match(definition, arguments, [&](const ArgumentSpec& spec, const Argument* argument) {
    if (spec.access == Access::workspace) return;
    if (spec.kind == ArgumentKind::tensor) {
      const Tensor* tensor = present(argument);
      infer_presence(definition, scope, spec, tensor != nullptr);
      if (tensor) infer_from(definition, scope, spec, *tensor);
    } else if (const auto* value = std::get_if<Value>(argument)) {
      definition.bind(scope, spec.slot, *value);
    }
  });
}

int Template::passes(const Scope& scope, Section section) const {
  const auto& passes = definition_->section(section).launch.passes;
  return passes ? size_within(*passes, scope, definition_->symbols, 0, limits::kPasses) : 1;
}

void Template::set_pass(Scope& scope, int pass) const {
  if (definition_->pass_slot) assign(scope, *definition_->pass_slot, pass);
}

void Template::shape_launch(const Scope& scope, Section section, LaunchConfig& config) const {
  const Symbols& symbols = definition_->symbols;
  const Launch& launch = definition_->section(section).launch;
  if (launch.grid.empty()) {
    definition_->fail(fmt::format("the template has no \"{}\", so a launch must give its own shape",
                                  section == Section::cuda ? "grid" : "blocks"));
  }
  const auto size = [&](const Expression& expression, std::int64_t least) -> std::uint32_t {
    return size_within(expression, scope, symbols, least,
                       std::numeric_limits<std::uint32_t>::max());
  };
  const auto extent = [&](const std::vector<Expression>& axes, std::int64_t least) {
    const auto axis = [&](std::size_t i) { return i < axes.size() ? size(axes[i], least) : 1; };
    return Dim3{axis(0), axis(1), axis(2)};
  };
  const auto holds = [&](const std::optional<Expression>& mode) {
    return mode && mode->value(scope, symbols) != 0;
  };
  config.grid = extent(launch.grid, 0);
  // An empty launch may have an empty block too, as with "min(rows, 128)".
  const bool is_empty = config.grid.x == 0 || config.grid.y == 0 || config.grid.z == 0;
  config.block = extent(launch.block, is_empty ? 0 : 1);
  config.cluster = extent(launch.cluster, is_empty ? 0 : 1);
  config.shared_bytes = launch.shared_bytes ? size(*launch.shared_bytes, 0) : 0;
  config.cooperative = config.cooperative || holds(launch.cooperative);
  // Only the template knows whether its kernel waits for the one before it.
  if (launch.dependent) config.dependent = holds(launch.dependent);
}

void Template::pack(const Scope& scope, std::span<const Argument> arguments,
                    PackedArguments& packed) const {
  const Definition& definition = *definition_;
  packed.count = 0;
  match(definition, arguments, [&](const ArgumentSpec& spec, const Argument* argument) {
    const std::size_t i = packed.count++;
    packed.pointers[i] = &packed.storage[i];
    packed.extents[i] = 0;
    const bool is_stored = argument == nullptr || std::holds_alternative<Value>(*argument);
    packed.places[i] = static_cast<std::int8_t>(is_stored ? -1 : argument - arguments.data());
    if (spec.kind == ArgumentKind::tensor) {
      const Tensor* tensor = present(argument);
      packed.extents[i] = check_given(definition, scope, spec, tensor);
      if (packed.extents[i] != 0) check_address(definition, spec, *tensor);
      packed.storage[i] = reinterpret_cast<std::uintptr_t>(tensor ? tensor->data() : nullptr);
      packed.sizes[i] = sizeof(void*);
    } else if (const auto* bytes = std::get_if<Bytes>(argument)) {
      if (bytes->size != spec.size || bytes->data == nullptr) {
        definition.fail(fmt::format("struct '{}' has {} bytes; expected {}", spec.name,
                                    bytes->data ? bytes->size : 0, spec.size));
      }
      packed.pointers[i] = bytes->data;
      packed.sizes[i] = spec.size;
    } else {
      const DType dtype = dtype_of(definition, scope, spec);
      const std::int64_t value = argument ? definition.accept(spec.slot, std::get<Value>(*argument))
                                          : scalar_value(definition, scope, spec);
      packed.storage[i] = encode(definition, spec, value, dtype);
      packed.sizes[i] = (bits_of(dtype) + 7) / 8;
    }
  });
}

void Template::check_overlaps(const std::uint64_t* addresses, const std::uint64_t* extents) const {
  for (const DisjointPair& pair : definition_->disjoint_pairs) {
    const std::uint64_t written = addresses[pair.written];
    const std::uint64_t other = addresses[pair.other];
    if (written >= other + extents[pair.other] || other >= written + extents[pair.written])
      continue;
    const bool coincide = written == other && extents[pair.written] == extents[pair.other];
    const bool is_empty = extents[pair.written] == 0 || extents[pair.other] == 0;
    if (!is_empty && !(coincide && pair.may_coincide)) refuse_overlap(*definition_, pair);
  }
}

std::vector<std::size_t> Template::workspace_bytes(const Scope& scope) const {
  std::vector<std::size_t> sizes;
  for (const ArgumentSpec& spec : args_of(*definition_)) {
    if (spec.access == Access::workspace) sizes.push_back(wanted_bytes(*definition_, scope, spec));
  }
  return sizes;
}

CallLayout Template::layout(const Facts& facts, Values values,
                            std::span<const NamedTensor> tensors) const {
  const Definition& definition = *definition_;
  const Symbols& symbols = definition.symbols;
  const Scope base = scope(facts);
  Scope call = base;
  bind(call, values);
  for (const auto& [name, tensor] : tensors) {
    const ArgumentSpec& spec = tensor_named(definition, name);
    if (spec.access == Access::workspace) continue;
    infer_presence(definition, call, spec, true);
    infer_from(definition, call, spec, tensor);
  }
  bind_example(call);
  specialize(call);

  CallLayout layout;
  for (const ArgumentSpec& spec : args_of(definition)) {
    if (spec.kind != ArgumentKind::scalar) continue;
    assign(call, spec.slot, scalar_value(definition, call, spec));
    encode(definition, spec, call.slots[spec.slot], dtype_of(definition, call, spec));
  }
  for (const ArgumentSpec& spec : args_of(definition)) {
    if (spec.kind != ArgumentKind::tensor) continue;
    const auto named = std::ranges::find(tensors, spec.name, &NamedTensor::name);
    const Tensor* given = named == tensors.end() ? nullptr : &named->tensor;
    if (given || is_wanted(definition, call, spec)) {
      layout.tensors.push_back(lay_out(definition_, call, spec, given));
    }
  }
  // A fact is listed only where it is not the device's own.
  std::uint64_t listed = 0;
  for (std::size_t slot = 0; slot < symbols.size(); ++slot) {
    if (!is_bound(base, slot) || base.slots[slot] != call.slots[slot]) listed |= bit_of(slot);
  }
  layout.values = symbols.texts(call, listed);
  return layout;
}

}  // namespace stoker::templates
