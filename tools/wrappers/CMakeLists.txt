add_library(stoker_stand_in STATIC stand_in.cpp)
target_include_directories(stoker_stand_in PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_stand_in PUBLIC stoker fmt::fmt PRIVATE stoker_tools_common)

add_executable(stoker-nvcc nvcc.cpp)
target_link_libraries(stoker-nvcc PRIVATE stoker_stand_in)
add_executable(stoker-bisheng bisheng.cpp overlay.cpp)
target_link_libraries(stoker-bisheng PRIVATE stoker_stand_in nlohmann_json::nlohmann_json)
