#include "tools/cli/exec/hooks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <optional>

#include "base/embedded.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "runtime/action/programs.hpp"
#include "runtime/action/wrappers.hpp"
#include "runtime/backends/ascend/toolkit.hpp"
#include "runtime/backends/cuda/toolkit.hpp"
#include "tools/common/overlay.hpp"

namespace stoker::cli::exec {
namespace {

// Without these, their JITs run the nvcc in CUDA_HOME.
constexpr const char* kNvccSettings[] = {"DG_JIT_NVCC_COMPILER", "DJ_JIT_NVCC_COMPILER",
                                         "EP_JIT_NVCC_COMPILER", "FLASHINFER_NVCC",
                                         "PYTORCH_NVCC",         "TRTLLM_DG_NVCC_COMPILER"};

// A JIT's own cache answers before any hook, so what it holds could be stale and would never reach
// the store. These hold nothing but compiled code, and get an empty directory.
struct OwnCache {
  const char* variable;
  const char* directory;
};

constexpr OwnCache kOwnCaches[] = {
    {"CUTE_DSL_CACHE_DIR", "cute_dsl"},
    {"DG_JIT_CACHE_DIR", "deep_gemm"},
    {"SGLANG_DG_CACHE_DIR", "deep_gemm"},  // SGLang overwrites DG_JIT_CACHE_DIR with it.
    {"DJ_JIT_CACHE_DIR", "deep_jit"},
    {"EP_JIT_CACHE_DIR", "deep_ep"},
    {"SGLANG_JIT_CACHE_DIR", "sglang"},
    {"TORCH_EXTENSIONS_DIR", "torch_extensions"},
    {"TRTLLM_DG_CACHE_DIR", "flashinfer_deep_gemm"},
    {"TVM_FFI_CACHE_DIR", "tvm_ffi"},
};

constexpr std::string_view kTritonManager = "stoker_triton:CacheManager";

fs::path own_directory() { return fs::read_symlink("/proc/self/exe").parent_path(); }

// Beside this program, or for a wheel, in the bin/ of the environment that holds the package.
fs::path wrappers_directory() {
  fs::path own = own_directory();
  if (action::is_executable(own / "stoker-nvcc")) return own;
  for (fs::path above = own; above.has_relative_path(); above = above.parent_path()) {
    // auditwheel moves them to stoker.scripts/, and leaves slower Python scripts in bin/.
    for (const char* directory : {"stoker.scripts", "bin"}) {
      if (action::is_executable(above / directory / "stoker-nvcc")) return above / directory;
    }
  }
  throw ToolchainError(fmt::format("stoker-nvcc is not installed with {}; install Stoker again",
                                   (own / "stoker").string()));
}

void write_script(const fs::path& file, const std::vector<std::string>& command,
                  std::string_view first_lines = {}) {
  std::string text = fmt::format("#!/bin/sh\n{}exec", first_lines);
  for (const std::string& word : command) text += " " + shell_word(word);
  write_file(file, text + " \"$@\"\n");
  fs::permissions(file, fs::perms::owner_exec | fs::perms::group_exec | fs::perms::others_exec,
                  fs::perm_options::add);
}

bool is_on(const std::string& value) {
  const std::string word = to_lower(trim(value));
  return !word.empty() && word != "0" && word != "false" && word != "no" && word != "n";
}

class HookWriter {
 public:
  HookWriter(const Places& places, const Settings& settings, Console& console)
      : places_(places), settings_(settings), console_(console) {}

  TextMap write() && {
    fs::create_directories(places_.hooks);
    variables_["STOKER_PRIVATE_DIR"] =
        fmt::format("{}:{}", places_.hooks.string(), places_.caches.string());
    pin_settings();
    replace_own_caches();
    const bool has_cann = hook_bisheng();
    hook_nvcc(has_cann);
    hook_cxx();
    hook_flashinfer();
    hook_triton();
    write_python_modules();
    return std::move(variables_);
  }

 private:
  void warn(const std::string& text) { console_.say("warning: " + text); }

  // The wrappers run in the JITs' build directories, where a relative path means something else.
  void pin_settings() {
    const std::vector<std::string> stores(settings_.cache_dir.begin(), settings_.cache_dir.end());
    // An empty list means the default store. Left unset, the store would follow DJ_JIT_CACHE_DIR.
    variables_["STOKER_JIT_CACHE_DIR"] = stores.empty() ? ":" : join(stores, ":");
    if (!settings_.trace.empty()) variables_["STOKER_JIT_TRACE"] = settings_.trace;

    for (const std::string setting : {"SIGNING_KEY", "TRUSTED_KEYS"}) {
      const std::string given = settings_.variable(settings_.spelling(setting));
      std::vector<std::string> items;
      for (const fs::path item : split(given, ':')) {
        std::error_code ignored;
        items.push_back(fs::exists(item, ignored) ? absolute_path(item) : item);
      }
      if (join(items, ":") != given) variables_["STOKER_JIT_" + setting] = join(items, ":");
    }
  }

  void replace_own_caches() {
    for (const OwnCache& cache : kOwnCaches)
      variables_[cache.variable] = places_.caches / cache.directory;
    // PyTorch puts ccache before the compilers if it finds one, and that too would answer first.
    variables_["TORCH_NO_COMPILER_WRAPPER"] = "1";
    // With this switch, SGLang fails on any module that its own cache lacks.
    if (is_on(settings_.variable("SGLANG_CRASH_ON_JIT_COMPILE"))) {
      variables_.erase("SGLANG_JIT_CACHE_DIR");
      warn(
          "SGLANG_CRASH_ON_JIT_COMPILE keeps SGLang's modules out of the store; use "
          "STOKER_JIT_ON_MISS=error in its place");
    }
    for (const char* variable : {"DG_JIT_USE_NVRTC", "SGLANG_DG_USE_NVRTC"}) {
      if (is_on(settings_.variable(variable)))
        warn(
            fmt::format("{} keeps DeepGEMM's kernels out of the store, so they compile at every "
                        "start; unset it",
                        variable));
    }
  }

  // FlashInfer's directory also holds tuning results and downloads, so it stays where it is. But
  // ninja runs a command again when its text has changed, and this path changes at every start.
  // The launcher also tells the wrapper where the generated sources are. It goes by where ninja
  // runs it, since SGLang changes FlashInfer's variable before or after FlashInfer has read it.
  void hook_flashinfer() {
    const fs::path launcher = places_.hooks / "programs" / ("flashinfer" + places_.start_id);
    write_script(launcher, {},
                 "workspace=$(pwd -P)\n"
                 "workspace=${workspace%/.cache/flashinfer/*}/.cache/flashinfer\n"
                 "export STOKER_PRIVATE_DIR=\"$STOKER_PRIVATE_DIR:$workspace\"\n");
    variables_["FLASHINFER_NVCC_LAUNCHER"] = variables_["FLASHINFER_CXX_LAUNCHER"] = launcher;
  }

  bool hook_bisheng() {
    const auto exists = [](const fs::path& root) { return fs::is_directory(root); };
    if (std::ranges::none_of(backends::ascend::possible_roots(settings_), exists) &&
        !action::find_program("bisheng", settings_.variable("PATH"))) {
      return false;
    }
    const fs::path overlay = places_.hooks / "cann";
    wrappers::write_cann_overlay(overlay, wrappers_ / "stoker-bisheng", settings_);
    variables_["ASCEND_HOME_PATH"] = variables_["BISHENG_HOME"] = overlay;
    return true;
  }

  void hook_nvcc(bool has_cann) {
    std::optional<fs::path> nvcc;
    try {
      nvcc = backends::cuda::find_nvcc(settings_);
      variables_["STOKER_JIT_NVCC_COMPILER"] = *nvcc;
    } catch (const ToolchainError& error) {
      // An engine turns a JIT on when it sees an nvcc, so it must not see one that can do nothing.
      if (places_.start_id.empty() ? has_cann : !store_knows_nvcc()) {
        if (!has_cann)
          console_.say(fmt::format(
              "note: the JITs get no nvcc, since the store has nothing that one made, and {}",
              error.what()));
        return;
      }
    }

    const fs::path overlay = places_.hooks / "cuda";
    wrappers::write_cuda_overlay(overlay, cuda_root(nvcc));
    // Not a link: some JITs resolve nvcc's path to find the toolkit around it.
    write_script(overlay / "bin/nvcc", {wrappers_ / "stoker-nvcc"});
    variables_["CUDA_HOME"] = overlay;
    add_to_path(overlay / "bin", nvcc);

    for (const char* variable : kNvccSettings) hook_nvcc_setting(variable);
  }

  bool store_knows_nvcc() const {
    TextMap environment = variables_;
    environment.insert(settings_.environment.begin(), settings_.environment.end());
    Process question = {.command = {wrappers_ / "stoker-nvcc", "--version"},
                        .environment = {},
                        .directory = places_.hooks,
                        .time_limit = std::chrono::seconds(60)};
    for (const auto& [name, value] : environment)
      question.environment.push_back(fmt::format("{}={}", name, value));
    return run_process(question, [] { return false; }).succeeded;
  }

  // The toolkit that the JITs would have used for their headers and libraries.
  fs::path cuda_root(const std::optional<fs::path>& nvcc) const {
    const std::vector<fs::path> roots = backends::cuda::toolkit_roots(settings_);
    if (!settings_.variable("CUDA_HOME").empty() || !settings_.variable("CUDA_PATH").empty())
      return roots.back();
    if (nvcc) return nvcc->parent_path().parent_path();
    const auto found = std::ranges::find_if(roots, [](const fs::path& root) {
      return !backends::cuda::versions_in(root / "lib64", "libcudart.so").empty() ||
             !backends::cuda::versions_in(root / "lib", "libcudart.so").empty();
    });
    if (found != roots.end()) return *found;
    fs::path empty = places_.hooks / "programs/no-toolkit";
    fs::create_directories(empty);
    return empty;
  }

  // The overlay goes just before the real nvcc, so that it hides no other program. A PATH that
  // leads to some other nvcc is left as it is.
  void add_to_path(const fs::path& overlay_programs, const std::optional<fs::path>& nvcc) {
    const std::string path = action::program_path(settings_);
    const std::vector<std::string_view> parts = split(path, ':');
    std::vector<std::string> directories(parts.begin(), parts.end());
    const auto first = std::ranges::find_if(directories, [](const fs::path& directory) {
      return action::is_executable(directory / "nvcc");
    });
    if (first != directories.end() && !(nvcc && fs::equivalent(fs::path(*first) / "nvcc", *nvcc)))
      return;
    directories.insert(first, overlay_programs);
    variables_["PATH"] = join(directories, ":");
  }

  // An nvcc that the user chose for one JIT stays that JIT's compiler, behind the wrapper.
  void hook_nvcc_setting(const char* variable) {
    const std::string chosen = settings_.variable(variable);
    if (chosen.empty()) return;
    const auto program = action::find_program(chosen, action::program_path(settings_));
    if (!program) {
      warn(fmt::format("{} is '{}', which is not one program, so it is left as it is; unset it",
                       variable, chosen));
    } else if (!action::leads_to_wrapper(*program, settings_)) {
      const fs::path script = places_.hooks / "programs" / to_lower(variable) / "nvcc";
      write_script(script, {wrappers_ / "stoker-nvcc", *program});
      variables_[variable] = script;
    }
  }

  void hook_cxx() {
    const std::string chosen = settings_.variable("CXX");
    const auto program = chosen.empty()
                             ? std::nullopt
                             : action::find_program(chosen, action::program_path(settings_));
    if (!program || !action::leads_to_wrapper(*program, settings_)) {
      // Inductor tells GCC from Clang by the program's name.
      const fs::path link =
          places_.hooks / "programs" / (contains(chosen, "clang") ? "clang++" : "g++");
      fs::create_directories(link.parent_path());
      fs::create_symlink(wrappers_ / "stoker-c++", link);
      variables_["CXX"] = link;
      variables_["STOKER_CXX"] = chosen.empty() ? "c++" : chosen;
    }
  }

  // Triton's directory stays where it is, with its tuning results: the cache manager lets only the
  // store answer for kernels.
  void hook_triton() {
    const std::string chosen = settings_.variable("TRITON_CACHE_MANAGER");
    if (!chosen.empty() && !chosen.starts_with("stoker")) {
      warn(fmt::format(
          "TRITON_CACHE_MANAGER is '{}', so Triton's kernels stay out of the store; unset it",
          chosen));
      return;
    }
    variables_["TRITON_CACHE_MANAGER"] = kTritonManager;
  }

  // The modules come first in PYTHONPATH, since one of them has to hide any other sitecustomize.
  void write_python_modules() {
    const fs::path modules = places_.hooks / "python";
    for (const EmbeddedFile& file : embedded_files()) {
      if (file.path.starts_with("exec/python/"))
        write_file(modules / fs::path(file.path).filename(), file.bytes);
    }
    write_file(modules / ".stoker-modules", "");
    // For an engine whose interpreter lacks the package: this wheel's, or this build tree's.
    for (const fs::path& package :
         {own_directory().parent_path(), own_directory().parent_path() / "python/stoker"}) {
      if (!fs::exists(package / "triton.py")) continue;
      fs::create_directory(modules / "stoker-package");
      fs::create_directory_symlink(package, modules / "stoker-package/stoker");
      break;
    }
    const std::string others = settings_.variable("PYTHONPATH");
    variables_["PYTHONPATH"] = others.empty() ? modules.string() : modules.string() + ":" + others;
  }

  const Places& places_;
  const Settings& settings_;
  Console& console_;
  const fs::path wrappers_ = wrappers_directory();
  TextMap variables_;
};

}  // namespace

TextMap write_hooks(const Places& places, const Settings& settings, Console& console) {
  return HookWriter(places, settings, console).write();
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](char c) {
    return is_identifier_char(c) || contains("/.:+-,=@%", {&c, 1});
  };
  return std::ranges::all_of(text, is_plain) ? std::string(text)
                                             : "'" + replace_all(text, "'", "'\\''") + "'";
}

}  // namespace stoker::cli::exec
