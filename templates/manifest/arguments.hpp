#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "templates/manifest/definition.hpp"

// What one of a template's `args` asks of a call. Each function throws InputError.

namespace stoker::templates {

using Definition = Template::Definition;

// In the order of both ArgumentKind and Argument.
inline constexpr std::array<std::string_view, 3> kKindNames = {"tensor", "scalar", "struct"};

const std::vector<ArgumentSpec>& args_of(const Definition& definition);
// Adds the list of arguments that a call takes.
[[noreturn]] void fail_for_call(const Definition& definition, std::string_view problem);

DType dtype_of(const Definition& definition, const Scope& scope, const ArgumentSpec& spec);
std::int64_t size_within(const Expression& expression, const Scope& scope, const Symbols& symbols,
                         std::int64_t least, std::int64_t most);

// Whether the tensor's condition holds.
bool is_wanted(const Definition& definition, const Scope& scope, const ArgumentSpec& spec);
// A tensor of the dtype and shape that the template asks for, with no memory.
Tensor wanted_tensor(const Definition& definition, const Scope& scope, const ArgumentSpec& spec);
std::size_t wanted_bytes(const Definition& definition, const Scope& scope,
                         const ArgumentSpec& spec);
// Returns the bytes that the kernel may touch. Any dtype and shape will do for a workspace, so that
// one buffer can serve every call.
std::size_t check_given(const Definition& definition, const Scope& scope, const ArgumentSpec& spec,
                        const Tensor* tensor);

// A condition that is a bool param and nothing else says whether the tensor is given.
void infer_presence(const Definition& definition, Scope& scope, const ArgumentSpec& spec,
                    bool is_given);
// Binds each bare name that has no value yet. Checks what it can already, so that a wrong call is
// refused before it costs a compile.
void infer_from(const Definition& definition, Scope& scope, const ArgumentSpec& spec,
                const Tensor& tensor);
// The dims that are a whole entry of the tensor's "strides".
std::uint64_t stride_dims(const Definition& definition, const ArgumentSpec& spec);
// The strides of a tensor that a call does without are 0.
void bind_zeros(Scope& scope, std::uint64_t slots);

// What the driver makes a map of the tensor `name` from, but for its address.
TensorMapShape map_shape(const Definition& definition, const Scope& scope, std::string_view name,
                         const ArgumentSpec::Map& map, const Tensor& given);

// The scalar's value in the call, or else its default.
std::int64_t scalar_value(const Definition& definition, const Scope& scope,
                          const ArgumentSpec& spec);
// The bits that the kernel receives for it.
std::uint64_t encode(const Definition& definition, const ArgumentSpec& spec, std::int64_t value,
                     DType dtype);

}  // namespace stoker::templates
