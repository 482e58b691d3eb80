#include "runtime/backends/cuda/nvrtc/options.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "runtime/compile/options.hpp"

namespace stoker::backends::cuda::nvrtc {
namespace {

using compile::Argument;

[[noreturn]] void refuse(const Argument& flag, std::string_view reason) {
  throw InputError(fmt::format("the flag {} is not allowed with NVRTC: {}", flag.joined(), reason));
}

// An option's name without its dashes and its value.
bool is_named(std::string_view word, std::initializer_list<std::string_view> names) {
  word = word.substr(0, word.find('='));
  word.remove_prefix(std::min(word.find_first_not_of('-'), word.size()));
  return std::ranges::find(names, word) != names.end();
}

bool has_no_effect(const Argument& flag) {
  const bool is_about_warnings =
      flag.words[0].starts_with("-W") || flag.words[0].starts_with("--W");
  return flag.role() == compile::Role::host_only || is_about_warnings || flag.is("-ccbin") ||
         flag.is("-Xlinker") || flag.is("-Xfatbin");
}

// nvcc's host compiler also preprocesses the device code.
void add_host_options(const Argument& flag, Options& options) {
  for (const std::string& item : flag.items()) {
    if (item.size() > 2 && (item.starts_with("-D") || item.starts_with("-U"))) {
      options.words.push_back(item);
    } else if (item.starts_with("-I") || item.starts_with("-i") || item == "-D" || item == "-U") {
      refuse(flag, fmt::format("there is no host compiler. Pass {} as a flag of its own", item));
    }
  }
}

void add_stage_options(const Argument& flag, std::string_view stage, Options& options) {
  for (const std::string& item : flag.items()) {
    if (is_named(item, {"h", "help", "V", "version"})) refuse(flag, "it compiles nothing");
    options.words.push_back(fmt::format("{}={}", stage, item));
  }
}

}  // namespace

Options translate_flags(const std::vector<std::string>& flags) {
  Options options;
  for (const Argument& flag : compile::parse_options(flags)) {
    if (is_named(flag.words[0], {"pch", "pch-dir", "create-pch", "use-pch", "modify-stack-limit",
                                 "no-source-include"})) {
      refuse(flag, "Stoker sets that itself");
    } else if (flag.is("-include")) {
      for (std::string& name : flag.items()) options.first_headers.push_back(std::move(name));
    } else if (flag.is("-Xcompiler")) {
      add_host_options(flag, options);
    } else if (flag.is("-Xptxas") || flag.is("-Xcudafe")) {
      add_stage_options(flag, flag.option->name, options);
    } else if (flag.is("-ftemplate-depth")) {
      add_stage_options(flag, "-Xcudafe=--pending_instantiations", options);
    } else if (flag.is("-res-usage")) {
      options.words.emplace_back("-Xptxas=-v");
    } else if (flag.role() == compile::Role::operand && !options.words.empty()) {
      options.words.back() += "=" + flag.value;  // The value of an option that only NVRTC has.
    } else if (!has_no_effect(flag)) {
      options.words.push_back(flag.joined());  // NVRTC takes a value only after '='.
    }
  }
  return options;
}

}  // namespace stoker::backends::cuda::nvrtc
