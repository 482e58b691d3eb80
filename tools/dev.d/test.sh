# [CTEST_ARGUMENT...]: builds, then runs the tests
run_tests release "$@"
