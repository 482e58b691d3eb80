find_package(doctest REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(stoker_test_support STATIC ${support})
# It has to be the first to include doctest.
set_source_files_properties(support/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(stoker_test_support PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(stoker_test_support PUBLIC
  DOCTEST_CONFIG_SUPER_FAST_ASSERTS
  STOKER_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  STOKER_BINARY_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(stoker_test_support PUBLIC stoker_base doctest::doctest fmt::fmt Threads::Threads)
# Tests spend their time in compilers and in the library, so optimizing them only slows the build.
target_compile_options(stoker_test_support PUBLIC -O0)

# A store's keys do not cover Stoker's own code, so the tests' shared store goes when that changes.
add_custom_command(OUTPUT store.stamp DEPENDS stoker
  COMMAND ${CMAKE_COMMAND} -E rm -rf store
  COMMAND ${CMAKE_COMMAND} -E touch store.stamp)
add_custom_target(shared_store ALL DEPENDS store.stamp)

# One program, test_NAME, from the calling directory's sources. Further arguments are libraries.
function(stoker_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_link_libraries(test_${name} PRIVATE stoker_test_support ${ARGN})
  if(stoker IN_LIST ARGN)
    add_dependencies(test_${name} shared_store)
  endif()
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 1500)
endfunction()

# One test, PREFIX_NAME, for each test_NAME.py in the calling directory.
function(stoker_pytest prefix)
  file(GLOB modules CONFIGURE_DEPENDS test_*.py)
  foreach(module IN LISTS modules)
    cmake_path(GET module STEM stem)
    string(REGEX REPLACE "^test" ${prefix} name ${stem})
    add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/tools/pytest.sh ${module})
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT
        "STOKER_BINARY_DIR=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python;SKIP_RETURN_CODE=77"
      SKIP_RETURN_CODE 77 TIMEOUT 1500)
  endforeach()
endfunction()

# Each NAME_KIND.cpp in the calling directory becomes build/KIND/NAME_KIND, which `tools/dev KIND NAME`
# builds and runs. KIND is bench or stress.
function(stoker_programs kind)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${kind})
  file(GLOB sources CONFIGURE_DEPENDS *_${kind}.cpp)
  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE stoker_bench_support)
  endforeach()
endfunction()

add_subdirectory(bench EXCLUDE_FROM_ALL)
add_subdirectory(stress EXCLUDE_FROM_ALL)

file(GLOB_RECURSE suites CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM suites ${CMAKE_CURRENT_LIST_FILE})
list(FILTER suites EXCLUDE REGEX "/tests/(bench|stress)/(peers/)?CMakeLists.txt$")
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH directory)
  add_subdirectory(${directory})
endforeach()
