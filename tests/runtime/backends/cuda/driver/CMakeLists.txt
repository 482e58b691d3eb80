stoker_test(cuda_driver stoker ${CMAKE_DL_LIBS})
add_dependencies(test_cuda_driver stand_in_cuda)
