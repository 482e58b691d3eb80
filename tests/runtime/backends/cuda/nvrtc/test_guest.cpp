#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "runtime/backends/cuda/nvrtc/compilation.hpp"
#include "runtime/backends/cuda/nvrtc/package.hpp"
#include "tests/doubles/library.hpp"
#include "tests/runtime/backends/cuda/nvrtc/fixture.hpp"
#include "tests/support/forked.hpp"

namespace stoker::test {
namespace {

// Its source probes for two named pipes, so NVRTC stops at each in the middle of parsing.
struct HeldBox : NvrtcBox {
  HeldBox() {
    for (const char* pipe : {"far/first", "far/second"}) {
      REQUIRE(::mkfifo((*this / pipe).c_str(), 0600) == 0);
    }
    held.text = "#if __has_include(<first>) || __has_include(<second>)\n#endif\n" + held.text;
  }

  // NVRTC's exit handler waits for a compile that was abandoned, so that has to be let go.
  ~HeldBox() {
    for (const char* pipe : {"far/second", "far/first"}) {
      const Descriptor partner(::open((*this / pipe).c_str(), O_RDWR | O_CLOEXEC));
      ::unlink((*this / pipe).c_str());
    }
  }

  // Waits until NVRTC is at the pipe, and lets it go on.
  void pass(const char* pipe) const {
    REQUIRE(Descriptor(::open((*this / "far" / pipe).c_str(), O_WRONLY | O_CLOEXEC)));
  }

  Source held = source(0);
};

TEST_CASE_FIXTURE(NvrtcBox, "NVRTC does not start the driver") {
  const doubles::Library driver(doubles::kCudaStandIn);
  driver.control().reset({{"h100"}});
  CHECK(compile().was_compiled);
  CHECK(driver.control().calls("cuInit") == 0);
}

TEST_CASE_FIXTURE(HeldBox, "NVRTC leaves the stack limit alone, and stops when it is cancelled") {
  rlimit before{};
  ::getrlimit(RLIMIT_STACK, &before);
  Runtime runtime(options());
  std::jthread compiling([&] { CHECK_THROWS_AS(runtime.compile(held), Cancelled); });
  pass("first");
  rlimit during{};
  ::getrlimit(RLIMIT_STACK, &during);
  CHECK(during.rlim_cur == before.rlim_cur);
  runtime.cancel();
  compiling.join();
  CHECK(fs::is_empty(*this / "tmp"));
}

TEST_CASE_FIXTURE(HeldBox, "a cancel that is taken back while NVRTC stops is no timeout") {
  namespace nvrtc = backends::cuda::nvrtc;
  const Settings chosen(options());
  int polls = 0;  // The first comes before NVRTC starts.
  const compile::ProcessEnv host{chosen, [&] { return ++polls == 2; }, [](auto&) {}};
  const compile::Recipe recipe;
  const compile::CompileDir dir(host, recipe);
  nvrtc::Library library(nvrtc::find_package(chosen));
  const nvrtc::Input input{held.text, "kernel.cu", "", {"-I" + (*this / "far").string()}};
  CHECK_THROWS_AS(nvrtc::run_compilation(library, input, std::chrono::hours(1), dir), Cancelled);
}

TEST_CASE_FIXTURE(HeldBox, "an NVRTC that hangs meets COMPILE_TIMEOUT, and later compiles work") {
  compile();  // The probe is not to run under the short limit.
  Runtime runtime(options({{"COMPILE_TIMEOUT", "1"}}));
  CHECK_CONTAINS(error_of<CompileError>([&] { runtime.compile(held); }), "COMPILE_TIMEOUT");
  Runtime later(options());
  CHECK(value(later, 1) == '1');
}

TEST_CASE_FIXTURE(HeldBox, "a child that is forked during or after a compile can compile") {
  Runtime runtime(options({{"JOBS", "2"}}));
  CHECK(value(runtime, 0) == '1');
  CHECK(Forked([&] { CHECK(value(runtime, 1) == '1'); }).passed());

  std::jthread compiling([&] { CHECK(runtime.compile(held).was_compiled); });
  pass("first");
  CHECK(Forked([&] { CHECK(value(runtime, 2) == '1'); }).passed());
  pass("second");
  compiling.join();
  CHECK(value(runtime, 3) == '1');
}

TEST_CASE_FIXTURE(NvrtcBox,
                  "NVRTC works from NVIDIA's wheels alone, and its files are its identity") {
  const auto package = backends::cuda::nvrtc::find_package(Settings(options()));
  const fs::path wheel = *this / "venv/lib/python3.12/site-packages/nvidia/cu13";
  const fs::path library = wheel / "lib" / package.library.filename();
  fs::create_directories(wheel / "lib");
  fs::copy_file(package.library, library);
  fs::create_symlink(package.builtins, wheel / "lib" / package.builtins_name);
  fs::create_directory_symlink(package.include_dirs.front(), wheel / "include");
  environment = {
      {"VIRTUAL_ENV", *this / "venv"}, {"PATH", *this / "nowhere"}, {"TMPDIR", *this / "tmp"}};
  preamble += "\n#include <cuda_bf16.h>\n#include <cstdint>";

  CHECK(Forked([&] {
          CHECK(compile().was_compiled);
          write_file(*this / "upgrade", read_file(library) + "x");
          fs::rename(*this / "upgrade", library);
          const auto compile_another = [&] { Runtime(options()).compile(source(1)); };
          CHECK_CONTAINS(error_of<ToolchainError>(compile_another), "Restart the process");
        }).passed());
  CHECK(Runtime(options()).why(source(0)).reasons ==
        std::vector<std::string>{"the toolchain has changed: libnvrtc"});
}

}  // namespace
}  // namespace stoker::test
