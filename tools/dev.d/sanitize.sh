# [CTEST_ARGUMENT...]: runs the library's suites, or the tests named, under ASan and UBSan
if (($#)); then
  run_tests sanitize "$@"
else
  # The other tests spend their time in compilers, or in kernels that are built without sanitizers.
  run_suites sanitize base cache cache_remote templates action compile freshness launch api capi \
    guest runtime_store tune conformance cuda_driver ascend cpu_cuda cpu_ascend fuzz
fi
