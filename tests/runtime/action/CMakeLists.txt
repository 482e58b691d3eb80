stoker_test(action stoker)
