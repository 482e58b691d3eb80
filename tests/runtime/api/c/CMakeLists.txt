stoker_test(capi stoker_shared)
target_sources(test_capi PRIVATE ../../compile/freshness/project.cpp)
add_dependencies(test_capi stand_in_cuda)
# It has to be the first to include stoker.h.
set_source_files_properties(test_abi.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
