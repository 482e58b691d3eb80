stoker_test(trust stoker)
