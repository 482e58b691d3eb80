# These drive the real programs, with NumPy as the independent reader and writer of tensors.
file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  cmake_path(GET module STEM stem)
  string(REPLACE "test_" "tools_" name ${stem})
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pytest.sh ${module})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "STOKER_BINARY_DIR=${PROJECT_BINARY_DIR}" SKIP_RETURN_CODE 77 TIMEOUT 1500)
endforeach()
