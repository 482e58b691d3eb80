#include "runtime/backends/cuda/dry_run.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/files.hpp"
#include "base/text.hpp"
#include "runtime/compile/toolchain/programs.hpp"

namespace stoker::backends::cuda {
namespace {

std::vector<std::string> without_files(std::vector<std::string> command) {
  const auto output = std::ranges::find(command, "-o");
  if (command.end() - output >= 2) command.erase(output, output + 2);
  std::erase_if(command, [](const std::string& word) {
    return word == kMainFile || contains(word, "tmpxft_");
  });
  return command;
}

}  // namespace

DryRun::DryRun(std::string_view output) {
  for (std::string_view line : split(output, '\n')) {
    if (!line.starts_with("#$ ")) continue;
    line.remove_prefix(3);
    if (const std::size_t equals = line.find('=');
        equals != std::string_view::npos && is_identifier(line.substr(0, equals))) {
      variables[std::string(line.substr(0, equals))] = trim(line.substr(equals + 1));
      continue;
    }
    std::vector<std::string> command = without_files(compile::split_command(line));
    if (command.empty()) continue;
    const fs::path program = fs::path(command[0]).filename();
    if (program == "cicc") {
      command[0] = replace_all(command[0], "$CICC_PATH", variables["CICC_PATH"]);
      cicc_with_files = compile::split_command(line);
      cicc_with_files[0] = command[0];
      cicc = std::move(command);
    } else if (program == "ptxas") {
      ptxas = std::move(command);
    } else if (cicc.empty() && std::ranges::find(command, "-E") != command.end()) {
      preprocessor = std::move(command);
    }
  }
  if (preprocessor.empty() || cicc.empty() || ptxas.empty()) {
    throw ToolchainError(fmt::format(
        "nvcc --dryrun names no preprocessor, cicc and ptxas. A wrapper script must pass "
        "its arguments on to nvcc. It printed:\n{}",
        trim(output)));
  }
}

std::string DryRun::macro(std::string_view name) const {
  const std::string start = fmt::format("-D{}=", name);
  for (const std::string& word : preprocessor) {
    if (word.starts_with(start)) return word.substr(start.size());
  }
  return {};
}

std::string DryRun::options() const {
  std::vector<std::string> words;
  for (const auto* command : {&preprocessor, &cicc, &ptxas}) {
    for (auto word = command->begin() + 1; word != command->end(); ++word) {
      if (!contains(*word, "/") || word->starts_with("-D") || word[-1] == "-D")
        words.push_back(*word);
    }
  }
  return join(words, " ");
}

}  // namespace stoker::backends::cuda
