#include "runtime/backends/ascend/toolchain.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "base/text.hpp"
#include "runtime/backends/ascend/commands.hpp"
#include "runtime/backends/ascend/entry.hpp"
#include "runtime/backends/ascend/object.hpp"
#include "runtime/backends/ascend/toolkit.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::backends::ascend {
namespace {

using compile::append;
using compile::CompileDir;
using compile::CompilerInfo;
using compile::Recipe;
using Words = std::vector<std::string>;

constexpr const char* kMainFile = "kernel.asc";  // The suffix selects the language.
constexpr const char* kObjectFile = "kernel.rel.o";
constexpr const char* kBinaryFile = "kernel.o";

// What differs between bisheng's releases is not documented, so the probe tries it and notes what
// worked.
constexpr const char* kNeedsSignature = "needs a signature";

// By default a kernel preloads its arguments into the data cache, which can cause a hardware fault.
// DeepJIT and TileLang turn that off too. The option is a part of the compiler's identity and not
// of the key, since a release that lacks it refuses it.
constexpr std::string_view kPreloadOption = "-cce-aicore-dcpreload-args";

constexpr const char* kTrialEntry = "stoker_trial";

std::string trial_for(Mode mode) {
  const char* start = mode == Mode::aicpu  ? R"(extern "C" __global__ __aicpu__ unsigned)"
                      : mode == Mode::simt ? R"(extern "C" __global__ void)"
                                           : R"(#include <kernel_operator.h>
extern "C" __global__ __mix__(1, 2) void)";
  return fmt::format("{} {}(char small, {}int* out) {{ *out = small; return{}; }}\n", start,
                     kTrialEntry, mode == Mode::aicore ? "__gm__ " : "",
                     mode == Mode::aicpu ? " 0" : "");
}

bool noted(const CompilerInfo& probe, std::string_view note) {
  return std::ranges::count(probe.notes, note, &TextValues::value_type::first) != 0;
}

// "2026-08-18T19:12:48+08:00 clang version 15.0.5 (...)". Every release has the same clang version,
// so the time of the build tells them apart. Later lines hold the path of the installation.
std::string version_line(std::string_view output) {
  for (const std::string_view line : split(output, '\n')) {
    if (contains(line, "clang version")) return std::string(trim(line));
  }
  return {};
}

// The compiler behind a wrapper script.
std::optional<fs::path> installed_compiler(std::string_view output) {
  constexpr std::string_view kLabel = "InstalledDir:";
  for (const std::string_view line : split(output, '\n')) {
    if (line.starts_with(kLabel)) {
      return action::find_program("bisheng", trim(line.substr(kLabel.size())));
    }
  }
  return std::nullopt;
}

class Bisheng final : public compile::Toolchain {
 public:
  explicit Bisheng(const Settings& settings)
      : toolkit_(find_toolkit(settings)), dump_asm_(settings.dump_asm) {}

  Words programs() const override { return {toolkit_.compiler, toolkit_.linker}; }

  std::string trial_source() const override {
    return "extern \"C\" __global__ __vector__ void trial() {}";
  }

  CompilerInfo probe(const Recipe& recipe, CompileDir& dir) const override {
    CompilerInfo probe = identify(dir);
    const Mode mode = mode_of(recipe.flags);
    const std::string trial = trial_for(mode);
    const auto attempt = [&](const std::string& source, const Words& flags) {
      dir.write(kMainFile, source);
      return dir.run(compile_command(recipe, flags, probe, dir), variables());
    };

    if (mode != Mode::aicpu && !contains(join(recipe.flags, " "), kPreloadOption))
      probe.options = fmt::format("{}=false", kPreloadOption);
    ProcessResult result = attempt(trial, {"-v"});
    if (!result.succeeded && !probe.options.empty() &&
        contains(attempt(trial, {}).output, kPreloadOption)) {
      probe.options.clear();
      result = attempt(trial, {"-v"});
    }
    // The flags may rule out the trial kernel, and not the user's.
    if (!result.succeeded) result = attempt("\n", {"-v"});
    if (!result.succeeded) {
      throw InputError(fmt::format("{} cannot compile for {} with the flags '{}':\n{}",
                                   toolkit_.compiler.string(), recipe.target,
                                   join(recipe.flags, " "), attempt("\n", {}).output));
    }
    probe.search_path = search_path(result.output, dir);
    if (!toolkit_.root.empty()) probe.roots.emplace_back("toolkit", toolkit_.root);

    if (!trial_has_parameters(recipe, dir) &&
        attempt(trial + signature_source(kTrialEntry), {}).succeeded &&
        trial_has_parameters(recipe, dir)) {
      probe.notes.emplace_back(kNeedsSignature, "yes");
    }
    return probe;
  }

  compile::Translation translate(const Recipe& recipe, std::span<const std::string> entries,
                                 const CompilerInfo& probe, CompileDir& dir) const override {
    const std::string& entry = entries.front();
    compile::Translation result;
    result.log = run_compiler(recipe, entry, {}, probe, dir);
    result.log += dir.run_compiler(link_command(recipe), variables());

    compile::Translation::Part& part = result.parts.emplace_back();
    part.code = dir.read_output(kBinaryFile);
    const Object object = read_object(part.code);
    if (!entry.empty()) part.symbol = kernel_of_entry(entry, object.kernels).name;
    return result;
  }

  // The names that -save-temps chooses are not documented, so every listing is taken.
  TextValues dump(const Recipe& recipe, const std::string& /*code*/, const std::string& /*binary*/,
                  const CompilerInfo& probe, CompileDir& dir) const override {
    if (!dump_asm_) return {};
    try {
      run_compiler(recipe, recipe.entry, {"-save-temps"}, probe, dir);
    } catch (const CompileError& error) {
      throw ToolchainError(fmt::format("bisheng -save-temps failed:\n{}", error.what()));
    }
    TextValues listings;
    for (const fs::path& file : fs::directory_iterator(dir.directory())) {
      const std::string extension = to_lower(file.extension().native());
      if (extension == ".s" || extension == ".asm") {
        listings.emplace_back(file.filename(), read_file(file));
      }
    }
    if (listings.empty()) throw ToolchainError("bisheng -save-temps left no assembly file");
    std::ranges::sort(listings);
    return listings;
  }

 private:
  CompilerInfo identify(const CompileDir& dir) const {
    const std::string output = dir.run({toolkit_.compiler, "--version"}, variables()).output;
    const std::string line = version_line(output);
    if (line.empty()) {
      throw ToolchainError(fmt::format("{} does not answer --version as bisheng does:\n{}",
                                       toolkit_.compiler.string(), output));
    }
    CompilerInfo probe{.version = "bisheng " + line,
                       .programs = {{"bisheng", toolkit_.compiler}, {"ld.lld", toolkit_.linker}}};
    probe.versions.emplace_back("bisheng", output);
    const auto linker = dir.run({toolkit_.linker, "--version"}, variables());
    if (linker.succeeded) probe.versions.emplace_back("ld.lld", linker.output);
    if (!toolkit_.version.empty()) probe.version += ", CANN " + toolkit_.version;
    std::error_code ignored;
    const auto installed = installed_compiler(output);
    if (installed && !fs::equivalent(*installed, toolkit_.compiler, ignored)) {
      probe.programs.emplace_back("wrapped bisheng", *installed);
    }
    return probe;
  }

  Words search_path(std::string_view verbose_output, const CompileDir& dir) const {
    Words directories = compile::read_search_path(verbose_output, dir);
    if (!directories.empty()) return directories;
    for (const char* part : {"adv_api", "", "basic_api", "c_api", "simt_api", "utils"}) {
      if (!toolkit_.headers.empty()) directories.push_back(toolkit_.headers / part);
    }
    return directories;
  }

  // Whether the trial kernel, once linked, shows the parameters that it has.
  bool trial_has_parameters(const Recipe& recipe, const CompileDir& dir) const {
    if (!dir.run(link_command(recipe), variables()).succeeded) return false;
    const std::vector<KernelMeta> kernels = read_object(dir.read_output(kBinaryFile)).kernels;
    const auto trial = std::ranges::find(kernels, kTrialEntry, &KernelMeta::name);
    return trial != kernels.end() &&
           trial->info().parameter_sizes == std::vector<std::uint32_t>{1, 8};
  }

  std::string run_compiler(const Recipe& recipe, const std::string& entry, Words flags,
                           const CompilerInfo& probe, CompileDir& dir) const {
    std::string main = dir.include_source();
    if (!entry.empty()) main += instantiation(entry);
    if (!entry.empty() && noted(probe, kNeedsSignature)) main += signature_source(entry);
    dir.write(kMainFile, main);
    append(flags, dir.include_flags(probe.search_path));
    Words command = compile_command(recipe, flags, probe, dir);
    // The macros come before any header that the flags include, as they would with -D.
    const Words defines = dir.define_flags();
    command.insert(command.begin() + 1, defines.begin(), defines.end());
    return dir.run_compiler(command, variables());
  }

  Words compile_command(const Recipe& recipe, const Words& more, const CompilerInfo& probe,
                        CompileDir& dir) const {
    const Mode mode = mode_of(recipe.flags);
    Words command = {toolkit_.compiler};
    append(command, compiler_options(mode, recipe.target));
    append(command, recipe.flags);
    if (!probe.options.empty()) append(command, {"-mllvm", probe.options});
    append(command, more);
    if (!toolkit_.headers.empty()) {
      for (const fs::path& directory : toolkit_includes(mode, toolkit_.headers))
        append(command, {"-I", dir.safe_directory(directory)});
    }
    append(command, {kMainFile, "-o", kObjectFile});
    return command;
  }

  Words link_command(const Recipe& recipe) const {
    Words command = {toolkit_.linker};
    append(command, linker_options(mode_of(recipe.flags)));
    append(command, {kObjectFile, "-o", kBinaryFile});
    append(command, recipe.link_flags);
    return command;
  }

  TextValues variables() const {
    if (toolkit_.root.empty()) return {};
    return {{"ASCEND_HOME_PATH", toolkit_.root}};
  }

  Toolkit toolkit_;
  bool dump_asm_;
};

}  // namespace

std::unique_ptr<compile::Toolchain> find_toolchain(const Settings& settings) {
  return std::make_unique<Bisheng>(settings);
}

}  // namespace stoker::backends::ascend
