// Stoker against the plain compiler, over random include trees, macros, wrappers and edits.
// STOKER_TREE_SEEDS sets how many trees are tried.

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "base/process.hpp"
#include "base/text.hpp"
#include "tests/runtime/compile/freshness/project.hpp"

using namespace stoker;
using namespace stoker::test;

namespace {

// Each header that is read appends its own digits to the kernel's name, so the name tells which
// files were read, and with what content.
class RandomTree {
 public:
  RandomTree(unsigned seed, const Platform& platform) : random_(seed), project_(platform) {
    project_.include_dirs = {project_ / "tree/near", project_ / "tree/later",
                             project_ / "tree/far"};
    project_.flags = {"-D__CUDA_RUNTIME_H__"};  // Which spares nvcc nearly all of its work.
    project_.settings.erase("STANDBY_TIME");    // As by default.
    for (int level = 0; level < kLevels; ++level) write_header("far", level);
    project_.write("options", "-DEXTRA=0");
    if (platform.compiler_setting.empty() || seed % 2 == 0) return;
    project_.environment["REAL"] = project_.compiler();
    project_.settings[platform.compiler_setting] = project_.script(
        "tools/compiler", fmt::format(R"(exec "$REAL" $(cat {}) ${{MORE:+-DMORE=$MORE}} "$@")",
                                      (project_ / "options").string()));
  }

  void edit() {
    const std::string directory =
        pick({"near", "near", "later", "far", "far", "near/sub", "far/sub", "."});
    const int level = number(2) == 0 ? 0 : number(kLevels);
    auto& directories = project_.include_dirs;
    switch (number(10)) {
      case 0:
        if (directory != "far") fs::remove(path_of(directory, level));
        break;
      case 1:
        std::ranges::shuffle(directories, random_);
        break;
      case 2:
        project_.write("options", fmt::format("-DEXTRA={}", number(2)));
        break;
      case 3:
        project_.environment["MORE"] = pick({"", "1", "2"});
        break;
      case 4: {  // The old tree stays, and must not be looked at any more.
        const std::string moved = fmt::format("{}x", root_);
        fs::copy(project_ / root_, project_ / moved, fs::copy_options::recursive);
        for (std::string& path : directories) path = project_ / moved / fs::path(path).filename();
        root_ = moved;
        break;
      }
      case 5:
        project_.write(fs::path(root_) / directory / "unrelated.h", "");
        break;
      default:
        write_header(directory, level);
    }
  }

  Binary by_stoker() { return Runtime(project_.options()).compile(source()); }

  // The name that the preprocessor alone gives the kernel. nvcc's and NVRTC's search as gcc's does.
  std::string by_plain_compiler() {
    Process process{
        .command = {"/usr/bin/g++", "-E", "-P", "-xc++", project_.write("own/k.cu", source().text)},
        .environment = {"PATH=/usr/bin:/bin"},
        .directory = project_ / "own",
        .time_limit = std::chrono::seconds(600)};
    for (const std::string& directory : project_.include_dirs)
      process.command.push_back("-I" + directory);
    if (project_.environment.contains("REAL")) {
      process.command.push_back(read_file(project_ / "options"));
      const std::string& more = project_.environment["MORE"];
      if (!more.empty()) process.command.push_back("-DMORE=" + more);
    }
    const ProcessResult result = run_process(process, [] { return false; });
    REQUIRE_MESSAGE(result.succeeded, result.output);
    const std::size_t start = result.output.rfind("name_");
    return result.output.substr(start, result.output.find('(', start) - start);
  }

 private:
  static constexpr int kLevels = 3;

  int number(int count) { return static_cast<int>(random_() % count); }
  std::string pick(const std::vector<std::string>& choices) {
    return choices[random_() % choices.size()];
  }
  fs::path path_of(const std::string& directory, int level) const {
    return project_ / root_ / directory / fmt::format("h{}.cfg", level);
  }

  void write_header(const std::string& directory, int level) {
    std::string text = fmt::format("#ifndef V{0}\n#define V{0} {1}\n", level, 10 + number(90));
    if (level + 1 < kLevels) {
      const std::string name = fmt::format("{}h{}.cfg", pick({"", "", "sub/", "../"}), level + 1);
      const std::string spelled = pick({"<" + name + ">", '"' + name + '"', "TEXT(" + name + ")"});
      text += fmt::format("#if {}({})\n#include {}\n#endif\n", pick({"__has_include", "HAS"}),
                          spelled, spelled);
    }
    write_file(path_of(directory, level), text + "#endif\n");
  }

  Source source() const {
    std::string text =
        "#define TEXT(x) #x\n#define HAS(x) __has_include(x)\n#include <h0.cfg>\n"
        "#define JOIN_(a, b, c, d, e) name_##a##_##b##_##c##_##d##_##e\n"
        "#define JOIN(a, b, c, d, e) JOIN_(a, b, c, d, e)\n";
    text += project_.platform.label == "cuda" ? "extern \"C\" __attribute__((global)) void"
                                              : project_.platform.kernel_prefix;
    return {
        .text = text + " JOIN(V0, V1, V2, EXTRA, MORE)(int n) {}\n",
        .flags = project_.platform.label == "cuda" ? project_.flags : std::vector<std::string>(),
        .include_dirs = project_.include_dirs};
  }

  std::mt19937 random_;
  Project project_;
  std::string root_ = "tree";
};

}  // namespace

TEST_CASE(
    "after any edits to headers, wrappers and variables, the kernel is the plain compiler's") {
  const char* wanted = std::getenv("STOKER_TREE_SEEDS");
  const auto seeds = static_cast<unsigned>(parse_integer(wanted ? wanted : "").value_or(4));
  int hits = 0;
  int misses = 0;
  for (unsigned seed = 0; seed < seeds; ++seed) {
    // nvcc with and without a wrapper, NVRTC, and the CPU target with a wrapper.
    RandomTree tree(seed, platforms()[std::array{1, 1, 2, 0}[seed % 4]]);
    for (int step = 0; step < 12; ++step) {
      CAPTURE(seed);
      CAPTURE(step);
      const Binary binary = tree.by_stoker();
      REQUIRE(binary.symbol == tree.by_plain_compiler());
      ++(binary.was_compiled ? misses : hits);
      tree.edit();
    }
  }
  MESSAGE(hits, " hits and ", misses, " compiles");
  CHECK(hits >= 10);
  CHECK(misses >= 10);
}
