#include "runtime/action/standby/work.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "base/text.hpp"
#include "runtime/action/file_view.hpp"
#include "runtime/action/preload/protocol.hpp"
#include "runtime/action/scratch.hpp"

namespace stoker::action::standby {
namespace {

constexpr std::string_view kSourceOption = "--orig_src_file_name";

bool names_source(std::string_view option) { return option.starts_with("--orig_src_"); }

// Gives equal parts of file names equal placeholders. A part that the front end would escape or
// simplify stays as it is, and so is shared only with calls that have the same.
class Placeholders {
 public:
  explicit Placeholders(std::vector<std::string>& values) : values_(values) {}

  std::string for_directory(std::string_view path) {
    constexpr std::size_t kLength = 400;
    const std::size_t start = path.starts_with('/') ? 1 : 0;
    const bool is_simple = std::ranges::none_of(split(path.substr(start), '/'), [](auto step) {
      return step.empty() || step == "." || step == "..";
    });
    if (!is_simple) return std::string(path);
    return std::string(path.substr(0, start)) + for_part(path.substr(start), kLength);
  }

  // The extension stays, since it tells what a file is.
  std::string for_file(std::string_view path) {
    constexpr std::size_t kLength = 160;  // cicc names a temporary file after its input.
    if (!is_plain(path)) return std::string(path);
    const std::size_t start = path.rfind('/') + 1;
    const std::size_t end = std::min(path.find('.', start), path.size());
    const std::string directory = start == 0 ? "" : for_directory(path.substr(0, start - 1)) + "/";
    return directory + for_part(path.substr(start, end - start), kLength) +
           std::string(path.substr(end));
  }

 private:
  std::string for_part(std::string_view value, std::size_t length) {
    using namespace preload;
    if (value.empty() || !is_plain(value) || value.size() + 2 * kLeastFiller > length)
      return std::string(value);
    const auto number =
        static_cast<std::size_t>(std::ranges::find(values_, value) - values_.begin());
    if (number == kMostPlaceholders) return std::string(value);
    if (number == values_.size()) values_.emplace_back(value);
    std::string text = kMark + std::string(1, static_cast<char>('a' + number));
    text.resize(length, kFiller);
    return text;
  }

  std::vector<std::string>& values_;
};

bool split_parser_call(Work& work) {
  const Call& call = work.call;
  Placeholders placeholders(work.values);
  work.shared_directory = placeholders.for_directory(call.directory);
  for (std::size_t i = 2; i < call.command.size(); ++i) {
    if (names_source(call.command[i - 1]))
      work.shared_command[i] = placeholders.for_file(call.command[i]);
    if (call.command[i - 1] == kSourceOption) work.shared_source = work.shared_command[i];
  }
  std::string input;
  for (const std::size_t i : file_arguments(call.command)) {
    work.shared_command[i] = placeholders.for_file(call.command[i]);
    if (call.command[i].ends_with(".ii") && input.empty()) {
      input = call.command[i];
      work.shared_input = work.shared_command[i];
    } else {
      work.outputs.push_back(call.command[i]);
    }
  }
  // A line marker would spell such a name with escapes.
  if (input.empty() || work.shared_source.empty() ||
      work.shared_source.find_first_of("\"\\\n") != std::string::npos)
    return false;
  work.text = read_file(fs::path(call.directory) / input);
  work.prefixes = prefixes_of(work.text, call.value_of(kSourceOption));
  return true;
}

bool split_preprocessor_call(Work& work) {
  std::vector<std::string>& command = work.shared_command;
  const SourceLayout& layout = work.layout;
  work.standard_output = work.call.value_of("-o");
  if (layout.tail.empty() || work.standard_output.empty() ||
      std::ranges::count(command, "-E") == 0 || std::ranges::count(command, layout.main) == 0)
    return false;
  const auto output = std::ranges::find(command, "-o");
  command.erase(output, output + 2);
  work.shared_input = layout.tail;
  // It reads PWD before it asks for its directory, and that variable is compared.
  work.shared_directory = "/proc/self/cwd";

  const fs::path directory = work.call.directory;
  std::set<std::string> names;
  for (const auto& item : fs::recursive_directory_iterator(directory / layout.headers)) {
    if (item.is_regular_file())
      names.insert(item.path().native().substr(directory.native().size() + 1));
  }
  names.erase(layout.tail);
  KeyBuilder files("written files/1");
  const std::string main = read_file(directory / layout.main);
  const std::size_t comment = main.rfind("\n//");
  const bool ends_with_it = main.find('\n', comment + 1) == main.size() - 1;
  files.add("main", ends_with_it ? main.substr(0, comment) : main);
  for (const std::string& name : names) files.add(name, digest_of(read_file(directory / name)));
  work.prefixes = {{.size = 1, .digest = files.finish()}};
  return true;
}

// What the loader and libc read without a call that the observer sees.
bool is_read_unseen(std::string_view variable) {
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"LD_", "LANG", "LC_", "TZ", "GLIBC_", "MALLOC_"},
      [&](std::string_view start) { return variable.starts_with(start); });
}

}  // namespace

std::optional<Work> Work::of(const Call& call, const SourceLayout& layout) {
  Work work{.call = call, .layout = layout, .shared_command = call.command};
  const auto program = stamp_of(call.command[0]);
  if (!program || !(call.is_preprocessor() ? split_preprocessor_call : split_parser_call)(work))
    return std::nullopt;
  KeyBuilder key("standby command/1");
  key.add("program", fmt::format("{} {} {} {}", program->inode, program->size, program->modified,
                                 program->changed));
  for (const std::string& word : work.shared_command) key.add("word", word);
  for (const auto& [name, value] : call.environment) {
    // The observer's library comes last in LD_PRELOAD, and is a new file each time.
    if (is_read_unseen(name))
      key.add(name, name == "LD_PRELOAD" ? value.substr(0, value.rfind(':') + 1) : value);
  }
  work.key = key.add("input", work.shared_input).add("directory", work.shared_directory).finish();
  return work;
}

std::string Work::shared_text(const Prefix& prefix) const {
  return with_source_renamed(std::string_view(text).substr(0, prefix.size),
                             call.value_of(kSourceOption), shared_source);
}

bool Work::covers(std::string_view relative_path) const {
  if (!call.is_preprocessor()) return false;
  const std::string path = fs::path(relative_path).lexically_normal();
  return path == layout.main || path.starts_with(layout.headers + "/");
}

std::vector<std::size_t> file_arguments(const std::vector<std::string>& command) {
  std::vector<std::size_t> positions;
  for (std::size_t i = 1; i < command.size(); ++i) {
    const std::string& before = command[i - 1];
    const bool follows_option =
        before == "-o" || before == "-olto" ||
        (before.starts_with("--") && before.ends_with("_file_name") && !names_source(before));
    if (follows_option || (command[i].ends_with(".ii") && !names_source(before)))
      positions.push_back(i);
  }
  return positions;
}

bool shows_placeholder(std::string_view text) {
  const std::string filler(preload::kLeastFiller, preload::kFiller);
  return ::memmem(text.data(), text.size(), filler.data(), filler.size()) != nullptr;
}

}  // namespace stoker::action::standby
