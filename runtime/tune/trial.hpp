#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include <stoker/device.hpp>
#include <stoker/template_info.hpp>

#include "base/numeric/host_tensor.hpp"

namespace stoker::tune {

// One call of a template on a device, with generated inputs. They depend on the layout
// alone, so they are the same on every device. Calls throw InputError and DriverError.
class Trial {
 public:
  using Results = std::map<std::string, HostTensor>;
  // What the `out` tensors hold before a launch.
  enum class Outputs { zeros, junk };

  Trial(const Device& device, TemplateInfo info, const CallLayout& layout);

  // In these two, `layout` is the kernel's own. It may differ from the first in its values and
  // workspaces.

  // Launches once, on workspaces that hold junk.
  Results run(const Kernel& kernel, const CallLayout& layout, Outputs outputs = Outputs::zeros);
  // Each launch finds the inout tensors as the first did.
  Timing time(const Kernel& kernel, const CallLayout& layout, double seconds);

  // Writes the inputs again, after a kernel that may have written over them.
  void restore_inputs();
  // On the device.
  void* address_of(const std::string& tensor) const { return tensors_.at(tensor).memory.get(); }

 private:
  struct Held {
    Access access;
    HostTensor initial;
    DeviceMemory memory;
    DeviceMemory spare;  // Of an inout tensor: its first content.
  };

  void upload(const Held& tensor) const;
  std::vector<Argument> arguments_for(const CallLayout& layout);

  Device device_;
  TemplateInfo info_;
  std::map<std::string, Held> tensors_;
};

}  // namespace stoker::tune
