stoker_layer(stoker)
add_library(Stoker::stoker ALIAS stoker)
# The CPU's model of Ascend shares headers with the kernels that it runs.
target_include_directories(stoker PUBLIC include PRIVATE ${PROJECT_SOURCE_DIR}/templates/include)
target_compile_definitions(stoker PRIVATE STOKER_VERSION="${PROJECT_VERSION}")
target_link_libraries(stoker
  PUBLIC stoker_base
  PRIVATE stoker_templates stoker_cache nlohmann_json::nlohmann_json PkgConfig::xxhash ${CMAKE_DL_LIBS})
