stoker_test(host_ascend stoker)
