stoker_test(runtime_store stoker SQLite::SQLite3)
