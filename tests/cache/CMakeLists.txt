stoker_test(cache stoker_cache SQLite::SQLite3 PkgConfig::zstd)
target_link_options(test_cache PRIVATE LINKER:--wrap=open,--wrap=pread,--wrap=rename,--wrap=unlink,--wrap=opendir,--wrap=readdir)
