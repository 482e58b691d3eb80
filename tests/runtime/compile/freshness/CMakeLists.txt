stoker_test(freshness stoker)
add_dependencies(test_freshness stand_in_cann)
