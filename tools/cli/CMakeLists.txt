find_package(CLI11 2.1 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(stoker_cli ${sources})
set_target_properties(stoker_cli PROPERTIES OUTPUT_NAME stoker)
target_include_directories(stoker_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_cli PRIVATE stoker fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)
# These two instantiate large libraries and run once, so optimizing them only slows the build.
set_source_files_properties(request.cpp json_output.cpp PROPERTIES COMPILE_OPTIONS -O0)
