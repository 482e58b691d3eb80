file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(device_test ${sources})
target_include_directories(device_test PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(device_test PRIVATE stoker fmt::fmt nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
