#include <thread>

#include "tests/runtime/backends/cuda/nvrtc/fixture.hpp"

namespace stoker::test {
namespace {

TEST_CASE_FIXTURE(NvrtcBox, "a second entry uses the precompiled header, and gets the same code") {
  std::string warm;
  {
    Runtime runtime(options());
    const auto precompiled_at = [&] { return fs::last_write_time(files("tmp", ".pch").at(0)); };
    runtime.compile(source(1));
    const auto time = precompiled_at();
    warm = runtime.compile(source(0)).bytes;
    CHECK((precompiled_at() == time));
    CHECK(files("tmp", ".pch").size() == 1);
  }
  CHECK(fs::is_empty(*this / "tmp"));
  CHECK(compile({{"CACHE_DIR", *this / "other"}}).bytes == warm);

  // Though it read no header, it is stored with them.
  CHECK_FALSE(compile().was_compiled);
  write("far/value.h", "#define VALUE 2\n");
  CHECK(compile().was_compiled);
}

TEST_CASE_FIXTURE(NvrtcBox, "a precompiled header is not used after a header has changed") {
  SUBCASE("one that a directive names") {}
  SUBCASE("one whose name macros build") {
    preamble = "#define IN(a, b) <a##b.h>\n#include IN(val, ue)";
  }
  Runtime runtime(options());
  CHECK(value(runtime, 0) == '1');
  const auto time = fs::last_write_time(*this / "far/value.h");
  fs::last_write_time(write("far/value.h", "#define VALUE 2\n"), time);
  CHECK(value(runtime, 1) == '2');
  write("near/value.h", "#define VALUE 3\n");
  CHECK(value(runtime, 2) == '3');
  fs::remove(*this / "near/value.h");
  CHECK(value(runtime, 3) == '2');
}

TEST_CASE_FIXTURE(NvrtcBox, "a header that is edited as NVRTC starts leaves nothing stale") {
  std::string edit;
  RuntimeOptions editing = options({{"PRINT_COMPILER_COMMAND", "1"}});
  editing.log = [&](LogLevel, std::string_view message) {
    if (contains(message, "--pch") && !edit.empty()) write("far/value.h", std::exchange(edit, ""));
  };
  Runtime runtime(editing);
  edit = "#define VALUE 2\n";
  CHECK(value(runtime, 0) == '2');
  write("far/value.h", "#define VALUE 1\n");
  CHECK_FALSE(Runtime(options()).why(source(0)).hit);
  CHECK(value(runtime, 1) == '1');
  edit = "#define VALUE 3\n";
  CHECK(value(runtime, 2) == '3');
}

TEST_CASE_FIXTURE(NvrtcBox, "losing a precompiled header costs only time") {
  Runtime runtime(options());
  CHECK(value(runtime, 0) == '1');
  SUBCASE("the file") { fs::remove(files("tmp", ".pch").at(0)); }
  SUBCASE("its directory") { fs::remove_all(fs::directory_iterator(*this / "tmp")->path()); }
  CHECK(value(runtime, 1) == '1');
}

TEST_CASE_FIXTURE(NvrtcBox, "source that cannot be precompiled compiles without a word") {
  body = "*x = sizeof(__DATE__);";
  CHECK(compile().log == "");
}

TEST_CASE_FIXTURE(NvrtcBox,
                  "threads keep their sources apart, in a bounded number of directories") {
  Runtime runtime(options({{"JOBS", "3"}}));
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int thread = 0; thread < 6; ++thread) {
    threads.emplace_back([&, thread] {
      for (int n = 0; n < 3; ++n) {
        Source own = source(n);
        own.text = replace_all(own.text, "= VALUE", "= " + std::to_string(thread));
        CHECK_CONTAINS(runtime.compile(own).symbol, "Li" + std::to_string(thread) + "EE");
      }
    });
  }
  threads.clear();
  CHECK(files("tmp", ".pch").size() == 4);
}

}  // namespace
}  // namespace stoker::test
