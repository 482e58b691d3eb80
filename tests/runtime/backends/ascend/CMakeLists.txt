stoker_test(ascend stoker ${CMAKE_DL_LIBS})
add_dependencies(test_ascend stand_in_cann)
target_compile_definitions(test_ascend PRIVATE STOKER_CXX="${CMAKE_CXX_COMPILER}")
