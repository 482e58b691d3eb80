stoker_test(launch stoker nlohmann_json::nlohmann_json)
target_sources(test_launch PRIVATE ../compile/freshness/project.cpp)
add_dependencies(test_launch stand_in_cuda stand_in_cann)
