if(NOT STOKER_BUILD_PYTHON)
  return()
endif()

file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module STEM stem)
  string(REPLACE "test_" "python_" name ${stem})
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/tools/pytest.sh ${module})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "STOKER_BINARY_DIR=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python"
    SKIP_RETURN_CODE 77 TIMEOUT 1500)
endforeach()
