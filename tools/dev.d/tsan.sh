# [CTEST_ARGUMENT...]: runs the suites that use threads under ThreadSanitizer, in build-tsan/
(($#)) || set -- -R '^(cache.*|action|compile|api|launch|capi|guest|cuda_driver|ascend|cpu_cuda|conformance.*)$'
run_tests tsan "$@"
