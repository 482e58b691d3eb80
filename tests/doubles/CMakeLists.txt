# Stand-ins for the vendors' libraries and compilers. docs/cuda.md and docs/ascend.md describe them.

function(stand_in_library name folder)
  add_library(${name} SHARED ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE Threads::Threads)
  set_target_properties(${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
endfunction()

stand_in_library(stand_in_cuda cuda cuda/functions.cpp cuda/image.cpp cuda/launch.cpp cuda/state.cpp)
set_target_properties(stand_in_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
