stoker_layer(stoker_base)
target_compile_definitions(stoker_base PRIVATE STOKER_VERSION="${PROJECT_VERSION}")
target_link_libraries(stoker_base PRIVATE stoker_embedded PkgConfig::xxhash)
