cmake_minimum_required(VERSION 3.25)
project(Stoker VERSION 0.1.0 DESCRIPTION "A JIT kernel runtime for inference engines" LANGUAGES CXX)

option(STOKER_BUILD_TOOLS "Build the command line" ${PROJECT_IS_TOP_LEVEL})
option(STOKER_BUILD_CHECK "Build the checker with the command line, where Clang 22 is found" ON)
option(STOKER_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(STOKER_BUILD_PYTHON "Build the Python package, which needs nanobind" OFF)
option(STOKER_INSTALL "Install the libraries, headers and command line" ${PROJECT_IS_TOP_LEVEL})
option(STOKER_WERROR "Treat compiler warnings as errors" ${PROJECT_IS_TOP_LEVEL})
set(STOKER_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Designated initializers that leave fields at their defaults are the API's way to pass options.
add_compile_options(-Wall -Wextra -Wpedantic -Wno-missing-field-initializers)
if(STOKER_WERROR)
  add_compile_options(-Werror)
endif()
if(STOKER_SANITIZE)
  add_compile_options(-fsanitize=${STOKER_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${STOKER_SANITIZE})
endif()

find_package(nlohmann_json 3.11 REQUIRED)
include(cmake/dependencies.cmake)
include(cmake/layer.cmake)

add_subdirectory(base)
add_subdirectory(cache)
add_subdirectory(templates)
add_subdirectory(runtime)

if(STOKER_BUILD_TOOLS OR STOKER_BUILD_TESTS)
  add_subdirectory(tools)
endif()

if(STOKER_BUILD_PYTHON)
  add_subdirectory(runtime/python)
endif()

if(STOKER_INSTALL)
  include(cmake/install.cmake)
endif()

if(STOKER_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples/embed)
  add_subdirectory(examples/serve)
  add_subdirectory(tests)
endif()
