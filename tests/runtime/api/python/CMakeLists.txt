if(STOKER_BUILD_PYTHON)
  stoker_pytest(python)
endif()
