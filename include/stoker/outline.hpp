#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <stoker/dtype.hpp>
#include <stoker/plan.hpp>
#include <stoker/source.hpp>
#include <stoker/template_info.hpp>

namespace stoker {

// One specialization as a compiler and a launch would get it, for tools that read kernels' source.
struct KernelOutline {
  struct Arg {
    std::string name;
    ArgumentKind kind = ArgumentKind::tensor;
    Access access = Access::in;
    std::optional<DType> dtype;  // Unset for a struct, or if it depends on a dim without a value.
    std::uint32_t size = 0;      // Of a struct.
    std::optional<std::int64_t> value;  // Of an integer scalar that the request fixes.
  };

  struct Size {
    std::optional<std::int64_t> value;  // Unset if it needs a name that has no value.
    bool varies = false;                // It names a dim or scalar that the request leaves open.
  };

  struct Launch {
    std::array<Size, 3> grid;
    std::array<Size, 3> block;
    std::array<Size, 3> cluster;
    Size shared_bytes;
  };

  std::string name;  // "rmsnorm dtype=f16 cols=4096", or the entry.
  std::string target;
  std::string section;  // The source's language: "cuda" or "ascend".
  Facts facts;          // The target's.
  // With the text as it was written or rendered, and the flags, defines and include directories
  // that the settings and the back end add.
  Source source;
  std::string compiler;  // The path of the target's compiler, if there is one.

  // The rest is empty for source that came as text.
  std::string manifest;  // The path of template.json.
  std::string step;      // Its name, if the template has steps. Each has an outline of its own.
  std::optional<std::vector<Arg>> args;
  std::vector<Launch> launches;  // One for each pass.
};

}  // namespace stoker
