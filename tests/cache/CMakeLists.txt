stoker_test(cache stoker_cache SQLite::SQLite3)
