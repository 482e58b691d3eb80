stoker_test(tune stoker ${CMAKE_DL_LIBS})
add_dependencies(test_tune stand_in_cuda stand_in_cann)
