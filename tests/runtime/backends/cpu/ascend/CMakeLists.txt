stoker_test(cpu_ascend stoker)
