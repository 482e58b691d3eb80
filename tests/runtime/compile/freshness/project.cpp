#include "tests/runtime/compile/freshness/project.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "tests/doubles/library.hpp"

namespace stoker::test {

const std::vector<Platform>& platforms() {
  static const std::vector<Platform> all = {
      {"host", "host", "HOST_COMPILER", "extern \"C\" __global__ void"},
      {"cuda", "sm_90a", "NVCC_COMPILER", "extern \"C\" __global__ void"},
      {"nvrtc", "sm_90a", "", "extern \"C\" __global__ void", {{"STOKER_JIT_USE_NVRTC", "1"}}},
      {"ascend 9.2",
       "dav-3510",
       "BISHENG_COMPILER",
       "extern \"C\" __global__ __vector__ void",
       {{"ASCEND_HOME_PATH", doubles::cann_stand_in("9.2")}}},
      {"ascend 8.5",
       "dav-2201",
       "BISHENG_COMPILER",
       "extern \"C\" __global__ __vector__ void",
       {{"ASCEND_HOME_PATH", doubles::cann_stand_in("8.5")}}},
  };
  return all;
}

Project::Project(const Platform& platform)
    : platform(platform), include_dirs{*this / "near", *this / "far"} {
  settings["TARGET"] = platform.target;
  environment.insert(platform.environment.begin(), platform.environment.end());
  fs::create_directory(*this / "near");
  write("far/value.h", "#define VALUE 1\n");
}

Source Project::source(const std::string& entry) const {
  return {.text = fmt::format("{}\n#define PASTE(a, b) a##b\n#define NAME(value) PASTE(value_, "
                              "value)\n{} NAME(VALUE)(int n) {{}}\n",
                              preamble, platform.kernel_prefix),
          .entry = entry,
          .flags = flags,
          .include_dirs = include_dirs,
          .name = "project.cu"};
}

std::string Project::get(Runtime& runtime) const {
  const Binary binary = runtime.compile(source());
  return (binary.was_compiled ? "compiled " : "cached ") + replace_all(binary.symbol, "value_", "");
}

std::string Project::get(const TextMap& more_settings) const {
  Runtime runtime(options(more_settings));
  return get(runtime);
}

std::string Project::why() const {
  const Explanation explanation = Runtime(options()).why(source());
  return explanation.hit ? "hit" : join(explanation.reasons, "; ");
}

std::string Project::compiler() const {
  RuntimeOptions unwrapped = options();
  unwrapped.settings.erase(platform.compiler_setting);
  for (const BackendStatus& status : Runtime(unwrapped).diagnose()) {
    if (!platform.label.starts_with(status.name)) continue;
    const std::size_t start = status.toolchain.rfind("(/") + 1;
    return status.toolchain.substr(start, status.toolchain.size() - start - 1);
  }
  return {};
}

void Project::wrap_compiler(const std::string& before, const std::string& after) {
  // Unlike a probe, the step that counts has include directories.
  settings[platform.compiler_setting] =
      script("wrapper/bin/compiler", fmt::format(R"(
    case "$*" in */stoker/include*) ;; *) exec '{0}' "$@" ;; esac
    (cd '{1}'; echo >> compiles; {2}
    ) || exit
    '{0}' "$@" || exit
    cd '{1}'; {3})",
                                                 compiler(), (*this / "").string(), before, after));
}

std::size_t Project::compiles() const {
  return fs::exists(*this / "compiles") ? fs::file_size(*this / "compiles") : 0;
}

void Project::remove_compiler() {
  for (const char* variable : {"PATH", "CUDA_HOME", "ASCEND_HOME_PATH"})
    environment[variable] = *this / "nowhere";
}

}  // namespace stoker::test
