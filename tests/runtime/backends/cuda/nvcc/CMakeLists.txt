stoker_test(nvcc stoker stoker_cache)
