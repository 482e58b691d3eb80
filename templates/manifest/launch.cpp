// The steps of a Template that deal with a call's arguments and its launch shape.

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <numeric>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "templates/expression/scalar.hpp"
#include "templates/manifest/definition.hpp"
#include "templates/manifest/strides.hpp"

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

// "[rows, cols], with cols=8"
std::string expected_text(const Definition& definition, const Scope& scope,
                          const std::vector<Expression>& expressions, std::string_view mark = {}) {
  std::vector<std::string> texts;
  std::uint64_t uses = 0;
  for (const Expression& expression : expressions) {
    texts.push_back(expression.text());
    uses |= expression.uses();
  }
  return fmt::format("[{}{}]{}", mark, join(texts, ", "),
                     definition.symbols.with_values(scope, uses));
}

[[noreturn]] void fail_for_shape(const Definition& definition, const Scope& scope,
                                 const ArgumentSpec& spec, Shape shape) {
  definition.fail(
      fmt::format("tensor '{}' has shape {}; expected {}", spec.name, text_of(shape),
                  expected_text(definition, scope, *spec.shape, spec.has_any_rank ? "*" : "")));
}

[[noreturn]] void fail_for_strides(const Definition& definition, const ArgumentSpec& spec,
                                   const Tensor& tensor, std::string_view expected) {
  std::vector<std::int64_t> strides(tensor.shape().size());
  for (std::size_t axis = 0; axis < strides.size(); ++axis) strides[axis] = tensor.stride(axis);
  definition.fail(
      fmt::format("tensor '{}' is not contiguous: it has shape {} and strides {}; expected {}",
                  spec.name, text_of(tensor.shape()), text_of(strides), expected));
}

void check_strides(const Definition& definition, const ArgumentSpec& spec, const Tensor& tensor) {
  if (tensor.is_dense()) return;
  if (!spec.strides) fail_for_strides(definition, spec, tensor, "a dense, row-major tensor");
  if (!extent_of(tensor)) fail_for_strides(definition, spec, tensor, "strides from 0 up");
  if (spec.access != Access::in && repeats_elements(tensor))
    fail_for_strides(definition, spec, tensor, "an output with memory for each element");
}

DType dtype_of(const Definition& definition, const Scope& scope, const ArgumentSpec& spec) {
  return static_cast<DType>(spec.dtype->value(scope, definition.symbols));
}

// Holds a tensor's dtype, then each of its sizes and strides, to fits(expression, actual value).
template <typename Fits>
void compare(const Definition& definition, const Scope& scope, const ArgumentSpec& spec,
             const Tensor& given, Fits fits) {
  if (!fits(*spec.dtype, Value(given.dtype()))) {
    definition.fail(fmt::format("tensor '{}' has dtype {}; expected {}", spec.name,
                                name_of(given.dtype()),
                                name_of(dtype_of(definition, scope, spec))));
  }
  check_strides(definition, spec, given);
  if (!spec.shape) return;
  const std::size_t rank = spec.shape->size();
  const bool merges = spec.has_any_rank && given.shape().size() + 1 >= rank;
  const std::optional<Tensor> tensor = merges ? with_rank(given, rank) : given;
  if (!tensor && !given.is_dense()) {
    fail_for_strides(definition, spec, given,
                     fmt::format("leading dimensions that can be viewed as one, '{}'",
                                 spec.shape->front().text()));
  }
  const auto size_fits = [&](const Expression& size, std::int64_t actual) {
    return actual >= 0 && fits(size, Value(actual));
  };
  if (!tensor || !std::ranges::equal(*spec.shape, tensor->shape(), size_fits))
    fail_for_shape(definition, scope, spec, given.shape());
  for (std::size_t axis = 0; spec.strides && axis < rank; ++axis) {
    const bool fitted = fits((*spec.strides)[axis], Value(tensor->stride(axis)));
    // A stride that no element depends on may give a dim its value, but contradicts nothing.
    if (fitted || tensor->shape()[axis] == 1 || extent_of(given) == 0) continue;
    fail_for_strides(definition, spec, given,
                     "strides " + expected_text(definition, scope, *spec.strides));
  }
}

// The dims that are a whole entry of the tensor's "strides".
std::uint64_t stride_dims(const Definition& definition, const ArgumentSpec& spec) {
  std::uint64_t slots = 0;
  for (std::size_t axis = 0; spec.strides && axis < spec.strides->size(); ++axis) {
    const auto slot = (*spec.strides)[axis].bare_slot();
    if (slot && definition.symbols[*slot].role == Variable::Role::dim) slots |= bit_of(*slot);
  }
  return slots;
}

// The strides of a tensor that a call does without are 0.
void bind_zeros(Scope& scope, std::uint64_t slots) {
  for (slots &= ~scope.bound; slots != 0; slots &= slots - 1)
    assign(scope, std::countr_zero(slots), 0);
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
  if (!extent_of({nullptr, dtype, shape})) {
    definition.fail(fmt::format("tensor '{}' of shape {} is too large", spec.name, text_of(shape)));
  }
  return {nullptr, dtype, shape};
}

std::size_t wanted_bytes(const Definition& definition, const Scope& scope,
                         const ArgumentSpec& spec) {
  if (!is_wanted(definition, scope, spec)) return 0;
  return *extent_of(wanted_tensor(definition, scope, spec));
}

// Returns the bytes that the kernel may touch. Any dtype and shape will do for a workspace, so that
// one buffer can serve every call.
std::size_t check_given(const Definition& definition, const Scope& scope, const ArgumentSpec& spec,
                        const Tensor* tensor) {
  const std::size_t given = tensor ? extent_of(*tensor).value_or(0) : 0;
  if (spec.access != Access::workspace) {
    check_presence(definition, scope, spec, tensor != nullptr);
    if (tensor) check_tensor(definition, scope, spec, *tensor);
    return given;
  }
  if (tensor) check_strides(definition, spec, *tensor);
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

// The dimensions of a given tensor that the '*' in its shape stands for.
Shape leading_of(const ArgumentSpec& spec, const Tensor& tensor) {
  return tensor.shape().first(tensor.shape().size() + 1 - spec.shape->size());
}

// Puts `leading` in place of the first size, if that keeps the number of elements.
void spread_first_size(std::vector<std::int64_t>& shape, Shape leading) {
  if (std::reduce(leading.begin(), leading.end(), std::int64_t{1}, std::multiplies()) != shape[0] ||
      leading.size() + shape.size() - 1 > Tensor::kMaxRank) {
    return;
  }
  shape.insert(shape.erase(shape.begin()), leading.begin(), leading.end());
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
  std::uint64_t unused_strides = 0;
  match(definition, arguments, [&](const ArgumentSpec& spec, const Argument* argument) {
    if (spec.access == Access::workspace) return;
    if (spec.kind == ArgumentKind::tensor) {
      const Tensor* tensor = present(argument);
      infer_presence(definition, scope, spec, tensor != nullptr);
      if (tensor) infer_from(definition, scope, spec, *tensor);
      if (!tensor) unused_strides |= stride_dims(definition, spec);
    } else if (const auto* value = std::get_if<Value>(argument)) {
      definition.bind(scope, spec.slot, *value);
    }
  });
  bind_zeros(scope, unused_strides);
}

std::uint64_t Template::bind_leading(Scope& scope) const {
  const std::uint64_t before = scope.bound;
  if (!definition_->args) return 0;
  for (const ArgumentSpec& spec : *definition_->args) {
    const auto slot = spec.has_any_rank ? spec.shape->front().bare_slot() : std::nullopt;
    if (slot && !is_bound(scope, *slot) && definition_->symbols[*slot].role == Variable::Role::dim)
      assign(scope, *slot, 1);
  }
  return scope.bound & ~before;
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

void Template::check_overlaps(const std::uint64_t* addresses, const std::uint64_t* extents,
                              const std::int8_t* places,
                              std::span<const Argument> arguments) const {
  for (const DisjointPair& pair : definition_->disjoint_pairs) {
    const std::uint64_t written = addresses[pair.written];
    const std::uint64_t other = addresses[pair.other];
    if (written >= other + extents[pair.other] || other >= written + extents[pair.written])
      continue;
    if (extents[pair.written] == 0 || extents[pair.other] == 0) continue;
    const auto& a = std::get<Tensor>(arguments[places[pair.written]]);
    const auto& b = std::get<Tensor>(arguments[places[pair.other]]);
    if (!(pair.may_coincide && coincide(a, b)) && !interleave(a, b))
      refuse_overlap(*definition_, pair);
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
  const std::uint64_t named_slots = call.bound;
  // Tensors that are made get the leading dimensions of one that is given.
  std::optional<Shape> leading;
  // What only says how the tensors lie in memory is not listed among the values.
  std::uint64_t unlisted = 0;
  for (const auto& [name, tensor] : tensors) {
    const ArgumentSpec& spec = tensor_named(definition, name);
    if (spec.access == Access::workspace) continue;
    infer_presence(definition, call, spec, true);
    infer_from(definition, call, spec, tensor);
    if (spec.has_any_rank && !leading) leading = leading_of(spec, tensor);
  }
  bind_example(call);
  bind_leading(call);
  // A dim for leading dimensions that has no value, not even in the example, stands for none.
  Scope example = base;
  bind_example(example);
  const std::uint64_t without_leading = bind_leading(example) & ~named_slots;
  specialize(call);
  for (const ArgumentSpec& spec : args_of(definition)) {
    const std::uint64_t strides = stride_dims(definition, spec);
    if ((strides & ~call.bound) != 0 && is_wanted(definition, call, spec))
      infer_from(definition, call, spec, wanted_tensor(definition, call, spec));
    unlisted |= strides;
  }
  bind_zeros(call, unlisted);
  if (leading.value_or(Shape()).empty()) unlisted |= without_leading;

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
    if (!given && !is_wanted(definition, call, spec)) continue;
    layout.tensors.push_back(lay_out(definition_, call, spec, given));
    if (!given && spec.has_any_rank &&
        (leading || (spec.shape->front().uses() & without_leading) != 0))
      spread_first_size(layout.tensors.back().shape, leading.value_or(Shape()));
  }
  // A fact is listed only where it is not the device's own.
  std::uint64_t listed = 0;
  for (std::size_t slot = 0; slot < symbols.size(); ++slot) {
    if (!is_bound(base, slot) || base.slots[slot] != call.slots[slot]) listed |= bit_of(slot);
  }
  layout.values = symbols.texts(call, listed & (~unlisted | named_slots));
  return layout;
}

}  // namespace stoker::templates
