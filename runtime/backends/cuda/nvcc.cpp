#include "runtime/backends/cuda/nvcc.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "runtime/action/scratch.hpp"
#include "runtime/backends/cuda/dry_run.hpp"
#include "runtime/backends/cuda/listing.hpp"
#include "runtime/backends/cuda/ptx_cutter.hpp"
#include "runtime/backends/cuda/toolkit.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::backends::cuda {
namespace {

using compile::append;
using compile::CompileDir;
using compile::CompilerInfo;
using compile::Recipe;
using Command = std::vector<std::string>;

constexpr const char* kPreprocessedFile = "kernel.cpp1.ii";  // Which --keep leaves.

Command values_named(const TextValues& pairs, std::string_view name) {
  Command values;
  for (const auto& [label, value] : pairs) {
    if (label == name) values.push_back(value);
  }
  return values;
}

// The program below a safe name for its installation, which it finds from that name.
std::string safe_program(const fs::path& program, CompileDir& dir) {
  for (const fs::path& root : {program.parent_path().parent_path(), program.parent_path()}) {
    const fs::path below = program.lexically_relative(root);
    if (action::is_plain(below.native())) return dir.safe_directory(root) / below;
  }
  throw ToolchainError(
      fmt::format("nvcc would hand the name of {} to a shell; a compiler's file name may hold only "
                  "letters, digits and _.+-",
                  program.string()));
}

std::string without_ptxas_version(const std::string& log) {
  return log.substr(0, log.rfind("ptxas: NVIDIA (R)"));
}

bool refuses_target(std::string_view output) {
  return contains(output, "Unsupported gpu architecture") ||
         contains(output, "for option 'gpu-architecture'");
}

class Nvcc final : public compile::Toolchain {
 public:
  explicit Nvcc(const Settings& settings) : settings_(settings), nvcc_(find_nvcc(settings)) {
    const std::string path = action::program_path(settings);
    if (!settings.host_compiler.empty()) {
      host_ = action::program_from_setting(settings, "HOST_COMPILER", settings.host_compiler);
      return;
    }
    const fs::path named = settings.variable("NVCC_CCBIN");  // A program or its directory.
    std::error_code ignored;
    const auto host = named.empty() ? action::find_program("gcc", path)
                      : fs::is_directory(named, ignored)
                          ? action::find_program((named / "gcc").native(), path)
                          : action::find_program(named.native(), path);
    if (!host && named.empty()) {
      throw action::NoToolchain(
          fmt::format("nvcc needs a host compiler, and gcc is not found. Install g++, or set {}",
                      settings.spelling("HOST_COMPILER")));
    }
    if (!host)
      throw ToolchainError(
          fmt::format("NVCC_CCBIN names '{}', which is not found", named.string()));
    host_ = *host;
    host_is_default_ = named.empty();
  }

  Command programs() const override { return {nvcc_, host_}; }
  std::size_t batch_limit() const override { return 64; }
  bool uses_standbys() const override { return settings_.standby_time.count() > 0; }
  bool has_second_stage() const override { return true; }

  CompilerInfo probe(const Recipe& recipe, CompileDir& dir) const override {
    dir.write(kMainFile, "");
    Command command = nvcc_command(recipe, dir);
    append(command, {"--dryrun", "-cubin", kMainFile, "-o", "kernel.cubin"});
    const ProcessResult answer = dir.run(command);
    if (!answer.succeeded) refuse(recipe, answer.output, dir);
    const DryRun dry_run(answer.output);

    Command preprocess = dry_run.preprocessor;
    for (auto word = preprocess.begin();
         (word = std::find(word, preprocess.end(), "-include")) < preprocess.end() - 1;) {
      word = preprocess.erase(word, word + 2);
    }
    append(preprocess, {"-v", kMainFile, "-o", "/dev/null"});
    const ProcessResult verbose = dir.run(preprocess, {{"PATH", variable(dry_run, "PATH")}});
    if (!verbose.succeeded)
      throw ToolchainError(fmt::format("nvcc's host compiler fails:\n{}", verbose.output));

    CompilerInfo probe{
        .version = fmt::format("nvcc {}.{}.{}, {}", dry_run.macro("__CUDACC_VER_MAJOR__"),
                               dry_run.macro("__CUDACC_VER_MINOR__"),
                               dry_run.macro("__CUDACC_VER_BUILD__"),
                               compile::read_compiler_version(verbose.output)),
        .programs = programs_of(dry_run, verbose.output, dir),
        .options = dry_run.options(),
        .search_path = compile::read_search_path(verbose.output, dir),
        .roots = compile::roots_of_front_end(compile::read_front_end(verbose.output))};
    probe.roots.emplace_back(
        "toolkit", fs::path(dir.original_path(variable(dry_run, "_HERE_"))).parent_path());
    for (std::size_t i = 1; i < dry_run.ptxas.size(); ++i)
      probe.notes.emplace_back("ptxas option", dry_run.ptxas[i]);
    check_stages_fit(dry_run, probe, dir);
    if (const auto version = dir.run({command[0], "--version"}); version.succeeded)
      probe.versions.emplace_back("nvcc", version.output);
    return probe;
  }

  compile::Translation translate(const Recipe& recipe, std::span<const std::string> entries,
                                 const CompilerInfo& probe, CompileDir& dir) const override {
    std::string slots;
    for (std::size_t i = 0; i < entries.size() && !entries[i].empty(); ++i)
      slots += slot_for(i, entries[i]);

    Command command = nvcc_command(recipe, dir);
    append(command, dir.include_flags(probe.search_path));
    // Given to the preprocessor, the defines come before cuda_runtime.h, as -D would.
    if (const Command defines = dir.define_flags(); !defines.empty())
      append(command, {"-Xcompiler", join(defines, ",")});
    // With --keep, the stages' files have the same names each time, as a standby needs.
    append(command, {"--keep", "-ptx", kMainFile, "-o", "kernel.ptx"});
    // nvcc ends by having ptxas check the syntax, which each kernel's own ptxas run does again.
    // Asked for its version, ptxas reads nothing. A lone kernel keeps the check, since PTX that
    // cannot even be cut needs ptxas to say what is wrong with it.
    if (entries.size() > 1) command.emplace_back("-Xptxas=--version");

    compile::Translation translation;
    try {
      translation.log = without_ptxas_version(dir.run_front_end(command, kMainFile, slots));
    } catch (const CompileError& error) {
      auto suspects = slots_named_in(error.what(), entries.size());
      if (suspects.empty()) throw;
      throw compile::BatchError(error.what(), std::move(suspects));
    }
    std::string ptx = dir.read_output("kernel.ptx");
    const DynamicSharedArrays arrays(entries.size() > 1 && contains(ptx, ".extern .shared")
                                         ? dir.read_output(kPreprocessedFile)
                                         : "");
    translation.parts = cut(std::move(ptx), entries, arrays);
    if (auto& part = translation.parts.front(); entries.size() == 1 && part.needs_solo) {
      dir.run_front_end(command, kMainFile, host_address_of(entries.front()));
      part = {part.symbol, cut(dir.read_output("kernel.ptx"), Command(1), arrays).front().code};
    }
    return translation;
  }

  compile::Assembly assemble(const Recipe&, const std::string& code, const CompilerInfo& probe,
                             CompileDir& dir) const override {
    dir.write("kernel.ptx", code);
    Command command = values_named(probe.programs, "ptxas");
    append(command, values_named(probe.notes, "ptxas option"));
    if (settings_.ptxas_verbose) command.emplace_back("-v");
    append(command, {"kernel.ptx", "-o", "kernel.cubin"});
    std::string log = dir.run_compiler(command);
    return {dir.read_output("kernel.cubin"), std::move(log)};
  }

  TextValues dump(const Recipe&, const std::string& code, const std::string& binary,
                  const CompilerInfo& probe, CompileDir& dir) const override {
    TextValues listings;
    if (settings_.dump_ptx) listings.emplace_back("ptx", code);
    if (settings_.dump_sass) {
      const fs::path ptxas = values_named(probe.programs, "ptxas").front();
      add_sass_listing(listings, binary, ptxas.parent_path(), settings_, dir);
    }
    return listings;
  }

 private:
  static std::string variable(const DryRun& dry_run, std::string_view name) {
    const auto found = dry_run.variables.find(name);
    return found == dry_run.variables.end() ? std::string() : found->second;
  }

  Command nvcc_command(const Recipe& recipe, CompileDir& dir) const {
    Command command = {safe_program(nvcc_, dir), "-arch=" + recipe.target};
    append(command, recipe.flags);
    const bool flags_name_host = std::ranges::any_of(recipe.flags, [](const std::string& flag) {
      return flag.starts_with("-ccbin") || flag.starts_with("--compiler-bindir");
    });
    if (!host_is_default_ && !flags_name_host)
      append(command, {"-ccbin", safe_program(host_, dir)});
    return command;
  }

  TextValues programs_of(const DryRun& dry_run, std::string_view verbose_output,
                         const CompileDir& dir) const {
    const auto locate = [&](const std::string& name) {
      return dir.original_path(
          action::find_program(name, variable(dry_run, "PATH")).value_or(name));
    };
    const std::string here = variable(dry_run, "_HERE_");
    TextValues programs = {
        {"nvcc", locate(here + "/nvcc")},
        {"nvcc.profile", locate(here + "/nvcc.profile")},
        {"cicc", locate(dry_run.cicc[0])},
        {"libdevice", locate(variable(dry_run, "NVVMIR_LIBRARY_DIR") + "/libdevice.10.bc")},
        {"ptxas", locate(dry_run.ptxas[0])},
        {"host compiler", locate(dry_run.preprocessor[0])},
        {"host preprocessor", locate(compile::read_front_end(verbose_output))}};
    std::error_code ignored;
    if (!fs::equivalent(nvcc_, programs[0].second, ignored))
      programs.emplace_back("wrapper", nvcc_);
    return programs;
  }

  // pip can install a cicc that writes newer PTX than the ptxas beside it reads. Whatever else
  // these two runs complain of is about the flags, and a compile will report it.
  void check_stages_fit(const DryRun& dry_run, const CompilerInfo& probe,
                        const CompileDir& dir) const {
    Command cicc = dry_run.cicc_with_files;
    Command ptxas = values_named(probe.programs, "ptxas");
    append(ptxas, values_named(probe.notes, "ptxas option"));
    for (std::string& word : cicc) {
      if (word.ends_with(".cpp1.ii")) dir.write(word = "empty.cpp1.ii", "\n");
      if (word.ends_with(".ptx")) word = "empty.ptx";
    }
    append(ptxas, {"empty.ptx", "-o", "empty.cubin"});
    dir.run(cicc, {{"NVVMIR_LIBRARY_DIR", variable(dry_run, "NVVMIR_LIBRARY_DIR")}});
    const std::string output = dir.run(ptxas).output;
    if (contains(output, "Unsupported .version") || contains(output, "Unsupported .target")) {
      throw ToolchainError(
          fmt::format("the parts of the CUDA toolkit do not fit together: {} cannot read the PTX "
                      "of {}. Install "
                      "both from one release; with pip, pin nvidia-nvvm to the version of "
                      "nvidia-cuda-nvcc.\n{}",
                      ptxas[0], values_named(probe.programs, "cicc").front(), output));
    }
  }

  [[noreturn]] void refuse(const Recipe& recipe, const std::string& output, CompileDir& dir) const {
    if (refuses_target(output)) {
      const std::string known = dir.run({safe_program(nvcc_, dir), "--list-gpu-code"}).output;
      throw InputError(
          fmt::format("{} does not know the target {}. It knows {}, some also with 'a' or 'f'",
                      nvcc_.string(), recipe.target, replace_all(trim(known), "\n", ", ")));
    }
    const std::string message = fmt::format("{} refuses to run with the flags '{}':\n{}",
                                            nvcc_.string(), join(recipe.flags, " "), output);
    if (contains(output, "option")) throw InputError(message);
    throw ToolchainError(message);
  }

  const Settings& settings_;
  fs::path nvcc_;
  fs::path host_;
  bool host_is_default_ = false;
};

}  // namespace

bool nvcc_lacks(const std::string& target, const Settings& settings) {
  const Recipe recipe;
  const compile::ProcessEnv env{settings, [] { return false; }, [](const std::string&) {}};
  CompileDir dir(env, recipe);
  return refuses_target(dir.run({safe_program(find_nvcc(settings), dir), "-arch=" + target,
                                 "--dryrun", "-cubin", kMainFile})
                            .output);
}

std::unique_ptr<compile::Toolchain> find_nvcc_toolchain(const Settings& settings) {
  return std::make_unique<Nvcc>(settings);
}

}  // namespace stoker::backends::cuda
