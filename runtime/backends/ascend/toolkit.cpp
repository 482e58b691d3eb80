#include "runtime/backends/ascend/toolkit.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/text.hpp"
#include "runtime/action/wrappers.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::backends::ascend {
namespace {

constexpr std::array kRootVariables = {"ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "BISHENG_HOME"};

#ifdef __aarch64__
constexpr std::array kHostDirectories = {"aarch64-linux", "x86_64-linux"};
#else
constexpr std::array kHostDirectories = {"x86_64-linux", "aarch64-linux"};
#endif

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// {9, 2, 0, 2} for "9.2.0-beta.2".
std::vector<std::int64_t> numbers_in(std::string text) {
  std::ranges::replace_if(text, [](char c) { return !is_digit(c); }, ' ');
  std::vector<std::int64_t> numbers;
  for (const std::string_view word : split(text, ' ')) {
    if (const auto number = parse_integer(word)) numbers.push_back(*number);
  }
  return numbers;
}

std::vector<fs::path> usual_roots(const Settings& settings) {
  std::vector<fs::path> parents = {"/usr/local/Ascend"};
  if (const fs::path home = settings.variable("HOME"); !home.empty()) {
    parents.push_back(home / "Ascend");
  }
  std::vector<fs::path> roots;
  for (const fs::path& parent : parents) {
    std::vector<fs::path> versioned;
    std::error_code error;
    for (fs::directory_iterator it(parent, error), end; !error && it != end; it.increment(error)) {
      if (it->path().filename().native().starts_with("cann-")) versioned.push_back(it->path());
    }
    std::ranges::sort(versioned, std::greater(), [](const fs::path& root) {
      return std::pair(numbers_in(root.filename()), root);
    });
    // `ascend-toolkit` comes last, since it is often what an upgrade has left behind.
    roots.push_back(parent / "cann");
    roots.insert(roots.end(), versioned.begin(), versioned.end());
    roots.push_back(parent / "ascend-toolkit/latest");
  }
  return roots;
}

std::vector<fs::path> program_directories() {
  return {"bin", fs::path(kHostDirectories[0]) / "ccec_compiler/bin", "tools/bisheng_compiler/bin",
          "compiler/ccec_compiler/bin", fs::path(kHostDirectories[1]) / "ccec_compiler/bin"};
}

std::optional<fs::path> program_below(const fs::path& root, const char* name) {
  for (const fs::path& directory : program_directories()) {
    if (!root.empty() && action::is_executable(root / directory / name))
      return root / directory / name;
  }
  return std::nullopt;
}

fs::path headers_below(const fs::path& root) {
  for (const char* host : kHostDirectories) {
    if (!root.empty() && is_there(root / host / "asc/include")) return root / host / "asc/include";
  }
  return {};
}

std::string version_below(const fs::path& root) {
  if (root.empty()) return {};
  std::vector<fs::path> files;
  for (const char* package : {"bisheng-compiler", "asc-devkit", "runtime"}) {
    files.push_back(root / "share/info" / package / "version.info");
  }
  for (const char* host : kHostDirectories)
    files.push_back(root / host / "ascend_toolkit_install.info");
  for (const fs::path& file : files) {
    std::string text;
    try {
      text = read_file(file, 1 << 20);
    } catch (const InputError&) {
      continue;
    }
    for (const std::string_view line : split(text, '\n')) {
      if (to_lower(line).starts_with("version=")) return std::string(trim(line.substr(8)));
    }
  }
  return {};
}

// The toolkit that a program lies in, at most `x86_64-linux/ccec_compiler/bin` deep.
fs::path root_above(const fs::path& program) {
  std::error_code ignored;
  fs::path directory = fs::canonical(program, ignored).parent_path();
  for (int level = 0; level < 3; ++level) {
    directory = directory.parent_path();
    if (!headers_below(directory).empty() || !version_below(directory).empty()) return directory;
  }
  return {};
}

// A variable that is set but wrong is an error, so that no other toolkit is used unnoticed.
std::optional<fs::path> named_root(const Settings& settings) {
  for (const char* variable : kRootVariables) {
    const std::string value = behind_overlay(settings.variable(variable));
    if (value.empty()) continue;
    if (program_below(value, "bisheng")) return fs::absolute(value);
    const std::vector<fs::path> directories = program_directories();
    action::refuse_root("bisheng", value, settings,
                        fmt::format("{} is '{}', which has no bisheng in any of: {}", variable,
                                    value, join({directories.begin(), directories.end()}, ", ")));
  }
  return std::nullopt;
}

Toolkit find_bisheng(const Settings& settings) {
  const fs::path named =
      settings.bisheng_compiler.empty()
          ? fs::path()
          : action::program_from_setting(settings, "BISHENG_COMPILER", settings.bisheng_compiler);
  if (!named.empty() && !action::leads_to_wrapper(named, settings)) {
    Toolkit toolkit{.compiler = named};
    toolkit.root = root_above(toolkit.compiler);
    // A wrapper script lies anywhere, and takes the rest from the toolkit that is in use.
    for (const fs::path& root : possible_roots(settings)) {
      if (toolkit.root.empty() && program_below(root, "ld.lld")) toolkit.root = fs::absolute(root);
    }
    return toolkit;
  }
  if (const auto root = named_root(settings)) {
    return {.compiler = *program_below(*root, "bisheng"), .root = *root};
  }
  if (const auto compiler = action::find_compiler("bisheng", settings.variable("PATH"), settings)) {
    return {.compiler = *compiler, .root = root_above(*compiler)};
  }
  const std::vector<fs::path> roots = usual_roots(settings);
  for (const fs::path& root : roots) {
    if (const auto compiler = program_below(root, "bisheng")) {
      return {.compiler = *compiler, .root = root};
    }
  }
  throw action::NoToolchain(fmt::format(
      "no CANN toolkit: set ASCEND_HOME_PATH to its root, as its set_env.sh does. Looked for "
      "bisheng on PATH and in {}",
      join({roots.begin(), roots.end()}, ", ")));
}

// Never from PATH, where ld.lld is usually LLVM's own and knows no AI Core.
fs::path find_linker(const Toolkit& toolkit) {
  std::error_code ignored;
  fs::path beside = fs::canonical(toolkit.compiler, ignored).replace_filename("ld.lld");
  if (const auto linker = program_below(toolkit.root, "ld.lld")) return *linker;
  if (action::is_executable(beside)) return beside;
  throw ToolchainError(
      fmt::format("no ld.lld beside {} or in its toolkit: set ASCEND_HOME_PATH to CANN's root",
                  toolkit.compiler.string()));
}

}  // namespace

fs::path behind_overlay(const fs::path& root) {
  std::error_code error;
  fs::path real = root.empty() ? root : fs::read_symlink(root / kOverlayLink, error);
  return error ? root : real;
}

std::vector<fs::path> possible_roots(const Settings& settings) {
  std::vector<fs::path> roots;
  for (const char* variable : kRootVariables) {
    if (const std::string root = settings.variable(variable); !root.empty())
      roots.push_back(behind_overlay(root));
  }
  return roots.empty() ? usual_roots(settings) : roots;
}

Toolkit find_toolkit(const Settings& settings) {
  Toolkit toolkit = find_bisheng(settings);
  if (action::leads_to_wrapper(toolkit.compiler, settings)) {
    throw ToolchainError(fmt::format(
        "{} leads to stoker-bisheng. Leave CANN as it is, and use `stoker-bisheng --overlay DIR`",
        toolkit.compiler.string()));
  }
  toolkit.version = version_below(toolkit.root);
  const std::vector<std::int64_t> release = numbers_in(toolkit.version);
  if (!release.empty() && release < std::vector<std::int64_t>{8, 5}) {
    throw ToolchainError(fmt::format(
        "the CANN in {} is {}; Stoker needs 8.5 or later. Set ASCEND_HOME_PATH to a newer one",
        toolkit.root.string(), toolkit.version));
  }
  toolkit.linker = find_linker(toolkit);
  toolkit.headers = headers_below(toolkit.root);
  return toolkit;
}

}  // namespace stoker::backends::ascend
