#include "runtime/jits/compiler_call.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>
#include <stoker/runtime.hpp>

#include "base/text.hpp"
#include "runtime/backends/cuda/nvcc_options.hpp"
#include "runtime/compile/headers/directives.hpp"
#include "runtime/compile/recipe.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::jits {
namespace {

using compile::option_value;

void require(bool condition, std::string_view otherwise) {
  if (!condition) throw InputError(std::string(otherwise));
}

[[noreturn]] void refuse(const std::string& word) {
  throw InputError(fmt::format("Stoker does not cache a call with {}", word));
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
  if (!place.empty() && place != value) refuse("both " + std::string(place) + " and " + value);
  place = value;
}

// Takes -I, -isystem, -D or -U. Returns its value.
std::optional<std::string> take_preprocessor_option(const Words& words, std::size_t& index,
                                                    Source& source) {
  if (auto directory = option_value(words, index, {"-I", "--include-path"})) {
    source.include_dirs.push_back(absolute_path(*directory));
    return directory;
  }
  for (const auto& [name, long_name] : {std::pair{"-isystem", "--system-include"},
                                        {"-D", "--define-macro"},
                                        {"-U", "--undefine-macro"}}) {
    if (auto value = option_value(words, index, {name, long_name})) {
      // An Ascend call is finished by its link, which may run in another directory.
      const bool is_directory = name[1] == 'i';
      compile::append(source.flags, {name, is_directory ? absolute_path(*value).string() : *value});
      return value;
    }
  }
  return std::nullopt;
}

// nvcc's threads each compile for one target, so here their number changes nothing.
bool take_thread_count(const Words& words, std::size_t& index) {
  std::size_t last = index;
  if (!parse_integer(option_value(words, last, {"-t", "--threads"}).value_or(""))) return false;
  index = last;
  return true;
}

// Throws if the directory is needed, but would then also answer one of the source's <names>.
bool includes_a_neighbour(const std::string& text, const fs::path& directory) {
  const compile::Directives directives = compile::scan_directives(text);
  const auto is_there = [&](const std::string& name) {
    std::error_code ignored;
    return fs::exists(directory / name, ignored);
  };
  const auto is_neighbour = [&](const compile::Directives::Header& header) {
    return header.search == compile::Search::quoted && is_there(header.name);
  };
  if (!directives.probes_unknown_name && !directives.includes_by_macro &&
      std::ranges::none_of(directives.loose_names, is_there) &&
      std::ranges::none_of(directives.headers, is_neighbour)) {
    return false;
  }
  for (const auto& header : directives.headers) {
    if (header.search == compile::Search::angled && !header.name.starts_with('/') &&
        is_there(header.name)) {
      refuse(fmt::format("<{0}> in the source and {0} beside it", header.name));
    }
  }
  return true;
}

// A compiler searches the source's directory only for the source's own quoted names. As an include
// directory it serves every name, so it must have none that another has.
void check_hides_nothing(const fs::path& directory, const Words& others) {
  std::error_code error;
  for (fs::directory_iterator item(directory, error), end; !error && item != end;
       item.increment(error)) {
    for (const fs::path other : others) {
      std::error_code ignored;
      const fs::path twin = other / item->path().filename();
      if (fs::exists(twin, ignored) && !fs::equivalent(twin, item->path(), ignored))
        refuse(fmt::format("both {} and {}", item->path().string(), twin.string()));
    }
  }
}

}  // namespace

CompilerCall read_nvcc_call(const Words& arguments) {
  CompilerCall call;
  backends::cuda::KnownOptions known;
  std::size_t first = 0;
  known.take({"-std=c++17"}, first);  // nvcc's own default. A later one replaces it.
  bool wants_cubin = false;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word == "-cubin" || word == "--cubin") {
      wants_cubin = true;
    } else if (!word.starts_with('-') && word.ends_with(".cu")) {
      require(call.input.empty(), "Stoker caches one source at a time");
      call.input = word;
    } else if (const auto target = backends::cuda::target_in(arguments, i)) {
      set_once(call.target, *target);
    } else if (const auto value = take_preprocessor_option(arguments, i, call.source)) {
      // nvcc would split it at commas, and a shell would read the rest.
      if (value->find_first_of(",\"'\\$`") != std::string::npos) refuse(*value);
    } else if (const auto host = option_value(arguments, i, {"-ccbin", "--compiler-bindir"})) {
      if (contains(*host, "/") && !host->starts_with('/')) refuse(*host);
      call.source.flags.push_back("-ccbin=" + *host);
    } else if (word == "-o" || word.starts_with("-o=") || word.starts_with("--output-file")) {
      set_once(call.output, option_value(arguments, i, {"-o", "--output-file"}).value_or("-"));
    } else if (!take_thread_count(arguments, i) && !known.take(arguments, i)) {
      refuse(word);
    }
  }
  require(wants_cubin && !call.input.empty(), "Stoker caches only -cubin of a .cu file");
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
  bool is_device_only = false;
  bool has_level = false;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word == "--cce-aicore-only") {
      is_device_only = true;
    } else if (word == "-mllvm" && i + 1 < arguments.size()) {
      compile::append(flags, {word, arguments[++i]});
    } else if (!word.starts_with('-') && word.ends_with(".asc")) {
      require(call.input.empty(), "Stoker caches one source at a time");
      call.input = word;
    } else if (const auto target = option_value(arguments, i, {"--npu-arch"})) {
      set_once(call.target, *target);
    } else if (word == "-o") {
      set_once(call.output, *option_value(arguments, i, {"-o"}));
    } else if (!take_preprocessor_option(arguments, i, call.source)) {
      const bool is_known =
          starts_with_any(word, {"-O", "-std=", "-g", "-W", "-w", "-f", "--cce-", "--enable-simt"});
      const bool writes_more = starts_with_any(word, {"-fsyntax-only", "-ftime-", "-gsplit-dwarf"});
      if (!is_known || writes_more || involves_files(word) || contains(word, "/")) refuse(word);
      has_level = has_level || word.starts_with("-O");
      flags.push_back(word);
    }
  }
  require(is_device_only && !call.target.empty() && !call.input.empty() && !call.output.empty(),
          "Stoker caches only --cce-aicore-only of an .asc file, with --npu-arch and -o");
  require(has_level, "no -O names a level");

  // The toolchain adds this directory last in any case, and then knows the headers in it as its
  // own.
  Words& directories = call.source.include_dirs;
  for (const char* host : {"aarch64-linux", "x86_64-linux"}) {
    if (!directories.empty() &&
        directories.back() == absolute_path(root / host / "asc/include/adv_api"))
      directories.pop_back();
  }
  return call;
}

CompilerCall read_link_call(const Words& arguments) {
  CompilerCall call;
  std::string emulation;
  std::string address;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string& word = arguments[i];
    if (word == "-m") {
      emulation = *option_value(arguments, i, {"-m"});
    } else if (const auto text = option_value(arguments, i, {"-Ttext"})) {
      address = *text;
    } else if (word == "-o") {
      set_once(call.output, *option_value(arguments, i, {"-o"}));
    } else if (!word.starts_with('-')) {
      require(call.input.empty(), "Stoker caches the link of one object");
      call.input = word;
    } else if (word == "-static" || word == "-s" || word == "-S" ||
               starts_with_any(word, {"--strip-", "--gc-sections", "--no-gc-sections", "-O"})) {
      call.source.link_flags.push_back(word);
    } else if (word != "--no-mmap-output-file") {
      refuse(word);
    }
  }
  require(
      emulation == "aicorelinux" && address == "0" && !call.input.empty() && !call.output.empty(),
      "Stoker caches only the link of an object with -m aicorelinux -Ttext 0 and -o");
  return call;
}

void read_input(CompilerCall& call, const Words& searched_anyway) {
  // What comes through a pipe could not be read again by the real compiler.
  std::error_code ignored;
  require(fs::is_regular_file(call.input, ignored), call.input.string() + " is not a file");
  Source file = read_source(call.input);
  Source& source = call.source;
  source.text = std::move(file.text);
  source.name = std::move(file.name);
  const std::string& directory = file.include_dirs.front();
  if (!includes_a_neighbour(source.text, directory)) return;
  compile::Recipe searched{source};
  compile::normalize(searched);
  check_hides_nothing(directory, searched.include_dirs);
  check_hides_nothing(directory, searched.system_include_dirs);
  check_hides_nothing(directory, searched_anyway);
  source.include_dirs.insert(source.include_dirs.begin(), directory);
}

}  // namespace stoker::jits
