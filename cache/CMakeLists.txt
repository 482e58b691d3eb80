stoker_layer(stoker_cache)
target_link_libraries(stoker_cache PUBLIC stoker_base PRIVATE SQLite::SQLite3 PkgConfig::xxhash PkgConfig::zstd
                      PkgConfig::sodium $<LINK_ONLY:PkgConfig::hiredis>)
# hiredis brings a macro, and headers with names such as read.h, so only one file sees them.
list(TRANSFORM hiredis_CFLAGS REPLACE "^-I" "-isystem" OUTPUT_VARIABLE hiredis_options)
set_source_files_properties(remote/redis/connection.cpp PROPERTIES COMPILE_OPTIONS "${hiredis_options}")
