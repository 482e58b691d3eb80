stoker_test(api stoker stoker_cache)
