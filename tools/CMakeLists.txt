# Each NAME_KIND.cpp in the calling folder becomes build/KIND/NAME_KIND, which `tools/dev KIND NAME`
# builds and runs. KIND is bench or stress.
function(stoker_programs kind)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${kind})
  file(GLOB sources CONFIGURE_DEPENDS *_${kind}.cpp)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE stoker_bench_support)
  endforeach()
endfunction()

add_subdirectory(cli)
add_subdirectory(stand_ins)
if(STOKER_BUILD_TESTS)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
  add_subdirectory(stress EXCLUDE_FROM_ALL)
endif()
