// Template::layout(): the tensors of a call, for a caller that has to make them.

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/text.hpp"
#include "templates/manifest/arguments.hpp"

namespace stoker::templates {
namespace {

using Shape = std::span<const std::int64_t>;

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
    if (spec.kind != ArgumentKind::tensor || spec.is_persistent()) continue;
    if (known.emplace_back(spec.name) == name) return spec;
  }
  definition.fail(unknown_name("tensor", name, known));
}

}  // namespace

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
    if (spec.kind != ArgumentKind::tensor || spec.is_persistent()) continue;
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
  if (call.step != 0) layout.values.emplace_back(kStepName, step_name(call));
  return layout;
}

}  // namespace stoker::templates
