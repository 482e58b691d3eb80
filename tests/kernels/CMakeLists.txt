stoker_test(kernels stoker)
