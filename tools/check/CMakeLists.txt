# What `stoker` and `stoker-check` share. It needs no Clang.
file(GLOB common CONFIGURE_DEPENDS common/*.cpp)
add_library(stoker_check_common STATIC ${common})
target_include_directories(stoker_check_common
  PUBLIC ${PROJECT_SOURCE_DIR} ${STOKER_EMBEDDED_TREE}/include)
target_compile_definitions(stoker_check_common PRIVATE STOKER_VERSION="${PROJECT_VERSION}")
target_link_libraries(stoker_check_common PRIVATE stoker_base nlohmann_json::nlohmann_json)
# It instantiates much of the JSON library and runs once, so -O2 only slows the build.
target_compile_options(stoker_check_common PRIVATE -O1)

# Clang's libraries are built without sanitizers, and do not mix with code that has them.
if(NOT STOKER_BUILD_CHECK OR STOKER_SANITIZE)
  return()
endif()

# Clang's own CMake package insists on every one of its tools, so look for the few parts in use.
set(STOKER_CLANG_ROOT /usr/lib/llvm-22 CACHE PATH "Where Clang 22 and its development files are")
find_path(STOKER_CLANG_RESOURCES include/__clang_cuda_runtime_wrapper.h
          PATHS ${STOKER_CLANG_ROOT} PATH_SUFFIXES lib/clang/22 lib64/clang/22 NO_DEFAULT_PATH)
find_library(STOKER_CLANG_LIBRARY clang-cpp
             PATHS ${STOKER_CLANG_ROOT} PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH)
find_library(STOKER_LLVM_LIBRARY NAMES LLVM-22 LLVM
             PATHS ${STOKER_CLANG_ROOT} PATH_SUFFIXES lib lib64 NO_DEFAULT_PATH)
if(NOT (STOKER_CLANG_RESOURCES AND STOKER_CLANG_LIBRARY AND STOKER_LLVM_LIBRARY
        AND EXISTS ${STOKER_CLANG_ROOT}/include/clang/Tooling/Tooling.h
        AND EXISTS ${STOKER_CLANG_ROOT}/include/llvm/ADT/StringRef.h))
  message(STATUS "No Clang 22 in ${STOKER_CLANG_ROOT} (STOKER_CLANG_ROOT): leaving out stoker-check")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp ascend/*.cpp flow/*.cpp)
file(GLOB front_end CONFIGURE_DEPENDS clang/*.cpp)

# These see each node once, so optimizing them only slows the build. The interpreter is what is hot.
add_library(stoker_check_front_end OBJECT ${front_end})
target_compile_options(stoker_check_front_end PRIVATE -O0 -fvisibility-inlines-hidden)
target_include_directories(stoker_check_front_end SYSTEM PRIVATE ${STOKER_CLANG_ROOT}/include)
target_compile_definitions(stoker_check_front_end PUBLIC
  STOKER_CLANG_PROGRAM="${STOKER_CLANG_ROOT}/bin/clang++"
  STOKER_CLANG_RESOURCES="${STOKER_CLANG_RESOURCES}")
target_link_libraries(stoker_check_front_end PUBLIC
  stoker_check_common stoker_templates fmt::fmt ${STOKER_CLANG_LIBRARY} ${STOKER_LLVM_LIBRARY})

add_executable(stoker_check ${sources})
set_target_properties(stoker_check PROPERTIES OUTPUT_NAME stoker-check INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(stoker_check PRIVATE stoker_check_front_end)
