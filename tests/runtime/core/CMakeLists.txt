stoker_test(core stoker stoker_cache)
