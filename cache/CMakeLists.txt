stoker_layer(stoker_cache)
target_link_libraries(stoker_cache PUBLIC stoker_base PRIVATE SQLite::SQLite3 PkgConfig::xxhash PkgConfig::zstd)
