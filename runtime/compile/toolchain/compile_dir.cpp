#include "runtime/compile/toolchain/compile_dir.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <ranges>

#include <stoker/error.hpp>

#include "base/encoding.hpp"
#include "base/text.hpp"
#include "runtime/action/embedded_paths.hpp"
#include "runtime/action/scratch.hpp"
#include "runtime/action/standby/options.hpp"
#include "runtime/action/wrappers.hpp"
#include "runtime/compile/source_text.hpp"
#include "runtime/compile/toolchain/places.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::compile {
namespace {

// A search for "../../x.h" starts beside the includer and goes on in each include directory. So the
// files that Stoker adds lie in directories that hold nothing else, and far from TMPDIR, where
// anyone may have left a header.
constexpr const char* kSourceFile = "_/_/_/_/_/_/_/_/input/stoker_source.h";
constexpr const char* kIncludesFile = "_/_/_/_/_/_/_/_/input/stoker_includes.h";
constexpr const char* kTailFile = "_/_/_/_/_/_/_/_/input/stoker_tail.h";
constexpr const char* kDefinesFile = "_/_/_/_/_/_/_/_/input/stoker_defines.h";
constexpr const char* kEmbeddedDirectory = "_/_/_/_/_/_/_/_/embedded/stoker";

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += static_cast<unsigned char>(c) < ' ' ? '?' : c;
  }
  return literal + '"';
}

// The user's own file where the text is just that file, so that messages and profilers lead there.
std::string shown_name(const Recipe& recipe) {
  if (recipe.name.empty()) return "source";
  if (recipe.include_dirs.empty()) return recipe.name;
  const fs::path file = fs::path(recipe.include_dirs.front()) / recipe.name;
  std::error_code ignored;
  const bool same =
      fs::is_regular_file(file, ignored) && normalize_text(read_file(file)) == recipe.text;
  if (same) return file.string();
  return recipe.name + (recipe.name.ends_with(".in") ? " (rendered)" : "");
}

std::string include_line(std::string_view file) { return fmt::format("#include \"{}\"\n", file); }

// So that a wrapper script, or someone who reads the main file, can tell which kernels it is for.
std::string as_comment(std::string_view text) {
  std::string line(text);
  std::ranges::replace_if(line, [](char c) { return is_space(c) || c == '\\' || c == '?'; }, ' ');
  return "// " + line + "\n";
}

// Makes messages about kIncludesFile point at the lines of the user's file that it was made from.
std::string with_includes_in_place(std::string output, const Recipe& recipe, std::size_t size) {
  if (!contains(output, kIncludesFile)) return output;
  const std::string_view text = recipe.text;
  const std::string name = shown_name(recipe);
  std::ptrdiff_t placed = 0;
  for (std::size_t end = 0, line = 1; end < size; ++line) {
    end = text.find('\n', end) + 1;
    if (std::ranges::count(leading_includes(text.substr(0, end)).directives, '\n') == placed)
      continue;
    ++placed;
    for (const char after : {':', ','}) {
      output = replace_all(output, fmt::format("{}:{}{}", kIncludesFile, placed, after),
                           fmt::format("{}:{}{}", name, line, after));
    }
  }
  return output;
}

std::string as_typed(const std::vector<std::string>& command) {
  std::vector<std::string> words;
  words.reserve(command.size());
  for (const std::string& word : command) {
    const bool bare =
        !word.empty() && action::is_plain(replace_all(replace_all(word, "=", ""), ",", ""));
    words.push_back(bare ? word : "'" + replace_all(word, "'", "'\\''") + "'");
  }
  return join(words, " ");
}

}  // namespace

CompileDir::Directory::Directory(const Settings& settings)
    : files(action::scratch_directory(settings), action::kWorkPrefix),
      in_use(action::mark_in_use(files.path())) {}

CompileDir::CompileDir(const ProcessEnv& host, const Recipe& recipe,
                       std::shared_ptr<Directory> directory)
    : host_(host),
      recipe_(recipe),
      directory_(directory ? std::move(directory) : std::make_shared<Directory>(host.settings)) {}

void CompileDir::write(const std::string& name, std::string_view bytes) const {
  write_file(directory() / name, bytes);
}

std::string CompileDir::read_output(const std::string& name) const {
  std::error_code error;
  if (fs::file_size(directory() / name, error) == 0 || error) {
    throw CompileError(
        fmt::format("the compiler reported success, but its output {} is missing or empty", name));
  }
  return read_file(directory() / name);
}

std::string CompileDir::safe_directory(const std::string& directory) {
  TextValues& aliases = directory_->aliases;
  if (const auto name = action::embedded_name(directory)) {
    const std::string root = directory_->files / kEmbeddedDirectory;
    if (std::ranges::find(aliases, root, &TextValues::value_type::first) == aliases.end())
      aliases.emplace_back(root, kEmbeddedRoot);
    const std::string start = fs::path(*name) / "";
    for (const auto& file : embedded_files()) {
      if (!file.path.starts_with(start)) continue;
      const fs::path path = fs::path(root) / file.path;
      if (std::error_code ignored; fs::exists(path, ignored)) continue;
      write_file(path, file.bytes);
      // For #pragma once, gcc knows a file by its time too, and a standby has read another copy.
      const std::array<timespec, 2> times{{{.tv_sec = 1}, {.tv_sec = 1}}};
      ::utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
    }
    return fs::path(root) / *name;
  }
  if (action::is_plain(directory)) return directory;

  const auto known = std::ranges::find(aliases, directory, &TextValues::value_type::second);
  if (known != aliases.end()) return known->first;
  // The last letter keeps link1 from being the start of link10.
  std::string link = directory_->files / fmt::format("link{}x", aliases.size());
  std::error_code error;
  fs::create_directory_symlink(directory, link, error);
  if (error) throw StoreError(fmt::format("cannot make the link {}: {}", link, error.message()));
  aliases.emplace_back(link, directory);
  return link;
}

// Writes the recipe's text from an offset on, under its own name and line numbers.
void CompileDir::write_source(const std::string& name, std::size_t from,
                              std::string_view more) const {
  const std::string_view text = recipe_.text;
  write(name, fmt::format("#line {} {}\n{}\n{}", 1 + std::ranges::count(text.substr(0, from), '\n'),
                          string_literal(shown_name(recipe_)), text.substr(from), more));
}

std::string CompileDir::include_source() {
  write_source(kSourceFile, 0, "");
  return include_line(kSourceFile);
}

std::vector<std::string> CompileDir::define_flags() {
  if (recipe_.defines.empty()) return {};
  write(kDefinesFile, define_lines(recipe_));
  return {"-include", directory() / kDefinesFile};
}

std::vector<std::string> CompileDir::include_flags(
    const std::vector<std::string>& own_directories) {
  std::vector<std::string> flags;
  for (const std::string& directory : recipe_.include_dirs)
    flags.insert(flags.end(), {"-I", safe_directory(directory)});
  for (const std::string& directory : recipe_.system_include_dirs) {
    if (!has_directory(own_directories, directory))
      flags.insert(flags.end(), {"-isystem", safe_directory(directory)});
  }
  return flags;
}

ProcessResult CompileDir::run(const std::vector<std::string>& command,
                              const TextValues& variables) const {
  return observe(command, variables, nullptr);
}

ProcessResult CompileDir::observe(const std::vector<std::string>& command,
                                  const TextValues& variables,
                                  action::standby::Options* standbys) const {
  TextMap environment = environment_of(recipe_, host_.settings);
  environment["TMPDIR"] = directory();
  // Huge pages for the heap spare ptxas three quarters of its page faults.
  environment["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1";
  environment[action::kCalledVariable] = action::called_with(command[0], host_.settings);
  for (const auto& [name, value] : variables) environment[name] = value;

  Process process{
      .command = command, .directory = directory(), .time_limit = host_.settings.compile_timeout};
  for (const auto& [name, value] : environment) process.environment.push_back(name + "=" + value);
  if (!contains(command[0], "/")) {
    process.command[0] = action::find_program(command[0], environment["PATH"]).value_or(command[0]);
  }
  announce(process.command);
  return action::observe(process, directory(), seen_, host_.cancelled, standbys);
}

std::string CompileDir::run_compiler(const std::vector<std::string>& command,
                                     const TextValues& variables) const {
  return output_of(run(command, variables));
}

void CompileDir::allow_standbys(cache::Cache& store, bool expects_more) {
  standby_store_ = &store;
  expects_more_ = expects_more;
}

std::string CompileDir::run_front_end(std::vector<std::string> command, const std::string& main,
                                      std::string_view entries) {
  // With relative names, every compile has the same command and the same line markers.
  for (std::string& word : command | std::views::drop(1))
    word = replace_all(word, directory().string() + "/", "");
  const auto say = [&](const std::string& text) {
    if (host_.settings.debug) host_.print(text);
  };
  // In a file of their own, the includes read the same for sources with other names and comments.
  const LeadingIncludes leading = leading_includes(recipe_.text);
  write(kIncludesFile, leading.directives);
  // Kernels of one text differ in their entries. Other sources differ after their includes.
  const bool shares_text = !entries.empty() && !recipe_.name.ends_with(".in");
  if (shares_text) {
    write_source(kSourceFile, leading.size, "");
    write(kTailFile, entries);
  } else {
    write_source(kTailFile, leading.size, entries);
  }
  write(main, include_line(kIncludesFile) + (shares_text ? include_line(kSourceFile) : "") +
                  include_line(kTailFile) + as_comment(entries));

  ProcessResult result;
  if (standby_store_ == nullptr) {
    result = run(command);
  } else {
    action::standby::Options standbys{
        host_.settings, *standby_store_, say, {main, "_", kTailFile}, expects_more_};
    result = observe(command, {}, &standbys);
    standby_usage_ += standbys.usage;
    // Another run here is of the same kernel, and no sign that more will come.
    if (standby_usage_.own_seconds == 0) standby_store_ = nullptr;
  }
  result.output = with_includes_in_place(std::move(result.output), recipe_, leading.size);
  return output_of(std::move(result));
}

std::string CompileDir::output_of(ProcessResult result) const {
  result.output = with_original_paths(std::move(result.output));
  if (!result.succeeded) throw CompileError(result.output);
  return result.output;
}

void CompileDir::announce(const std::vector<std::string>& command) const {
  if (host_.settings.print_compiler_command) host_.print("running " + as_typed(command));
}

std::string CompileDir::with_original_paths(std::string output) const {
  const std::string own = directory().string() + "/";
  output = replace_all(output, own, "");
  for (const auto& [safe, original] : directory_->aliases)
    output = replace_all(output, safe.substr(own.size()), original);
  return output;
}

std::string CompileDir::original_path(const std::string& name) const {
  const std::string path = directory() / name;
  for (const auto& [safe, original] : directory_->aliases) {
    if (path == safe || path.starts_with(safe + "/")) return original + path.substr(safe.size());
  }
  const bool is_ours = fs::path(path).lexically_normal().native().starts_with(directory().native());
  return is_ours ? std::string() : path;
}

action::Recording CompileDir::inputs(const action::Places& places,
                                     action::StampCache& stamps) const {
  action::Observation seen = seen_;
  for (const auto& [safe, original] : directory_->aliases) seen.rename(safe, original);
  const std::string own = directory().string() + "/";
  for (const auto& [path, access] : seen_.files) {
    if (!path.starts_with(own) || !contains(path, "/../")) continue;
    const std::string original = original_path(path.substr(own.size()));
    if (original != path && !original.starts_with(kEmbeddedRoot)) continue;  // Ours, or a link.
    const std::string reached = fs::path(path).lexically_normal();
    if (!reached.starts_with(own) && access.opened && access.stamp && !access.stamp->is_directory) {
      throw CompileError(fmt::format(
          "a relative path led from the scratch directory to {}. Name that file by its full path, "
          "or relative to an include directory",
          reached));
    }
    seen.files.erase(path);
  }
  std::string fixed_text = recipe_.text + "\n" + define_lines(recipe_);
  for (const auto* words : {&recipe_.flags, &recipe_.link_flags})
    fixed_text += join(*words, " ") + "\n";
  return action::record(seen, places, stamps, {directory()}, fixed_text);
}

}  // namespace stoker::compile
