stoker_test(ascend stoker ${CMAKE_DL_LIBS})
add_dependencies(test_ascend stand_in_cann)
