# One layer of the tree: a static library of every source below the calling directory, except in
# the subdirectories that further arguments name. Lint checks what a layer includes.
function(stoker_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
  foreach(directory IN LISTS ARGN)
    list(FILTER sources EXCLUDE REGEX "^${directory}/")
  endforeach()
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_compile_features(${name} PUBLIC cxx_std_20)
  target_link_libraries(${name} PRIVATE fmt::fmt Threads::Threads nlohmann_json::nlohmann_json)
  set_property(GLOBAL APPEND PROPERTY STOKER_LAYERS ${name})
endfunction()
