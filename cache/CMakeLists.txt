stoker_layer(stoker_cache)
target_link_libraries(stoker_cache PUBLIC stoker_base PRIVATE SQLite::SQLite3 PkgConfig::xxhash PkgConfig::zstd
                      PkgConfig::sodium $<LINK_ONLY:PkgConfig::hiredis>)
# libcurl is loaded when it is first needed, so only its headers are used here.
pkg_check_modules(curl REQUIRED libcurl>=7.75)
target_include_directories(stoker_cache SYSTEM PRIVATE ${curl_INCLUDE_DIRS})
target_link_libraries(stoker_cache PRIVATE ${CMAKE_DL_LIBS})
# hiredis brings a macro, and headers with names such as read.h, so only one file sees them.
list(TRANSFORM hiredis_CFLAGS REPLACE "^-I" "-isystem" OUTPUT_VARIABLE hiredis_options)
set_source_files_properties(remote/redis/connection.cpp PROPERTIES COMPILE_OPTIONS "${hiredis_options}")
