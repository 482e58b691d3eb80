#include "runtime/compile/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include <stoker/error.hpp>

#include "base/text.hpp"

namespace stoker::compile {
namespace option_tables {
namespace {

using enum Takes;
using enum Role;

constexpr Option kOperand = {"", "", nothing, operand};
constexpr Option kUnknown = {"", "", nothing, unknown};
// Every compiler spells "hand this to another program" with -X.
constexpr Option kUnknownForward = {"", "", list, forward};

// Every option of `nvcc --help` in CUDA 13.0, and the forwarding ones that it leaves out.
constexpr Option kNvcc[] = {
    {"-std", "--std", value},
    {"-O", "--optimize", joined, host_only},
    {"-lineinfo", "--generate-line-info"},
    {"-G", "--device-debug"},
    {"-g", "--debug", nothing, host_only},
    {"-dopt", "--dopt", value},
    {"-Ofc", "--Ofast-compile", value},
    {"-m64", "--m64", nothing, host_only},
    {"-use_fast_math", "--use_fast_math"},
    {"-ftz", "--ftz", value},
    {"-prec-div", "--prec-div", value},
    {"-prec-sqrt", "--prec-sqrt", value},
    {"-fmad", "--fmad", value},
    {"-maxrregcount", "--maxrregcount", value},
    {"-extra-device-vectorization", "--extra-device-vectorization"},
    {"-restrict", "--restrict"},
    {"-default-stream", "--default-stream", value},
    {"-expt-relaxed-constexpr", "--expt-relaxed-constexpr", nothing, host_only},
    {"-extended-lambda", "--extended-lambda", nothing, host_only},
    {"-ftemplate-depth", "--ftemplate-depth", value},
    {"-ftemplate-backtrace-limit", "--ftemplate-backtrace-limit", value},
    {"-static-global-template-stub", "--static-global-template-stub", value, host_only},
    {"-allow-unsupported-compiler", "--allow-unsupported-compiler", nothing, host_only},
    {"-res-usage", "--resource-usage"},
    {"-w", "--disable-warnings"},
    {"-Wno-deprecated-declarations", "--Wno-deprecated-declarations"},
    {"-Wno-deprecated-gpu-targets", "--Wno-deprecated-gpu-targets"},
    {"-Werror", "--Werror", list},
    {"-diag-suppress", "--diag-suppress", list},
    {"-Xcompiler", "--compiler-options", list, forward},
    {"-Xcudafe", "--cudafe-options", list, forward},
    {"-Xptxas", "--ptxas-options", list, forward},
    // The end of nvcc_sorted_options().

    {"-c", "--compile", nothing, phase},
    {"-dc", "--device-c", nothing, phase},
    {"-dw", "--device-w", nothing, phase},
    {"-cuda", "--cuda", nothing, phase},
    {"-cubin", "--cubin", nothing, phase},
    {"-fatbin", "--fatbin", nothing, phase},
    {"-ptx", "--ptx", nothing, phase},
    {"-optix-ir", "--optix-ir", nothing, phase},
    {"-ltoir", "--ltoir", nothing, phase},
    {"-E", "--preprocess", nothing, preprocess},
    {"-M", "--generate-dependencies", nothing, preprocess},
    {"-MM", "--generate-nonsystem-dependencies", nothing, preprocess},
    {"-link", "--link", nothing, link},
    {"-dlink", "--device-link", nothing, link},
    {"-lib", "--lib", nothing, link},
    {"-run", "--run", nothing, link},

    {"-o", "--output-file", value, output},
    {"-odir", "--output-directory", value, output},
    {"-MD", "--generate-dependencies-with-compile", nothing, depfile},
    {"-MMD", "--generate-nonsystem-dependencies-with-compile", nothing, depfile},
    {"-MF", "--dependency-output", value, depfile},
    {"-MT", "--dependency-target-name", value, depfile},
    {"-MP", "--generate-dependency-targets", nothing, depfile},

    {"-D", "--define-macro", joined_list, macro},
    {"-U", "--undefine-macro", joined_list, macro},
    {"-I", "--include-path", joined_list, include_directory},
    {"-isystem", "--system-include", list, include_directory},
    {"-include", "--pre-include", list, input},
    {"-ccbin", "--compiler-bindir", value, input},
    {"-ldir", "--libdevice-directory", value, input},
    {"-optf", "--options-file", list, option_file},

    {"-arch", "--gpu-architecture", value, target},
    {"-code", "--gpu-code", list, target},
    {"-gencode", "--generate-code", list, target},

    {"-Xcicc", "--cicc-options", list, forward},
    {"-Xfatbin", "--fatbin-options", list, forward},
    {"-Xlinker", "--linker-options", list, forward},
    {"-Xnvlink", "--nvlink-options", list, forward},
    {"-Xarchive", "--archive-options", list, forward},
    {"-mllvm", "--mllvm", value, forward},  // bisheng's.

    {"-keep", "--keep", nothing, side_effect},
    {"-keep-dir", "--keep-dir", value, side_effect},
    {"-save-temps", "--save-temps", nothing, side_effect},
    {"-objtemp", "--objdir-as-tempdir", nothing, side_effect},
    {"-clean", "--clean-targets", nothing, side_effect},
    {"-time", "--time", value, side_effect},
    {"-fdevice-time-trace", "--fdevice-time-trace", value, side_effect},
    {"-fdevice-syntax-only", "--fdevice-syntax-only", nothing, side_effect},
    {"-v", "--verbose", nothing, side_effect},
    {"-dryrun", "--dryrun", nothing, question},
    {"-h", "--help", nothing, question},
    {"-V", "--version", nothing, question},
    {"-code-ls", "--list-gpu-code", nothing, question},
    {"-arch-ls", "--list-gpu-arch", nothing, question},

    {"-rdc", "--relocatable-device-code", value},
    {"-dlto", "--dlink-time-opt"},
    {"-lto", "--lto"},
    {"-gen-opt-lto", "--gen-opt-lto"},
    {"-reloc-ptx", "--relocatable-ptx"},
    {"-ewp", "--extensible-whole-program"},
    {"-e", "--entries", list},
    {"-opt-info", "--optimization-info", list},
    {"-split-compile", "--split-compile", value},
    {"-split-compile-extended", "--split-compile-extended", value},
    {"-keep-device-functions", "--keep-device-functions"},
    {"-src-in-ptx", "--source-in-ptx"},
    {"-astoolspatch", "--compile-as-tools-patch"},
    {"-jtd", "--jump-table-density", value},
    {"-device-stack-protector", "--device-stack-protector", value},
    {"-frandom-seed", "--frandom-seed", value},
    {"-sanitize", "--sanitize", value},
    {"-nohdinitlist", "--no-host-device-initializer-list"},
    {"-nohdmoveforward", "--no-host-device-move-forward"},
    {"--no-align-double", "--no-align-double"},
    {"-Wreorder", "--Wreorder"},
    {"-Wdefault-stream-launch", "--Wdefault-stream-launch"},
    {"-Wmissing-launch-bounds", "--Wmissing-launch-bounds"},
    {"-Wext-lambda-captures-this", "--Wext-lambda-captures-this"},
    {"-diag-error", "--diag-error", list},
    {"-diag-warn", "--diag-warn", list},
    {"-brief-diag", "--brief-diagnostics", value},
    {"-err-no", "--display-error-number"},
    {"-no-err-no", "--no-display-error-number"},
    {"-noprof", "--dont-use-profile"},
    {"-target-dir", "--target-directory", value},

    {"-x", "--x", value, host_only},
    {"-m", "--machine", value, host_only},
    {"-t", "--threads", joined, host_only},
    {"-jobserver", "--jobserver", nothing, host_only},
    {"-pg", "--profile", nothing, host_only},
    {"-noeh", "--no-exceptions", nothing, host_only},
    {"-no-compress", "--no-compress", nothing, host_only},
    {"-compress-mode", "--compress-mode", value, host_only},
    {"-device-entity-has-hidden-visibility", "--device-entity-has-hidden-visibility", value,
     host_only},
    {"-forward-unknown-to-host-compiler", "--forward-unknown-to-host-compiler", nothing, host_only},
    {"-forward-unknown-to-host-linker", "--forward-unknown-to-host-linker", nothing, host_only},
    {"-forward-unknown-opts", "--forward-unknown-opts", nothing, host_only},
    {"-shared", "--shared", nothing, host_only},
    {"-l", "--library", joined_list, host_only},
    {"-L", "--library-path", joined_list, host_only},
    {"-cudart", "--cudart", value, host_only},
    {"-cudadevrt", "--cudadevrt", value, host_only},
    {"-nodlink", "--no-device-link", nothing, host_only},
    {"-r", "--relocatable-link", nothing, host_only},
    {"-hls", "--host-linker-script", value, host_only},
    {"-aug-hls", "--augment-host-linker-script", nothing, host_only},
    {"-arbin", "--archiver-binary", value, host_only},
    {"-run-args", "--run-args", list, host_only},
    {"-qpp-config", "--qpp-config", value, host_only},
    {"-use-local-env", "--use-local-env", nothing, host_only},
    {"-force-cl-env-setup", "--force-cl-env-setup", nothing, host_only},
    {"-idp", "--input-drive-prefix", value, host_only},
    {"-ddp", "--dependency-drive-prefix", value, host_only},
    {"-dp", "--drive-prefix", value, host_only},
};

constexpr Option kGcc[] = {
    {"-c", "--compile", nothing, phase},
    {"-S", "--assemble", nothing, phase},
    {"-E", "--preprocess", nothing, preprocess},
    {"-M", "--dependencies", nothing, preprocess},
    {"-MM", "--user-dependencies", nothing, preprocess},
    {"-fsyntax-only", "", nothing, preprocess},
    {"-o", "--output", joined, output},
    {"-MD", "--write-dependencies", nothing, depfile},
    {"-MMD", "--write-user-dependencies", nothing, depfile},
    {"-MF", "", joined, depfile},
    {"-MT", "", joined, depfile},
    {"-MQ", "", joined, depfile},
    {"-MP", "", nothing, depfile},
    {"-D", "--define-macro", joined, macro},
    {"-U", "--undefine-macro", joined, macro},
    {"-I", "--include-directory", joined, include_directory},
    {"-isystem", "", joined, include_directory},
    {"-iquote", "", joined, include_directory},
    {"-idirafter", "", joined, include_directory},
    {"-include", "--include", joined, input},
    {"-include-pch", "", value, input},
    {"-imacros", "--imacros", joined, input},
    {"-isysroot", "--sysroot", joined, input},
    {"-B", "", joined, input},
    {"@", "", suffix, option_file},
    {"-Wp,", "", suffix, forward},
    {"-mllvm", "", value, forward},
    {"-target", "--target", value, target},
    {"--npu-arch", "", value, target},  // bisheng's.
    {"-x", "--language", joined},
    {"-std", "--std", value},
    {"-O", "", suffix},
    {"-g", "", suffix},
    {"--param", "", value},
    {"-L", "", joined, host_only},
    {"-l", "", joined, host_only},
    {"-v", "--verbose", nothing, side_effect},
    {"-save-temps", "--save-temps", suffix, side_effect},
    {"-gsplit-dwarf", "", suffix, side_effect},
    {"-coverage", "--coverage", nothing, side_effect},
    {"-ftest-coverage", "", nothing, side_effect},
    {"-fprofile-", "", suffix, side_effect},
    {"-fstack-usage", "", nothing, side_effect},
    {"-fdump-", "", suffix, side_effect},
    {"-ftime-", "", suffix, side_effect},
    {"--version", "", nothing, question},
    {"--help", "", suffix, question},
    {"-###", "", nothing, question},
    {"-print-", "--print-", suffix, question},
    {"-dumpversion", "-dumpfullversion", nothing, question},
    {"-dumpmachine", "-dumpspecs", nothing, question},
};

// Where the value starts, if `word` is this option under this name. npos: in the next word.
std::optional<std::size_t> value_start(const Option& option, std::string_view name,
                                       std::string_view word) {
  if (name.empty() || !word.starts_with(name)) return std::nullopt;
  const std::string_view rest = word.substr(name.size());
  if (option.takes == suffix) return name.size();
  if (option.takes == nothing) return rest.empty() ? std::optional(name.size()) : std::nullopt;
  if (rest.empty()) return std::string_view::npos;
  if (rest[0] == '=' || rest[0] == ' ') return name.size() + 1;
  const bool may_join = option.takes == joined || option.takes == joined_list ||
                        (option.role == include_directory && rest[0] == '/');
  return may_join && name == option.name ? std::optional(name.size()) : std::nullopt;
}

struct Match {
  const Option* option;
  std::size_t value_start;
};

// The longest name wins, so that -Ofc is not -O with the value "fc".
Match match(std::string_view word, OptionTable table) {
  if (word.ends_with("-expt-extended-lambda") && table.data() == kNvcc)
    return {match("-extended-lambda", table).option, word.size()};
  Match best = {word.starts_with('-') && word != "-" ? &kUnknown : &kOperand, 0};
  std::size_t longest = 0;
  for (const Option& option : table) {
    for (const std::string_view name : {option.name, option.long_name}) {
      if (name.size() <= longest) continue;
      if (const auto start = value_start(option, name, word)) {
        best = {&option, *start};
        longest = name.size();
      }
    }
  }
  if (longest > 0 || !word.starts_with("-X")) return best;
  const std::size_t end = word.find_first_of("= ");
  return {&kUnknownForward, end == std::string_view::npos ? end : end + 1};
}

}  // namespace
}  // namespace option_tables

OptionTable nvcc_options() { return option_tables::kNvcc; }

OptionTable nvcc_sorted_options() {
  const OptionTable all = nvcc_options();
  return {all.begin(), std::ranges::find(all, "-Xptxas", &Option::name) + 1};
}

OptionTable gcc_options() { return option_tables::kGcc; }

Words Argument::items() const {
  const std::string list = role() == Role::forward ? replace_all(value, " ", ",") : value;
  const bool is_list = role() == Role::forward || option->takes == Takes::list ||
                       option->takes == Takes::joined_list;
  if (!is_list) return {value};
  Words parts;
  for (const std::string_view part : split(list, ',')) {
    if (!part.empty()) parts.emplace_back(part);
  }
  return parts;
}

Words Argument::with_value(std::string_view other) const {
  Words changed = words;
  changed.back().replace(changed.back().size() - value.size(), value.size(), other);
  return changed;
}

std::string Argument::joined() const {
  std::string word = join(words, "=");
  const std::size_t end = word.find_first_of("= ");
  if (word.starts_with('-') && end != std::string::npos) word[end] = '=';
  return word;
}

std::vector<Argument> parse_options(const Words& words, OptionTable table) {
  std::vector<Argument> arguments;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const auto [option, start] = option_tables::match(word, table);
    if (start != std::string::npos) {
      arguments.push_back({option, {word}, word.substr(start)});
    } else if (++i < words.size()) {
      arguments.push_back({option, {word, words[i]}, words[i]});
    } else {
      throw InputError(fmt::format("the flag {} needs a value", word));
    }
  }
  return arguments;
}

}  // namespace stoker::compile
