# `tools/dev gpu-test` unpacks DeepJIT's headers, and builds this.
if(TARGET deepjit_headers)
  add_executable(driver_bench EXCLUDE_FROM_ALL driver_bench.cpp)
  target_include_directories(driver_bench PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(driver_bench PRIVATE stoker deepjit_headers fmt::fmt ${CMAKE_DL_LIBS})
endif()
