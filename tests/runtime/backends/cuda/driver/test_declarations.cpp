#include "tests/runtime/backends/cuda/driver/cubins.hpp"
#include "tests/support/check.hpp"

using namespace stoker;

TEST_CASE("Stoker's declarations of the driver are those of the toolkit's cuda.h") {
  const TempDirectory directory;
  const auto result = test::run_nvcc(directory.path(), {"-c", "-I", STOKER_SOURCE_DIR, "-I",
                                                        fs::path(STOKER_SOURCE_DIR) / "include",
                                                        test::kInputs + "/declarations.cc"});
  CHECK_MESSAGE(result.succeeded, result.output);
}
