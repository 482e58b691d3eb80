#include "runtime/jits/compiler_call.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>
#include <stoker/runtime.hpp>

#include "base/text.hpp"
#include "runtime/backends/ascend/commands.hpp"
#include "runtime/backends/cuda/nvcc_options.hpp"
#include "runtime/compile/source_text.hpp"
#include "runtime/compile/toolchain/programs.hpp"
#include "runtime/jits/includes.hpp"

namespace stoker::jits {
namespace {

namespace ascend = backends::ascend;
using compile::Argument;
using compile::Role;

void require(bool condition, const char* otherwise) {
  if (!condition) throw PassOn(otherwise);
}

[[noreturn]] void refuse(const std::string& word) {
  throw PassOn(contains(word, "/") ? "an option that names a file" : "the option " + word);
}

bool starts_with_any(std::string_view word, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](auto start) { return word.starts_with(start); });
}

// A preprocessor's options that write files, or that name one from the working directory.
bool involves_files(std::string_view option) {
  return starts_with_any(option, {"-M", "-save-temps", "--save-temps", "-i", "--include", "-I",
                                  "-B", "--sysroot", "-Wp", "@"});
}

void set_once(auto& place, const std::string& value) {
  if (!place.empty() && place != value) throw PassOn("an option is given twice");
  place = value;
}

// Takes -I, -isystem, -D or -U.
bool take_preprocessor_option(const Argument& argument, Source& source) {
  if (argument.is("-I")) {
    source.include_dirs.push_back(absolute_path(argument.value));
  } else if (argument.is("-isystem")) {
    // An Ascend call is finished by its link, which may run in another directory.
    compile::append(source.flags, {"-isystem", absolute_path(argument.value)});
  } else if (argument.role() == Role::macro) {
    compile::append(source.flags, {std::string(argument.option->name), argument.value});
  } else {
    return false;
  }
  return true;
}

// Whether the call has all these words, which Stoker's toolchain passes by itself.
bool has_all(const Words& arguments, const Words& fixed) {
  return std::ranges::all_of(
      fixed, [&](const std::string& word) { return std::ranges::count(arguments, word) != 0; });
}

}  // namespace

CompilerCall read_nvcc_call(const Words& arguments) {
  CompilerCall call;
  backends::cuda::SortedOptions known;
  known.take(compile::parse_options({"-std=c++17"})[0]);  // nvcc's default; a later one wins.
  bool wants_cubin = false;
  for (const Argument& argument : compile::parse_options(arguments)) {
    const std::string& value = argument.value;
    // nvcc's threads each compile for one target, so here their number changes nothing.
    const bool is_thread_count = argument.is("-t") && parse_integer(value);
    if (argument.is("-cubin")) {
      wants_cubin = true;
    } else if (argument.role() == Role::operand && value.ends_with(".cu")) {
      require(call.input.empty(), "several sources in one call");
      call.input = value;
    } else if (const auto target = backends::cuda::target_in(argument)) {
      set_once(call.target, *target);
    } else if (take_preprocessor_option(argument, call.source)) {
      // nvcc would split it at commas, and a shell would read the rest.
      if (value.find_first_of(",\"'\\$`") != std::string::npos) refuse(value);
    } else if (argument.is("-ccbin")) {
      if (contains(value, "/") && !value.starts_with('/')) refuse(value);
      call.source.flags.push_back("-ccbin=" + value);
    } else if (argument.is("-o")) {
      set_once(call.output, value);
    } else if (!is_thread_count && !known.take(argument)) {
      refuse(argument.words[0]);
    }
  }
  require(wants_cubin && !call.input.empty(), "not -cubin of a .cu file");
  require(call.target.starts_with("sm_"), "no -arch names a real architecture");
  if (call.output.empty()) call.output = call.input.filename().replace_extension(".cubin");

  for (const std::string& flag : known.flags()) {
    call.source.flags.push_back(flag);
    if (!flag.starts_with("-X")) continue;
    const std::string items = flag.substr(flag.find('=') + 1);
    if (contains(items, "/") || std::ranges::any_of(split(items, ','), involves_files))
      refuse(flag);
  }
  return call;
}

CompilerCall read_bisheng_call(const Words& arguments, const fs::path& root) {
  CompilerCall call;
  Words& flags = call.source.flags;
  flags.emplace_back("-std=c++17");  // bisheng's own default. A later one replaces it.
  const ascend::Mode mode = ascend::mode_of(arguments);
  Words fixed = {"--cce-aicore-only"};
  if (mode == ascend::Mode::aicpu) {
    const bool is_2201 = has_all(arguments, ascend::compiler_options(mode, "dav-2201"));
    call.target = is_2201 ? "dav-2201" : "dav-3510";
    fixed = ascend::compiler_options(mode, call.target);
    require(has_all(arguments, fixed), "an AICPU compile with other options than DeepJIT's");
  }
  bool has_level = false;
  for (const Argument& argument : compile::parse_options(arguments, compile::gcc_options())) {
    const std::string& word = argument.words[0];
    if (std::ranges::count(fixed, word) != 0) continue;
    if (argument.is("-mllvm")) {
      compile::append(flags, argument.words);
    } else if (argument.role() == Role::operand && word.ends_with(".asc")) {
      require(call.input.empty(), "several sources in one call");
      call.input = word;
    } else if (argument.is("--npu-arch")) {
      set_once(call.target, argument.value);
    } else if (argument.is("-o")) {
      set_once(call.output, argument.value);
    } else if (!take_preprocessor_option(argument, call.source)) {
      const bool steers = argument.role() == Role::code || argument.role() == Role::unknown;
      const bool is_known =
          starts_with_any(word, {"-O", "-std=", "-g", "-W", "-w", "-f", "--cce-", "--enable-simt"});
      if (!steers || !is_known || contains(word, "/")) refuse(word);
      has_level = has_level || argument.is("-O");
      flags.push_back(word);
    }
  }
  require(has_all(arguments, fixed) && !call.target.empty() && !call.input.empty() &&
              !call.output.empty(),
          "not --cce-aicore-only of an .asc file, with --npu-arch and -o");
  require(has_level, "no -O names a level");

  // The toolchain adds these directories last in any case, and then knows the headers in them as
  // its own.
  Words& directories = call.source.include_dirs;
  for (const char* host : {"aarch64-linux", "x86_64-linux"}) {
    const auto own = ascend::toolkit_includes(mode, absolute_path(root / host / "asc/include"));
    if (directories.size() >= own.size() &&
        std::equal(own.rbegin(), own.rend(), directories.rbegin()))
      directories.resize(directories.size() - own.size());
  }
  return call;
}

CompilerCall read_link_call(const Words& arguments) {
  CompilerCall call;
  const Words aicpu = ascend::linker_options(ascend::Mode::aicpu);
  const bool is_aicpu = has_all(arguments, aicpu);
  if (is_aicpu) call.source.flags = {ascend::kAicpuFlag};
  std::string emulation;
  std::string address;
  constexpr compile::Option kLinker[] = {{"-m", "", compile::Takes::value},
                                         {"-Ttext", "", compile::Takes::value},
                                         {"-o", "", compile::Takes::value}};
  for (const Argument& argument : compile::parse_options(arguments, kLinker)) {
    const std::string& word = argument.words[0];
    if (argument.is("-m")) {
      emulation = argument.value;
    } else if (argument.is("-Ttext")) {
      address = argument.value;
    } else if (argument.is("-o")) {
      set_once(call.output, argument.value);
    } else if (!word.starts_with('-')) {
      require(call.input.empty(), "a link of several objects");
      call.input = word;
    } else if (word == "-static" || word == "-s" || word == "-S" ||
               starts_with_any(word, {"--strip-", "--gc-sections", "--no-gc-sections", "-O"})) {
      call.source.link_flags.push_back(word);
    } else if (is_aicpu ? !has_all(aicpu, {word}) : word != "--no-mmap-output-file") {
      refuse(word);
    }
  }
  const bool is_usual = is_aicpu ? emulation == "aicpulinux" && address.empty()
                                 : emulation == "aicorelinux" && address == "0";
  require(is_usual && !call.input.empty() && !call.output.empty(),
          "not the link of an object with -m aicorelinux -Ttext 0 and -o");
  return call;
}

void read_input(CompilerCall& call) {
  // What comes through a pipe could not be read again by the real compiler.
  std::error_code ignored;
  require(fs::is_regular_file(call.input, ignored), "the source is not a file");
  Source file = read_source(call.input);
  call.source.text = std::move(file.text);
  call.source.name = std::move(file.name);
  const auto may_be_beside = [&](const Include& include) {
    return include.name.empty() || (include.is_quoted && !include.name.starts_with('/') &&
                                    fs::exists(call.input.parent_path() / include.name, ignored));
  };
  call.needs_its_directory = contains(call.source.text, "__has_include") ||
                             std::ranges::any_of(includes_in(call.source.text), may_be_beside);
}

bool names_one_kernel(const CompilerCall& call) {
  const auto preamble = compile::reduce_to_preamble(call.source.text);
  return (preamble && !preamble->entry.empty()) ||
         call.source.text.starts_with("// Includes' hash value:");
}

}  // namespace stoker::jits
