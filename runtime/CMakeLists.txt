foreach(layer IN ITEMS settings action compile backends jits launch plan tune api)
  add_subdirectory(${layer})
endforeach()

# The two libraries that users link. Each holds every layer's objects, so nothing is compiled twice.
get_property(layers GLOBAL PROPERTY STOKER_LAYERS)
list(TRANSFORM layers REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
add_library(stoker STATIC ${objects})
add_library(stoker_shared SHARED ${objects})
foreach(library IN ITEMS stoker stoker_shared)
  add_dependencies(${library} ${layers})
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${library} INTERFACE cxx_std_20)
  target_link_libraries(${library} PRIVATE fmt::fmt SQLite::SQLite3 PkgConfig::xxhash PkgConfig::zstd
                        PkgConfig::sodium $<LINK_ONLY:PkgConfig::hiredis> Threads::Threads ${CMAKE_DL_LIBS})
  set_target_properties(${library} PROPERTIES LINKER_LANGUAGE CXX)
endforeach()

# A library that takes Stoker in keeps its copy to itself, so two versions in a process never mix.
target_link_options(stoker INTERFACE LINKER:--exclude-libs,libstoker.a)

# Its calls stay within it, whatever the program exports. It is never unloaded, since the CPU back
# end's threads run its code.
target_link_options(stoker_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map
  LINKER:-Bsymbolic-functions LINKER:--as-needed LINKER:-z,nodelete)
set_target_properties(stoker_shared PROPERTIES
  OUTPUT_NAME stoker
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_library(Stoker::stoker ALIAS stoker)
add_library(Stoker::static ALIAS stoker)
add_library(Stoker::shared ALIAS stoker_shared)
