#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>

#include "tests/support/skip.hpp"

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;  // SKIP_RETURN_CODE in tests/CMakeLists.txt
  const int status = doctest::Context(argc, argv).run();
  const std::string skips = stoker::test::reported_skips();
  std::cout << skips;
  return status == 0 && !skips.empty() ? kSkipped : status;
}

// With glibc 2.36, LeakSanitizer can misjudge the thread-local storage of a library that was opened
// at run time, and then crashes at exit. Without the interception it still finds that storage.
extern "C" const char* __asan_default_options() { return "intercept_tls_get_addr=0"; }

// Some tests start threads in a forked child, as an engine's workers do.
extern "C" const char* __tsan_default_options() { return "die_after_fork=0"; }
// The C++ library counts an exception's owners atomically, in code that the sanitizer cannot see.
extern "C" const char* __tsan_default_suppressions() { return "race:exception_ptr::_M_release\n"; }
