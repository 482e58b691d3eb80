#include <array>

#include <stoker/error.hpp>

#include "base/text.hpp"
#include "runtime/backends/ascend/backend.hpp"
#include "runtime/backends/backend.hpp"
#include "runtime/backends/cpu/backend.hpp"
#include "runtime/backends/cuda/backend.hpp"

namespace stoker::backends {

std::span<const Backend* const> all_backends() {
  static const std::array backends = {&cuda::backend(), &ascend::backend(), &cpu::backend()};
  return backends;
}

const Backend& backend_for(std::string_view target, std::span<const Backend* const> backends) {
  std::vector<std::string> usual;
  for (const Backend* backend : backends) {
    if (backend->owns(target)) return *backend;
    for (std::string& name : backend->targets()) usual.push_back(std::move(name));
  }
  throw InputError(unknown_name("target", target, usual));
}

}  // namespace stoker::backends
