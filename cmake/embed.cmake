# The built-in templates, and the headers that kernels include, travel inside the library. Each
# directory lives beside the code that it belongs to, and has its place in one embedded tree. Stored
# header lists hold those places, so they must not change.
set(STOKER_EMBEDDED_TREE ${PROJECT_BINARY_DIR}/embedded)
file(REMOVE_RECURSE ${STOKER_EMBEDDED_TREE})
set(embedded_names)
set(embedded_sources)

# The build directory gets the tree as links, for code that includes from it.
macro(stoker_embed directory place)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/${directory} ${directory}/*)
  foreach(name IN LISTS names)
    set(link ${STOKER_EMBEDDED_TREE}/${place}/${name})
    cmake_path(GET link PARENT_PATH parent)
    file(MAKE_DIRECTORY ${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${directory}/${name} ${link} SYMBOLIC)
    list(APPEND embedded_names ${place}/${name})
    list(APPEND embedded_sources ${PROJECT_SOURCE_DIR}/${directory}/${name})
  endforeach()
endmacro()

stoker_embed(templates/kernels kernels)
stoker_embed(templates/include include)
stoker_embed(base/numeric/include include/host)
stoker_embed(runtime/backends/cpu/common/include include/host)
stoker_embed(runtime/backends/cpu/cuda/include include/host/cuda)
stoker_embed(runtime/backends/cpu/ascend/include include/host/ascend)
stoker_embed(runtime/backends/cuda/nvrtc/include include/nvrtc)
stoker_embed(tools/cli/exec/python exec/python)
stoker_embed(tools/check/include include/check)

add_custom_command(
  OUTPUT embedded_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${STOKER_EMBEDDED_TREE} "-DFILES=${embedded_names}"
          -DFUNCTION=embedded_files -DOUTPUT=embedded_files.cpp -P ${CMAKE_CURRENT_LIST_DIR}/embed_script.cmake
  DEPENDS ${embedded_sources} ${CMAKE_CURRENT_LIST_DIR}/embed_script.cmake
  VERBATIM)
add_library(stoker_embedded STATIC ${PROJECT_BINARY_DIR}/embedded_files.cpp)
target_include_directories(stoker_embedded PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(stoker_embedded PRIVATE -Wno-overlength-strings)
set_property(GLOBAL APPEND PROPERTY STOKER_LAYERS stoker_embedded)
