#include "runtime/backends/cuda/nvrtc/options.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::backends::cuda::nvrtc {
namespace {

// One flag with its value, if it has one.
class Flag {
 public:
  explicit Flag(std::string text) : text_(std::move(text)) {}

  const std::string& text() const { return text_; }
  std::string_view name() const {
    const std::string_view name = std::string_view(text_).substr(0, text_.find('='));
    return name.substr(std::min(name.find_first_not_of('-'), name.size()));
  }
  bool is(std::initializer_list<std::string_view> names) const {
    return std::ranges::find(names, name()) != names.end();
  }
  // nvcc splits a value at commas, and its shell at spaces.
  std::vector<std::string> items() const {
    const std::string list = replace_all(text_.substr(text_.find('=') + 1), " ", ",");
    std::vector<std::string> items;
    for (const std::string_view item : split(list, ',')) {
      if (!item.empty()) items.emplace_back(item);
    }
    return items;
  }
  [[noreturn]] void refuse(std::string_view reason) const {
    throw InputError(fmt::format("the flag {} is not allowed with NVRTC: {}", text_, reason));
  }

 private:
  std::string text_;
};

// NVRTC takes a value only after '='.
std::vector<Flag> with_values(const std::vector<std::string>& words) {
  std::vector<Flag> flags;
  for (std::size_t i = 0; i < words.size(); ++i) {
    std::string text = words[i];
    if (i + 1 < words.size() && !words[i + 1].starts_with('-')) text += "=" + words[++i];
    flags.emplace_back(std::move(text));
  }
  return flags;
}

bool has_no_effect(const Flag& flag) {
  const std::string_view name = flag.name();
  const bool is_host_level = name.size() == 2 && name[0] == 'O' && is_digit(name[1]);
  const bool is_about_warnings = name.starts_with('W');
  const bool is_always_on = flag.is(
      {"expt-relaxed-constexpr", "expt-extended-lambda", "extended-lambda", "m64", "machine", "x"});
  const bool is_for_host = flag.is({"g", "debug", "ccbin", "compiler-bindir", "cudart", "Xlinker",
                                    "linker-options", "allow-unsupported-compiler"});
  const bool is_for_nvcc = flag.is({"t", "threads", "Xfatbin", "compress-mode",
                                    "forward-unknown-to-host-compiler", "forward-unknown-opts"});
  return is_host_level || is_about_warnings || is_always_on || is_for_host || is_for_nvcc;
}

// nvcc's host compiler also preprocesses the device code.
void add_host_options(const Flag& flag, Options& options) {
  for (const std::string& item : flag.items()) {
    if (item.size() > 2 && (item.starts_with("-D") || item.starts_with("-U"))) {
      options.words.push_back(item);
    } else if (item.starts_with("-I") || item.starts_with("-i") || item == "-D" || item == "-U") {
      flag.refuse(fmt::format("there is no host compiler. Pass {} as a flag of its own", item));
    }
  }
}

void add_stage_options(const Flag& flag, std::string_view stage, Options& options) {
  for (const std::string& item : flag.items()) {
    if (Flag(item).is({"h", "help", "V", "version"})) flag.refuse("it compiles nothing");
    options.words.push_back(fmt::format("{}={}", stage, item));
  }
}

}  // namespace

Options translate_flags(const std::vector<std::string>& flags) {
  Options options;
  for (const Flag& flag : with_values(flags)) {
    if (flag.is({"pch", "pch-dir", "create-pch", "use-pch", "modify-stack-limit",
                 "no-source-include"})) {
      flag.refuse("Stoker sets that itself");
    } else if (flag.is({"include", "pre-include"})) {
      for (std::string& name : flag.items()) options.first_headers.push_back(std::move(name));
    } else if (flag.is({"Xcompiler", "compiler-options"})) {
      add_host_options(flag, options);
    } else if (flag.is({"Xptxas", "ptxas-options"})) {
      add_stage_options(flag, "-Xptxas", options);
    } else if (flag.is({"Xcudafe"})) {
      add_stage_options(flag, "-Xcudafe", options);
    } else if (flag.is({"ftemplate-depth"})) {
      add_stage_options(flag, "-Xcudafe=--pending_instantiations", options);
    } else if (flag.is({"res-usage", "resource-usage"})) {
      options.words.emplace_back("-Xptxas=-v");
    } else if (!has_no_effect(flag)) {
      options.words.push_back(flag.text());
    }
  }
  return options;
}

}  // namespace stoker::backends::cuda::nvrtc
