#include "runtime/tune/trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace stoker::tune {
namespace {

HostTensor generate(const TemplateInfo& info, const CallLayout::TensorSpec& spec) {
  try {
    HostTensor tensor(spec.dtype, spec.shape);
    if (spec.is_read()) tensor.fill(spec);
    // All ones is NaN as a float, and far out of range as a count.
    if (spec.access == Access::workspace) std::ranges::fill(tensor.bytes(), '\xff');
    return tensor;
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: tensor {}: {}", info.name, spec.name, error.what()));
  }
}

// All ones but the sign: NaN or the greatest integer, which spoils a sum and wins a maximum.
std::string junk_for(const HostTensor& tensor) {
  std::string bytes(tensor.bytes().size(), '\xff');
  const std::size_t width = (bits_of(tensor.dtype()) + 7) / 8;
  const char top = tensor.dtype() == DType::boolean ? '\x01' : '\x7f';
  for (std::size_t at = width - 1; at < bytes.size(); at += width) bytes[at] = top;
  return bytes;
}

}  // namespace

Trial::Trial(const Device& device, TemplateInfo info, const CallLayout& layout)
    : device_(device), info_(std::move(info)) {
  for (const TemplateInfo::Arg& arg : info_.args) {
    if (arg.kind != ArgumentKind::bytes) continue;
    throw InputError(
        fmt::format("{} cannot be tuned, because the tuner cannot generate test data for its "
                    "argument '{}' ({})",
                    info_.name, arg.name, arg.description));
  }
  for (const CallLayout::TensorSpec& spec : layout.tensors) {
    Held tensor{spec.access, generate(info_, spec)};
    const std::span<const char> bytes = tensor.initial.bytes();
    tensor.memory = device_.allocate(bytes.size());
    upload(tensor);
    if (spec.access == Access::inout) {
      tensor.spare = device_.allocate(bytes.size());
      device_.copy_in(tensor.spare.get(), bytes.data(), bytes.size());
    }
    tensors_.emplace(spec.name, std::move(tensor));
  }
}

void Trial::upload(const Held& tensor) const {
  const std::span<const char> bytes = tensor.initial.bytes();
  device_.copy_in(tensor.memory.get(), bytes.data(), bytes.size());
}

void Trial::restore_inputs() {
  for (const auto& [name, tensor] : tensors_) {
    if (tensor.access == Access::in) upload(tensor);
  }
}

std::vector<Argument> Trial::arguments_for(const CallLayout& layout) {
  std::vector<Argument> arguments;
  for (const TemplateInfo::Arg& arg : info_.args) {
    if (arg.kind == ArgumentKind::scalar) {
      if (arg.is_implied) continue;
      const auto value = std::ranges::find(layout.values, arg.name, &TextValues::value_type::first);
      arguments.emplace_back(Value(value->second));
      continue;
    }
    const auto spec = std::ranges::find(layout.tensors, arg.name, &CallLayout::TensorSpec::name);
    if (spec == layout.tensors.end()) {
      arguments.emplace_back(Tensor());
      continue;
    }
    // Allocate the workspace again if this kernel needs another shape or dtype.
    if (const auto held = tensors_.find(arg.name); held == tensors_.end() ||
                                                   held->second.initial.shape() != spec->shape ||
                                                   held->second.initial.dtype() != spec->dtype) {
      tensors_.erase(arg.name);
      Held workspace{spec->access, generate(info_, *spec)};
      workspace.memory = device_.allocate(workspace.initial.bytes().size());
      tensors_.emplace(arg.name, std::move(workspace));
    }
    arguments.emplace_back(Tensor(address_of(arg.name), spec->dtype, spec->shape));
  }
  return arguments;
}

Trial::Results Trial::run(const Kernel& kernel, const CallLayout& layout, Outputs outputs) {
  const std::vector<Argument> arguments = arguments_for(layout);
  for (const auto& [name, tensor] : tensors_) {
    if (tensor.access == Access::out && outputs == Outputs::junk) {
      const std::string junk = junk_for(tensor.initial);
      device_.copy_in(tensor.memory.get(), junk.data(), junk.size());
    } else if (tensor.access != Access::in) {
      upload(tensor);
    }
  }
  const std::vector<NamedValue> values = borrow(layout.values);
  kernel.call(arguments, {.values = values});
  device_.synchronize();

  Results results;
  for (const CallLayout::TensorSpec& spec : layout.tensors) {
    if (!spec.is_result()) continue;
    const std::span<char> bytes =
        results.try_emplace(spec.name, spec.dtype, spec.shape).first->second.bytes();
    device_.copy_out(bytes.data(), address_of(spec.name), bytes.size());
  }
  return results;
}

Timing Trial::time(const Kernel& kernel, const CallLayout& layout, double seconds) {
  const std::vector<Argument> arguments = arguments_for(layout);
  const std::vector<NamedValue> values = borrow(layout.values);
  const auto restore_inouts = [&] {
    for (const auto& [name, tensor] : tensors_) {
      if (tensor.spare)
        device_.copy(tensor.memory.get(), tensor.spare.get(), tensor.initial.bytes().size());
    }
  };
  return device_.time([&] { kernel.call(arguments, {.values = values}); },
                      {.seconds = seconds, .prepare = restore_inouts});
}

}  // namespace stoker::tune
