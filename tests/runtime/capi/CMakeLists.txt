stoker_test(capi stoker_shared)
target_sources(test_capi PRIVATE ../trust/project.cpp)
add_dependencies(test_capi stand_in_cuda)
