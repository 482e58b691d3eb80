#pragma once

#include <string>
#include <string_view>

namespace stoker::test {

// Records that the running test case could not be run here. It works in a forked child too.
void report_skip(std::string_view reason);

// What has been recorded, a line for each case.
std::string reported_skips();

}  // namespace stoker::test

// Leaves the test case, and makes ctest list its program as skipped unless another case fails.
// It is only for absent hardware or privilege: a missing compiler, header or package is a failure.
#define SKIP(reason)                     \
  do {                                   \
    ::stoker::test::report_skip(reason); \
    return;                              \
  } while (false)
