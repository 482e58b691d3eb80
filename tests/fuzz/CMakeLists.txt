stoker_test(fuzz stoker_fuzz_targets)
