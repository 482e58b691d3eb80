find_package(CLI11 2.1 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
file(GLOB check_sources CONFIGURE_DEPENDS check/*.cpp)
add_executable(stoker_cli ${sources} ${check_sources})
set_target_properties(stoker_cli PROPERTIES OUTPUT_NAME stoker)
target_include_directories(stoker_cli PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_cli PRIVATE
  stoker stoker_check_common fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json)
# These instantiate large libraries and run once, so optimizing them only slows the build.
set_source_files_properties(request.cpp json_output.cpp ${check_sources} PROPERTIES COMPILE_OPTIONS -O0)
