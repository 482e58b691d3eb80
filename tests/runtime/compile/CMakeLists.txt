stoker_test(compile stoker stoker_cache)
