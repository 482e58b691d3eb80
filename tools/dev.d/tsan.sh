# [CTEST_ARGUMENT...]: runs the concurrency suites, or the tests named, under ThreadSanitizer
if (($#)); then
  run_tests tsan "$@"
else
  run_suites tsan cache cache_remote launch api conformance
fi
