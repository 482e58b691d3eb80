add_library(stoker_wrapper STATIC wrapper.cpp)
target_include_directories(stoker_wrapper PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_wrapper PUBLIC stoker fmt::fmt PRIVATE stoker_tools_common)

add_executable(stoker-nvcc nvcc.cpp)
target_link_libraries(stoker-nvcc PRIVATE stoker_wrapper)
add_executable(stoker-bisheng bisheng.cpp)
target_link_libraries(stoker-bisheng PRIVATE stoker_wrapper stoker_tools_common nlohmann_json::nlohmann_json)
