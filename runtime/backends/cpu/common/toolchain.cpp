#include "runtime/backends/cpu/common/toolchain.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/embedded.hpp"
#include "base/text.hpp"
#include "runtime/backends/cpu/common/binary.hpp"
#include "runtime/backends/cpu/common/flavour.hpp"
#include "runtime/backends/cpu/cuda/rewrite.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::backends::cpu {
namespace {

using compile::append;
using compile::CompileDir;
using compile::CompilerInfo;
using compile::Recipe;
using Command = std::vector<std::string>;

constexpr std::array kCompilerFlags = {
    "-O2",
    "-fPIC",
    "-fvisibility=hidden",
    "-ffp-contract=off",     // The same results on every processor.
    "-fno-math-errno",       // A device has no errno.
    "-fno-strict-aliasing",  // Kernels read memory as whatever type loads best.
    "-fno-stack-protector",
    "-fsanitize=alignment,null,integer-divide-by-zero",  // host/kernel.h makes these faults.
    "-Wno-attributes",
    "-Wno-narrowing",
    "-Wno-psabi",
};

// The default libraries are left out, since they would bring in the sanitizer's runtime. Every
// symbol must resolve at link time, so a missing function is a compile error.
constexpr std::array kLinkerFlags = {
    "-shared",
    "-nodefaultlibs",
    "-Wl,-z,defs,--as-needed,--wrap=abort,--wrap=__assert_fail",
    "-Wl,--wrap=__ubsan_handle_type_mismatch_v1",
    "-Wl,--wrap=__ubsan_handle_divrem_overflow",
    "-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset,--wrap=malloc,--wrap=_Znwm,--wrap=_Znam",
    "-lstdc++",
    "-lm",
    "-lc",
    "-lgcc",
    "-lgcc_s",
};

// The flags that gcc and clang spell differently. They limit a frame to what a fiber's stack has
// room for, and make each write through a pointer call host/writes.h first.
Command checking_flags(const CompilerInfo& probe, bool reads) {
  const bool is_clang = probe.version.starts_with("clang");
  const std::string warning = fmt::format("frame-larger-than={}", stoker_host::kMaxLocalBytes);
  Command flags = is_clang ? Command{"-W" + warning, "-Werror=frame-larger-than"}
                           : Command{"-Werror=" + warning};
  flags.emplace_back("-fsanitize=kernel-address");
  for (const char* option : {"instrumentation-with-call-threshold=0", "stack=0", "globals=0",
                             reads ? "instrument-reads=1" : "instrument-reads=0"}) {
    append(flags, is_clang ? Command{"-mllvm", fmt::format("-asan-{}", option)}
                           : Command{fmt::format("--param=asan-{}", option)});
  }
  if (is_clang) append(flags, {"-mllvm", "-asan-instrument-byval=0"});  // Passing by value reads.
  return flags;
}

// "gcc 12.2.0 for x86_64-linux-gnu" from the output of -v.
std::string read_version(std::string_view output) {
  std::string version = compile::read_compiler_version(output);
  for (const std::string_view line : split(output, '\n')) {
    if (!version.empty() && line.starts_with("Target: "))
      return fmt::format("{} for {}", version, trim(line.substr(line.find(' '))));
  }
  return version;
}

// Fault messages put file names into the binary. Removing this compile's scratch directory from
// them makes equal sources give equal binaries.
std::string without_scratch_paths(std::string_view text, CompileDir& dir) {
  const std::string embedded = std::string(kEmbeddedRoot) + "/include";
  const fs::path written = dir.safe_directory(embedded);
  return replace_all(text, written.parent_path().native(), kEmbeddedRoot);
}

class SystemCompiler final : public compile::Toolchain {
 public:
  SystemCompiler(const Settings& settings, const fs::path& path)
      : settings_(settings), path_(path) {}

  std::vector<std::string> programs() const override { return {path_}; }

  CompilerInfo probe(const Recipe& /*recipe*/, CompileDir& dir) const override {
    dir.write("empty.cpp", "");
    const auto result = dir.run({path_, "-E", "-v", "empty.cpp", "-o", "empty.ii"});
    CompilerInfo probe{.version = read_version(result.output), .programs = {{"compiler", path_}}};
    if (!result.succeeded || probe.version.empty()) {
      throw ToolchainError(fmt::format("{} does not work as gcc or clang do; set {} to one.\n{}",
                                       path_, settings_.spelling("HOST_COMPILER"), result.output));
    }
    const auto add_program = [&](const char* role, std::string_view name) {
      if (const auto found = action::find_program(name, action::program_path(settings_))) {
        probe.programs.emplace_back(role, *found);
      }
    };
    add_program("front end", compile::read_front_end(result.output));
    for (const char* tool : {"as", "ld"}) {
      add_program(tool, trim(dir.run({path_, fmt::format("-print-prog-name={}", tool)}).output));
    }
    probe.search_path = compile::read_search_path(result.output, dir);
    probe.roots = compile::roots_of_front_end(compile::read_front_end(result.output));
    return probe;
  }

  compile::Translation translate(const Recipe& recipe, std::span<const std::string> entries,
                                 const CompilerInfo& probe, CompileDir& dir) const override {
    const std::string& entry = entries.front();
    Command link{kLinkerFlags.begin(), kLinkerFlags.end()};
    link.insert(link.end(), {"-o", "kernel.so"});
    compile::Translation translation = build(recipe, entry, link, true, probe, dir);
    std::string binary = dir.read_output("kernel.so");
    std::string symbol = read_entry_symbol(binary);
    if (!entry.empty() && symbol.empty()) {
      throw CompileError(fmt::format("the entry {} is not a __global__ function", entry));
    }
    translation.parts.push_back({std::move(symbol), std::move(binary)});
    return translation;
  }

  TextValues dump(const Recipe& recipe, const std::string& /*code*/, const std::string& /*binary*/,
                  const CompilerInfo& probe, CompileDir& dir) const override {
    if (!settings_.dump_asm) return {};
    build(recipe, recipe.entry, {"-S", "-o", "kernel.s"}, false, probe, dir);
    return {{"s", dir.read_output("kernel.s")}};
  }

 private:
  // Preprocesses, rewrites, and compiles with `output`. The result has no parts yet.
  compile::Translation build(const Recipe& recipe, const std::string& entry, const Command& output,
                             bool checked, const CompilerInfo& probe, CompileDir& dir) const {
    std::string main = dir.include_source() + "\n";
    if (!entry.empty()) {
      main += fmt::format("#line 1 \"entry\"\nextern \"C\" {{ void* {} = (void*)&{}; }}\n",
                          kEntrySlot, entry);
    }
    dir.write("main.cpp", main);
    Command search = {path_};
    append(search, dir.include_flags(probe.search_path));
    append(search, dir.define_flags());
    Command command = {path_, "kernel.ii"};
    append(command, recipe.flags);
    append(command, output);
    const Flavour& flavour = flavour_for(recipe.target);

    compile::Translation translation;
    std::string failure;
    for (const std::string& prelude : flavour.preludes()) {
      const auto preprocess = [&](const Command& more_flags) {
        Command words = search;
        words.insert(words.end(), {"-include", prelude});
        append(words, recipe.flags);
        append(words, more_flags);
        append(words, {"-E", "main.cpp", "-o", "main.ii"});
        const auto result = dir.run(words);
        Reading reading{result.succeeded, {}, dir.with_original_paths(result.output)};
        if (!result.succeeded) return reading;
        reading.text = without_scratch_paths(dir.read_output("main.ii"), dir);
        return reading;
      };
      failure.clear();  // The last prelude declares the most, so report its first error.
      std::set<std::string> tried;
      for (const Reading& reading : flavour.readings({preprocess, recipe.flags, dir.directory()})) {
        translation.log = reading.log;
        if (reading.succeeded && tried.insert(reading.text).second) {
          dir.write("kernel.ii", rewrite(reading.text));
          Command words = command;
          if (checked) append(words, checking_flags(probe, reading.checks_reads));
          const auto result = dir.run(words);
          translation.log += dir.with_original_paths(result.output);
          if (result.succeeded) {
            if (!reading.choice.empty())
              dir.say(fmt::format("{} {}", recipe.name.empty() ? "a source" : recipe.name,
                                  reading.choice));
            return translation;
          }
        }
        if (failure.empty()) failure = translation.log;
      }
    }
    throw CompileError(failure);
  }

  const Settings& settings_;
  std::string path_;
};

}  // namespace

void add_compiler_flags(Recipe& recipe, const Settings& settings) {
  Command flags{kCompilerFlags.begin(), kCompilerFlags.end()};
  flags.push_back(fmt::format("-std=c++{}", settings.cpp_standard));
  if (settings.kernel_debug_info || settings.with_lineinfo) flags.emplace_back("-g");
  recipe.flags.insert(recipe.flags.begin(), flags.begin(), flags.end());
  recipe.link_flags.clear();  // They are for a device's linker.
}

std::unique_ptr<compile::Toolchain> find_system_compiler(const Settings& settings) {
  if (!settings.host_compiler.empty()) {
    return std::make_unique<SystemCompiler>(
        settings, action::program_from_setting(settings, "HOST_COMPILER", settings.host_compiler));
  }
  const std::string search_path = action::program_path(settings);
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (const auto path = action::find_program(name, search_path)) {
      return std::make_unique<SystemCompiler>(settings, *path);
    }
  }
  throw action::NoToolchain(
      fmt::format("no C++ compiler to run kernels on the CPU: c++, g++ and clang++ are not in PATH "
                  "({}). Install g++, or set {}.",
                  search_path, settings.spelling("HOST_COMPILER")));
}

}  // namespace stoker::backends::cpu
