#include "runtime/backends/cuda/nvrtc/toolchain.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/embedded.hpp"
#include "base/text.hpp"
#include "runtime/backends/cuda/listing.hpp"
#include "runtime/backends/cuda/nvrtc/compilation.hpp"
#include "runtime/backends/cuda/nvrtc/options.hpp"
#include "runtime/compile/toolchain/places.hpp"

namespace stoker::backends::cuda::nvrtc {
namespace {

using compile::CompileDir;
using compile::CompilerInfo;
using compile::Recipe;
using Words = std::vector<std::string>;

constexpr const char* kPrelude = "stoker_prelude.h";
constexpr const char* kMainFile = "kernel.cu";
constexpr const char* kPchDirectory = "pch";

// Sources for nvcc hold host functions, which NVRTC refuses unless it may take them for the device.
Words options_of(const Recipe& recipe) {
  Words options = {"-arch=" + recipe.target, "-default-device", "-device-int128"};
  for (std::string& word : translate_flags(recipe.flags).words) options.push_back(std::move(word));
  return options;
}

// A precompiled header ends at the first line that is no directive.
std::string main_text(const Recipe& recipe, CompileDir& dir) {
  const Words defines = dir.define_flags();
  std::string text = defines.empty() ? "" : fmt::format("#include \"{}\"\n", defines.back());
  text += fmt::format("#include <{}>\n", kPrelude);
  for (const std::string& header : translate_flags(recipe.flags).first_headers) {
    text += fmt::format("#include <{}>\n", header);
  }
  return text + dir.include_source() + "static_assert(true, \"\");\n";
}

class Nvrtc final : public compile::Toolchain {
 public:
  explicit Nvrtc(const Settings& settings)
      : settings_(settings), package_(find_package(settings)) {}

  Words programs() const override { return {package_.library, package_.builtins}; }
  bool precompiles_headers() const override { return true; }

  CompilerInfo probe(const Recipe& recipe, CompileDir& dir) const override {
    // nvrtcVersion() leaves out the build number.
    const Input input{"template <int> __global__ void k() {}", kMainFile, "k<__CUDACC_VER_BUILD__>",
                      options_of(recipe)};
    Library library(package_);
    const Output output = run_compilation(library, input, settings_.compile_timeout, dir);
    std::string version = fmt::format("NVRTC {}.{}", library.api().major, library.api().minor);
    if (output.status != Status::success) refuse(version, recipe, output);
    const std::size_t build = output.symbol.find("ILi") + 3;
    version += "." + output.symbol.substr(build, output.symbol.find('E', build) - build);

    CompilerInfo probe{
        .version = std::move(version),
        .programs = {{"libnvrtc", package_.library}, {"libnvrtc-builtins", package_.builtins}},
        .options = join(input.options, " "),
        .search_path = package_.include_dirs};
    return probe;
  }

  compile::Translation translate(const Recipe& recipe, std::span<const std::string> entries,
                                 const CompilerInfo&, CompileDir& dir) const override {
    Output output = run(recipe, entries.front(), !entries.front().empty(), dir);
    // NVRTC asks the working directory for the names of its own files, which are in memory.
    std::erase_if(output.seen.files, [](const auto& file) {
      return !file.second.stamp && fs::path(file.first).filename().native().starts_with("__nv_");
    });
    dir.observation() = std::move(output.seen);
    if (std::ranges::none_of(dir.observation().files, [](const auto& file) {
          return file.second.opened && file.first.ends_with(kPrelude);
        })) {
      dir.observation().gap = "this NVRTC reads files in a way that cannot be watched";
    }
    return {.parts = {{std::move(output.symbol), std::move(output.cubin)}},
            .log = std::move(output.log)};
  }

  TextValues dump(const Recipe& recipe, const std::string&, const std::string& binary,
                  const CompilerInfo&, CompileDir& dir) const override {
    TextValues listings;
    if (settings_.dump_ptx) {
      listings.emplace_back("ptx", run(recipe, recipe.entry, false, dir).ptx);
    }
    if (settings_.dump_sass) {
      add_sass_listing(listings, binary, package_.root / "bin", settings_, dir);
    }
    return listings;
  }

 private:
  // NVRTC has only -I. This is the order in which gcc would search the directories.
  Words include_dirs(const Recipe& recipe) const {
    Words directories;
    for (const std::string& directory : recipe.include_dirs) {
      if (!has_directory(recipe.system_include_dirs, directory)) directories.push_back(directory);
    }
    directories.insert(directories.end(), recipe.system_include_dirs.begin(),
                       recipe.system_include_dirs.end());
    std::erase_if(directories, [&](const std::string& directory) {
      return has_directory(package_.include_dirs, directory);
    });
    directories.insert(directories.end(), package_.include_dirs.begin(),
                       package_.include_dirs.end());
    return directories;
  }

  Output run(const Recipe& recipe, const std::string& entry, bool precompile,
             CompileDir& dir) const {
    Input input{main_text(recipe, dir), dir.directory() / kMainFile, entry, options_of(recipe),
                compile::environment_of(recipe, settings_)};
    Words& options = input.options;
    for (const std::string& directory : include_dirs(recipe)) {
      options.push_back("-I" + dir.safe_directory(directory));
    }
    if (settings_.ptxas_verbose) options.emplace_back("-Xptxas=-v");
    const fs::path pch_directory = dir.directory() / kPchDirectory;
    std::error_code ignored;
    if (precompile) {
      fs::create_directory(pch_directory, ignored);
      // The warning says that a source cannot be precompiled, which costs only time.
      options.insert(options.end(), {"--pch", "--pch-dir=" + pch_directory.string(),
                                     "--pch-messages=false", "-diag-suppress=20283"});
    }

    Library library(package_);
    Output output = run_compilation(library, input, settings_.compile_timeout, dir);
    // A child that calls exit() writes its copy of NVRTC's buffers into the same file.
    if (library.saw_fork()) fs::remove_all(pch_directory, ignored);
    output.log = dir.with_original_paths(output.log);
    if (output.status == Status::success) return output;

    const bool pch_failed =
        contains(output.log, "PCH") || contains(output.log, "precompiled header");
    if (!precompile || !pch_failed) throw CompileError(output.log);
    fs::remove_all(pch_directory, ignored);  // As on a full disk.
    return run(recipe, entry, false, dir);
  }

  [[noreturn]] static void refuse(const std::string& version, const Recipe& recipe,
                                  const Output& output) {
    if (contains(output.log, "--gpu-architecture")) {
      throw InputError(fmt::format("{} does not know the target {}", version, recipe.target));
    }
    const std::string message = fmt::format("{} refuses to run with the flags '{}':\n{}", version,
                                            join(recipe.flags, " "), output.log);
    if (output.status == Status::invalid_option || output.status == Status::compilation) {
      throw InputError(message);
    }
    throw ToolchainError(message);
  }

  const Settings& settings_;
  Package package_;
};

}  // namespace

void complete(Recipe& recipe) {
  // No variable of nvcc's reaches NVRTC.
  recipe.environment = {{"USE_NVRTC", "1"}};
  recipe.system_include_dirs.push_back(std::string(kEmbeddedRoot) + "/include/nvrtc");
}

std::unique_ptr<compile::Toolchain> find_toolchain(const Settings& settings) {
  return std::make_unique<Nvrtc>(settings);
}

}  // namespace stoker::backends::cuda::nvrtc
