#include <fmt/core.h>

#include "tests/runtime/compile/freshness/project.hpp"
#include "tests/support/forked.hpp"

using namespace stoker;
using namespace stoker::test;

TEST_CASE("headers, cache and temporary directory work and hit under any name") {
  ON_EVERY_BACK_END(project);
  // A shell that saw this name would leave a file behind, or fail.
  const fs::path odd =
      project / fmt::format("项目 a,b \"c\" it's #1 $HOME $(touch x) `touch x` \\z");
  project.write(odd / "include/value.h", "#include \"sub dir/真 #$.h\"\n");
  project.write(odd / "include/sub dir/真 #$.h", "#define VALUE 1\n");
  project.include_dirs = {odd / "include"};
  project.settings["CACHE_DIR"] = odd / "cache";
  project.environment["TMPDIR"] = odd;
  CHECK(project.get() == "compiled 1");

  // A copy has new inodes and times.
  fs::copy(odd, project / "moved", fs::copy_options::recursive);
  fs::remove_all(odd);
  project.include_dirs = {project / "near", project / "moved/include"};
  project.settings["CACHE_DIR"] = project / "moved/cache";
  CHECK(project.get() == "cached 1");
  project.write("moved/include/sub dir/真 #$.h", "#define VALUE 2\n");
  CHECK_CONTAINS(project.why(), "has changed");
  CHECK(project.log().empty());
}

TEST_CASE("files that the compile did not depend on may come and go") {
  Project project;
  project.preamble = "#include <value.h>\n#if 0\n#include <unused.h>\n#include <missing.h>\n#endif";
  project.write("far/unused.h", "1");
  CHECK(project.get() == "compiled 1");
  project.write("far/unused.h", "2");
  project.write("far/missing.h", "");
  project.write("near/unrelated.h", "");
  project.write("near/value.h", "#define VALUE 1\n");
  CHECK(project.get() == "cached 1");
}

TEST_CASE("another user hits, from another working directory, with relative paths") {
  Project project;
  CHECK(project.get() == "compiled 1");
  for (const auto& item : fs::recursive_directory_iterator(project / "")) {
    fs::permissions(item, fs::perms::others_read | fs::perms::others_exec, fs::perm_options::add);
  }
  fs::permissions(project / "", fs::perms::others_read | fs::perms::others_exec,
                  fs::perm_options::add);
  run_unprivileged([&] {
    fs::current_path(project / "near");
    project.include_dirs = {};
    project.flags = {"-I../far"};
    project.environment["HOME"] = "/nowhere";
    project.settings["CACHE_DIR"] = "../cache";
    CHECK(project.why() == "hit");
    CHECK(project.get() == "cached 1");
  });
}

TEST_CASE("an image with no compiler serves what was prewarmed, and only while it is fresh") {
  ON_EVERY_BACK_END(project);
  project.preamble = "#include <stdint.h>\n#include <value.h>";
  CHECK(project.get() == "compiled 1");
  Runtime(project.options()).store().export_bundle(project / "kernels.bundle");
  project.settings["CACHE_DIR"] = project / "kernels.bundle";
  project.remove_compiler();
  CHECK(project.get() == "cached 1");

  project.write("near/stdint.h", "");
  CHECK_CONTAINS(project.why(), "header stdint.h was absent");
  fs::remove(project / "near/stdint.h");
  project.write("far/value.h", "#define VALUE 2\n");
  CHECK_THROWS_AS(project.get(), ToolchainError);
}

TEST_CASE("the order of a plan, and the batch that a kernel was in, do not matter") {
  Sandbox box;
  const std::string sample = STOKER_SOURCE_DIR "/examples/scale_rows";
  const auto plan = [&](const std::vector<std::variant<std::string, Plan::Range>>& cols) {
    return Plan{
        .targets = {"sm_90a"},
        .items = {Plan::Sweep{sample, {{"dtype", {"half"}}, {"cols", cols}, {"rows", {"1"}}}}}};
  };
  CHECK(Runtime(box.options()).prewarm(plan({"8", "16", "24"})).compiled == 3);
  CHECK(Runtime(box.options()).prewarm(plan({"24", "8"})).cached == 2);

  fs::copy(sample, box / "renamed");
  Runtime runtime(box.options());
  const std::string copy = box / "renamed";
  CHECK_FALSE(
      runtime.compile(copy, {{"cols", 16}, {"threads", 256}, {"dtype", DType::f16}}, "sm_90a")
          .was_compiled);
  CHECK(
      runtime.why(copy, {{"cols", 16}, {"threads", 64}, {"dtype", DType::f16}}, "sm_90a").reasons ==
      std::vector<std::string>{"param threads was 256, and is now 64"});
}
