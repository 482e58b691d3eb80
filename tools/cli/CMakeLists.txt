find_package(CLI11 2.1 REQUIRED)

# These instantiate large libraries and run once, so -O2 only slows the build. Not -O0: the linker
# gives the whole program their copies of the standard library's inline functions.
file(GLOB cold CONFIGURE_DEPENDS request.cpp json_output.cpp check/*.cpp exec/*.cpp)
add_library(stoker_cli_cold OBJECT ${cold})
target_compile_options(stoker_cli_cold PRIVATE -O1)
target_include_directories(stoker_cli_cold PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_cli_cold
  PUBLIC stoker stoker_tools_common stoker_virtual_gpu stoker_check_common fmt::fmt
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${cold})
add_executable(stoker_cli ${sources})
set_target_properties(stoker_cli PROPERTIES OUTPUT_NAME stoker)
target_link_libraries(stoker_cli PRIVATE stoker_cli_cold)
