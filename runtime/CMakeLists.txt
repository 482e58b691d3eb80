set(lower_layers stoker_base stoker_templates stoker_cache)
set(libraries fmt::fmt SQLite::SQLite3 PkgConfig::xxhash PkgConfig::zstd PkgConfig::sodium
              $<LINK_ONLY:PkgConfig::hiredis> Threads::Threads ${CMAKE_DL_LIBS})

stoker_layer(stoker python)
# The CPU's model of Ascend shares headers with the kernels that it runs.
target_include_directories(stoker
  PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  PRIVATE ${PROJECT_SOURCE_DIR}/templates/include)
target_compile_definitions(stoker PRIVATE STOKER_VERSION="${PROJECT_VERSION}")
target_link_libraries(stoker
  PUBLIC $<BUILD_INTERFACE:stoker_base>
  PRIVATE $<BUILD_INTERFACE:stoker_templates> $<BUILD_INTERFACE:stoker_cache>
          $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ${libraries})
# A library that takes Stoker in keeps its copy to itself, so two versions in a process never mix.
target_link_options(stoker INTERFACE LINKER:--exclude-libs,libstoker.a)

add_library(stoker_shared SHARED $<TARGET_OBJECTS:stoker>)
add_dependencies(stoker_shared stoker)
target_include_directories(stoker_shared INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/base/include>)
target_compile_features(stoker_shared INTERFACE cxx_std_20)
target_link_libraries(stoker_shared PRIVATE ${libraries})
# Its calls stay within it, whatever the program exports. It is never unloaded, since the CPU back
# end's threads run its code.
target_link_options(stoker_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:-Bsymbolic-functions LINKER:--as-needed LINKER:-z,nodelete)
set_target_properties(stoker_shared PROPERTIES
  OUTPUT_NAME stoker
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Each of the two is whole in itself, and nothing is compiled twice.
foreach(library IN ITEMS stoker stoker_shared)
  add_dependencies(${library} ${lower_layers})
  foreach(layer IN LISTS lower_layers)
    target_sources(${library} PRIVATE $<TARGET_OBJECTS:${layer}>)
  endforeach()
endforeach()

add_library(Stoker::stoker ALIAS stoker)
add_library(Stoker::static ALIAS stoker)
add_library(Stoker::shared ALIAS stoker_shared)
