#pragma once

#include <cstdint>
#include <span>

#include "runtime/api/python/arguments.hpp"
#include "runtime/launch/parameter_types.hpp"

namespace stoker::python {

// A launch with the kernel's own parameters. It borrows from what was given.
class RawLaunch {
 public:
  // `types` is empty if they are not known.
  RawLaunch(const KernelInfo& kernel, std::span<const core::ParameterType> types,
            const Given& given, HostMemory host_memory);

  TensorReader tensors;
  LaunchConfig config;
  ShortList<Argument> arguments;  // Numbers have become bytes.

 private:
  void configure(const Given& given);
  void add(PyObject* object, core::ParameterType type, std::uint32_t size, const Slot& slot);
  void add_word(std::uint64_t word, std::uint32_t size);

  ShortList<std::uint64_t> words_;
};

}  // namespace stoker::python
