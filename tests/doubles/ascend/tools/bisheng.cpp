// Compiles the source for real with the system's compiler, once for each kind of core. The first
// pass shows the kernels and their kinds. The second also measures their parameters.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <iostream>
#include <set>

#include "base/demangle.hpp"
#include "tests/doubles/ascend/code.hpp"
#include "tests/doubles/ascend/elf_writer.hpp"
#include "tests/doubles/ascend/tools/tool.hpp"
#include "tests/doubles/common/elf_image.hpp"

namespace stoker::doubles::ascend {
namespace {

struct Options {
  std::string target;
  std::string input;
  std::string output;
  std::string rule_file;
  std::string rule_target;
  Words forwarded;
  std::set<std::string> aicpu_options;
  bool aicore_only = false;
  bool simt = false;
  bool wants_rule = false;
  bool debug = false;
  bool verbose = false;
  bool save_temps = false;

  bool is_aicpu() const { return !aicpu_options.empty(); }
};

bool one_of(const std::string& word, std::initializer_list<std::string_view> choices) {
  return std::ranges::count(choices, word) != 0;
}

// Flags that change real code, and nothing here.
bool is_tuning(const std::string& word) {
  return one_of(word, {"-O0", "-O2", "-O3", "-std=c++17", "-std=c++20", "-fPIC", "-gdwarf-5",
                       "-gembed-source", "-gline-tables-only", "--cce-auto-sync",
                       "--cce-disable-vf-stack-reserved-ubuf", "--cce-disable-asc-reserved-ubuf"});
}

Options parse(const Installation& installation, const Words& words) {
  Options options;
  const std::map<std::string, std::string*> valued = {
      {"-o", &options.output}, {"-MF", &options.rule_file}, {"-MT", &options.rule_target}};
  std::map<std::string, bool*> switches = {{"--cce-aicore-only", &options.aicore_only},
                                           {"--enable-simt", &options.simt},
                                           {"-g", &options.debug},
                                           {"-v", &options.verbose},
                                           {"-save-temps", &options.save_temps}};
  if (installation.traits.at("dependencies") != "refused") switches["-MD"] = &options.wants_rule;

  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (valued.contains(word)) {
      *valued.at(word) = take_value(words, i);
    } else if (switches.contains(word)) {
      *switches.at(word) = true;
    } else if (word.starts_with("--npu-arch=")) {
      options.target = word.substr(11);
    } else if (one_of(word, {"-I", "-isystem", "-include"})) {
      options.forwarded.insert(options.forwarded.end(), {word, take_value(words, i)});
    } else if (one_of(word.substr(0, 2), {"-I", "-D", "-U"})) {
      options.forwarded.push_back(word);
    } else if (word == "-mllvm") {
      const std::string& option = take_value(words, i);
      if (option.starts_with("-cce-aicore-dcpreload-args") &&
          installation.traits.at("preload") == "fixed")
        throw Refusal("Unknown command line argument '" + option + "'");
    } else if (one_of(word, {"--cce-aicore-arch=dav-c220-vec", "--cce-aicore-arch=dav-c310-vec"})) {
      options.target = word.ends_with("c220-vec") ? "dav-2201" : "dav-3510";
      options.aicpu_options.insert("--cce-aicore-arch");
    } else if (one_of(word, {"--cce-aicore-lang", "--cce-lite-aicpu", "--cce-aicpu-only",
                             "--cce-aicpu-launch-with-interface", "-c"})) {
      options.aicpu_options.insert(word);
    } else if (word.ends_with(".asc") && options.input.empty()) {
      options.input = word;
    } else if (!is_tuning(word)) {
      throw Refusal("unknown argument: '" + word + "'");
    }
  }
  if (options.target.size() != 8 || !options.target.starts_with("dav-") ||
      installation.traits.at("targets").find(options.target) == std::string::npos) {
    throw Refusal("unsupported --npu-arch '" + options.target + "'");
  }
  if (options.is_aicpu() && (options.aicpu_options.size() != 6 || options.aicore_only))
    throw Refusal("an AICPU compile needs its six options, and no --cce-aicore-only");
  if (!options.is_aicpu() && !options.aicore_only)
    throw Refusal("without --cce-aicore-only the output is a host program");
  if (options.simt && options.target != "dav-3510") throw Refusal("--enable-simt needs dav-3510");
  if (options.input.empty() || options.output.empty()) throw Refusal("expected a .asc file and -o");
  if (options.wants_rule && options.rule_file.empty()) throw Refusal("-MD needs -MF");
  return options;
}

void run(Words command) {
  std::vector<char*> words;
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  if (::posix_spawn(&child, words[0], nullptr, nullptr, words.data(), environ) != 0 ||
      ::waitpid(child, &status, 0) != child || status != 0) {
    throw Refusal("clang frontend command failed (use -v to see invocation)");
  }
}

struct Pass {
  std::string object;
  std::string prerequisites;
};

Pass run_pass(const Installation& installation, const Options& options, const std::string& input,
              const std::string& core) {
  const fs::path headers = installation.root / STAND_IN_HOST_DIRECTORY / "asc/include";
  const std::string object = options.output + ".pass.o";
  const std::string rule = options.output + ".pass.d";
  Words command = {STAND_IN_CXX,
                   "-std=c++20",
                   "-O0",
                   "-w",
                   "-ffunction-sections",
                   "-c",
                   "-o",
                   object,
                   "-MD",
                   "-MT",
                   "x",
                   "-MF",
                   rule,
                   "-D__NPU_ARCH__=" + options.target.substr(4),
                   "-D__DAV_" + core + "__",
                   "-include",
                   headers / "stand_in_keywords.h"};
  if (options.verbose) command.emplace_back("-v");
  command.insert(command.end(), options.forwarded.begin(), options.forwarded.end());
  command.insert(command.end(),
                 {"-isystem", headers, "-isystem", STAND_IN_MODEL, "-x", "c++", input});
  run(command);
  Pass pass = {slurp(object), slurp(rule).substr(2)};
  pass.prerequisites.pop_back();
  fs::remove(object);
  fs::remove(rule);
  return pass;
}

// See stand_in_keywords.h.
constexpr int kAicpuMark = 5;
constexpr int kVectorMark = 6;

struct Kernel {
  std::string symbol;
  int mark;

  bool is_mix() const { return mark > 7; }
  std::uint16_t cube_ratio() const { return (mark - 7) / 3; }
  std::uint16_t vector_ratio() const { return (mark - 7) % 3; }
  std::uint32_t kind() const {
    if (is_mix()) return cube_ratio() != 0 ? 4 : 5;
    if (mark < kVectorMark) return 1;
    return mark == 7 ? 2 : 3;
  }
};

std::vector<Kernel> find_kernels(const ElfImage& object, const Options& options) {
  std::vector<Kernel> kernels;
  for (const ElfImage::Symbol& symbol : object.symbols) {
    if (symbol.st_other != STV_PROTECTED || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC ||
        symbol.name.starts_with("_ZZ")) {  // A kernel's lambdas inherit its visibility.
      continue;
    }
    kernels.push_back(
        {symbol.name, std::countr_zero(object.section(".text." + symbol.name).sh_addralign)});
    if (options.simt) kernels.back().mark = kVectorMark;
    if ((kernels.back().mark == kAicpuMark) != options.is_aicpu()) {
      kernels.pop_back();  // Each pass leaves out the other processor's kernels.
    } else if (!options.is_aicpu() && kernels.back().kind() == 1 && options.target == "dav-3510") {
      throw Refusal(symbol.name + " must be declared __vector__, __cube__ or __mix__");
    }
  }
  return kernels;
}

std::string function_type(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return "decltype(" + symbol + ")";
  const std::string signature = demangled(symbol);
  std::size_t open = signature.size() - 1;
  for (int depth = 1; depth > 0;) {
    --open;
    depth += (signature[open] == ')') - (signature[open] == '(');
  }
  return "void" + signature.substr(open);
}

// Source that puts each kernel's parameters into a section, as {size, alignment}.
std::string measuring_source(const Options& options, const std::vector<Kernel>& kernels) {
  std::string source = "#include \"" + fs::absolute(options.input).string() + R"("
template <typename> struct stand_in_measure;
template <typename R, typename... P> struct stand_in_measure<R(P...)> {
  unsigned long pairs[sizeof...(P) + 1] = {(sizeof(P) | alignof(P) << 32)...};
};
)";
  for (const Kernel& kernel : kernels) {
    source += "constexpr stand_in_measure<" + function_type(kernel.symbol) + "> stand_in_" +
              kernel.symbol + " __attribute__((used, section(\".measure." + kernel.symbol +
              "\")));\n";
  }
  return source;
}

void add_kernel(ElfWriter& out, const Kernel& kernel, std::string_view measures, Code code,
                bool records) {
  std::string reads;
  std::string parameters;
  std::uint32_t end = code.takes_sync_address ? 8 : 0;
  const std::uint32_t count = measures.size() / 8 - 1;
  for (std::uint32_t i = 0; i < count; ++i) {
    const auto size = load<std::uint32_t>(measures, 8 * i);
    const auto alignment = std::max(load<std::uint16_t>(measures, 8 * i + 4), std::uint16_t{4});
    while (end % alignment != 0) ++end;
    reads += packed(Code::Read{end, size});
    parameters += record(17, packed(0U, i, end, size, alignment) + std::string(18, '\0'));
    end += size;
  }
  code.parameter_count = count;
  if (kernel.mark == kAicpuMark) {
    out.add_function(kernel.symbol, "");
    return out.add_function(kernel.symbol + "_interface", packed(code) + reads);
  }

  std::string meta =
      record(1, packed(kernel.kind())) + record(2, packed(std::uint32_t{kernel.is_mix()}));
  if (kernel.is_mix()) meta += record(3, packed(kernel.cube_ratio(), kernel.vector_ratio()));
  if (code.takes_simt_sizes) meta += record(12, packed(3U));
  meta += record(15, packed(0xffffffffU));
  if (records) meta += record(16, packed(count, std::uint64_t{end})) + parameters;

  Words symbols;
  if (!kernel.is_mix()) symbols.push_back(kernel.symbol);
  if (kernel.is_mix() && kernel.cube_ratio() != 0) symbols.push_back(kernel.symbol + "_mix_aic");
  if (kernel.is_mix() && kernel.vector_ratio() != 0) symbols.push_back(kernel.symbol + "_mix_aiv");
  for (const std::string& symbol : symbols) {
    out.add_function(symbol, packed(code) + reads);
    out.add_section(".ascend.meta." + symbol, meta);
  }
}

std::string make_object(const Installation& installation, const Options& options,
                        const std::vector<Kernel>& kernels, const ElfImage& first,
                        const ElfImage& second) {
  const auto arch = static_cast<std::uint32_t>(std::stoi(options.target.substr(4)));
  const auto is_vector = [](const Kernel& kernel) { return kernel.mark == kVectorMark; };
  ElfWriter out = options.is_aicpu()
                      ? ElfWriter(0, EM_AARCH64)
                      : ElfWriter(processor_flags(arch, std::ranges::all_of(kernels, is_vector)));
  std::string all_code;
  for (const auto& [name, section] : first.sections) {
    if (name.starts_with(".text") || name.starts_with(".rodata")) all_code += section.bytes;
    if (name.starts_with(".stoker")) out.add_section(name, std::string(section.bytes));
  }
  const bool loader_syncs = installation.traits.at("sync") == "loader";
  std::string meta = record(0, packed(1U));
  if (arch == 2201 && loader_syncs && std::ranges::any_of(kernels, &Kernel::is_mix)) {
    meta += record(4, packed(2U));
  }
  if (!options.is_aicpu()) out.add_section(".ascend.meta", meta);
  if (options.debug) out.add_section(".debug_line", "lines");

  for (const Kernel& kernel : kernels) {
    const Code code = {.fingerprint = std::hash<std::string>()(all_code),
                       .arch = arch,
                       .takes_sync_address = arch == 2201 && kernel.is_mix() && !loader_syncs,
                       .takes_simt_sizes = options.simt};
    add_kernel(out, kernel, second.section(".measure." + kernel.symbol).bytes, code,
               installation.traits.at("records") == "yes");
  }
  return out.finish(ET_REL);
}

}  // namespace

void bisheng(const Installation& installation, const Words& words) {
  if (words == Words{"--version"}) {
    std::cout << installation.traits.at("built") << " clang version 15.0.5 (stand-in)\n"
              << "Target: " STAND_IN_HOST_DIRECTORY "\nThread model: posix\n"
              << "InstalledDir: " << installation.program.parent_path().string() << '\n';
    return;
  }
  const Options options = parse(installation, words);
  const Pass cube = run_pass(installation, options, options.input, "CUBE");
  const ElfImage first(cube.object);
  const std::vector<Kernel> kernels = find_kernels(first, options);

  const std::string measuring = options.output + ".measure";
  spill(measuring, measuring_source(options, kernels));
  const Pass vector = run_pass(installation, options, measuring, "VEC");
  spill(options.output,
        make_object(installation, options, kernels, first, ElfImage(vector.object)));

  const std::string& dependencies = installation.traits.at("dependencies");
  if (options.wants_rule && dependencies != "none") {
    const std::string earlier = dependencies == "complete" ? cube.prerequisites : "";
    spill(options.rule_file, options.rule_target + ":" + earlier + vector.prerequisites + "\n");
  }
  if (options.save_temps) {
    std::string listing;
    for (const Kernel& kernel : kernels) listing += kernel.symbol + ":\n\tend\n";
    spill(fs::path(options.input).stem().string() + "-" + options.target + ".s", listing);
  }
}

}  // namespace stoker::doubles::ascend
