stoker_test(nvrtc stoker stoker_cache ${CMAKE_DL_LIBS})
add_dependencies(test_nvrtc stand_in_cuda)
