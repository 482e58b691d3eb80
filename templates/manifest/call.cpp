// The parts of a Template that take a call's list of arguments.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "templates/manifest/arguments.hpp"
#include "templates/manifest/strides.hpp"

namespace stoker::templates {
namespace {

// A packed scalar is the first bytes of its 64-bit storage.
static_assert(std::endian::native == std::endian::little);

// How many of the call's tensors are left for the optional ones.
std::ptrdiff_t spare_tensors(const Definition& definition, std::span<const Argument> arguments) {
  const auto is_required = [](const ArgumentSpec& spec) {
    return spec.kind == ArgumentKind::tensor && !spec.condition && !spec.is_persistent();
  };
  return std::ranges::count(arguments, static_cast<std::size_t>(ArgumentKind::tensor),
                            &Argument::index) -
         std::ranges::count_if(args_of(definition), is_required);
}

// Calls visit(spec, argument) for each of `args`. The argument is of the spec's kind, or null for
// a persistent workspace, and for a scalar or an optional tensor that the call leaves out.
template <typename Visit>
void match(const Definition& definition, std::span<const Argument> arguments, Visit visit) {
  std::size_t next = 0;
  std::ptrdiff_t spare = spare_tensors(definition, arguments);
  for (const ArgumentSpec& spec : args_of(definition)) {
    const Argument* argument = next < arguments.size() ? &arguments[next] : nullptr;
    const bool is_skipped = spec.is_persistent() || (spec.condition && spare-- <= 0);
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

// Null where the call leaves the tensor out, or only holds its place.
const Tensor* present(const Argument* argument) {
  const auto* tensor = std::get_if<Tensor>(argument);
  return tensor != nullptr && !tensor->is_absent() ? tensor : nullptr;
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

void Template::pack(const Scope& scope, std::span<const Argument> arguments,
                    PackedArguments& packed) const {
  const Definition& definition = *definition_;
  packed.count = packed.inputs = packed.zeroed = packed.persistent = 0;
  match(definition, arguments, [&](const ArgumentSpec& spec, const Argument* argument) {
    const std::size_t i = packed.count++;
    packed.pointers[i] = &packed.storage[i];
    packed.extents[i] = 0;
    const bool is_stored = argument == nullptr || std::holds_alternative<Value>(*argument);
    packed.places[i] = static_cast<std::int8_t>(is_stored ? -1 : argument - arguments.data());
    if (spec.kind == ArgumentKind::tensor) {
      const Tensor* tensor = present(argument);
      packed.extents[i] = spec.is_persistent() ? wanted_bytes(definition, scope, spec)
                                               : check_given(definition, scope, spec, tensor);
      if (packed.extents[i] != 0) {
        if (tensor) check_address(definition, spec, *tensor);
        if (spec.access == Access::in) packed.inputs |= bit_of(i);
        if (spec.content == ArgumentSpec::Content::zeroed) packed.zeroed |= bit_of(i);
        if (spec.is_persistent()) packed.persistent |= bit_of(i);
      }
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
    if (spec.access == Access::workspace && !spec.is_persistent())
      sizes.push_back(wanted_bytes(*definition_, scope, spec));
  }
  return sizes;
}

}  // namespace stoker::templates
