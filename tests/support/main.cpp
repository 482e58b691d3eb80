#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

// With glibc 2.36, LeakSanitizer can misjudge the thread-local storage of a library that was opened
// at run time, and then crashes at exit. Without the interception it still finds that storage.
extern "C" const char* __asan_default_options() { return "intercept_tls_get_addr=0"; }
