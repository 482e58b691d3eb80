stoker_test(base)
