# [CTEST_ARGUMENT...]: runs the suites that use threads under ThreadSanitizer, in build-tsan/
(($#)) || set -- -R '^(cache.*|compile|core|engine|capi|guest|cuda_driver|ascend|host|conformance.*)$'
run_tests tsan "$@"
