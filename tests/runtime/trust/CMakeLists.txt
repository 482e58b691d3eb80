stoker_test(trust stoker)
add_dependencies(test_trust stand_in_cann)
