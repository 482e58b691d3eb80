# [CTEST_ARGUMENT...]: runs the tests under ASan and UBSan, in build-sanitize/
run_tests sanitize "$@"
