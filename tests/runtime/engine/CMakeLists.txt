stoker_test(engine stoker nlohmann_json::nlohmann_json)
target_sources(test_engine PRIVATE ../trust/project.cpp)
add_dependencies(test_engine stand_in_cuda stand_in_cann)
