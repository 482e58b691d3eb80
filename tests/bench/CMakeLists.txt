file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(stoker_bench_support STATIC ${support})
target_include_directories(stoker_bench_support PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(stoker_bench_support PUBLIC
  STOKER_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  STOKER_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(stoker_bench_support PUBLIC stoker fmt::fmt Threads::Threads)

add_library(idle_cuda SHARED idle_driver/driver.cpp)
target_include_directories(idle_cuda PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
set_target_properties(idle_cuda PROPERTIES
  OUTPUT_NAME cuda
  SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

stoker_programs(bench)
add_subdirectory(peers)
target_link_libraries(store_bench PRIVATE stoker_cache SQLite::SQLite3 PkgConfig::zstd)
foreach(name IN ITEMS coverage cub deepgemm fleet lookup startup)
  add_dependencies(${name}_bench stoker_cli)
endforeach()
add_dependencies(engine_bench stoker_cli stoker-nvcc)
add_dependencies(check_bench stoker_cli)
if(TARGET stoker_check)
  add_dependencies(check_bench stoker_check)
endif()
add_dependencies(lookup_bench stand_in_cuda)
foreach(name IN ITEMS fallback launch threads)
  add_dependencies(${name}_bench idle_cuda)
endforeach()

if(STOKER_BUILD_PYTHON)
  add_custom_target(python_bench)
  add_dependencies(python_bench stoker_python idle_cuda)
  add_custom_target(ranks_bench)
  add_dependencies(ranks_bench stoker_python stoker_cli stoker-nvcc stoker-c++ stoker-c++)
  add_custom_target(wrapper_bench)
  add_dependencies(wrapper_bench stoker-nvcc)
  add_custom_target(shipping_bench)
  add_dependencies(shipping_bench stoker_python stoker_cli)
  add_custom_target(triton_bench)
  add_dependencies(triton_bench stoker_python)
endif()
