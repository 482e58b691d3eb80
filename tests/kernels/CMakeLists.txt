stoker_test(kernels stoker)
if(STOKER_BUILD_PYTHON)
  stoker_pytest(kernels)
endif()
