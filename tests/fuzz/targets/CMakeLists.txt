# The tests run every target on the library as it is built.
file(GLOB targets CONFIGURE_DEPENDS *_fuzz.cpp)
# Each is a program of its own for libFuzzer, with the same private names.
set_source_files_properties(${targets} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
add_library(stoker_fuzz_targets STATIC ${targets} ${PROJECT_SOURCE_DIR}/tools/cli/npy.cpp)
target_include_directories(stoker_fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_fuzz_targets PUBLIC stoker fmt::fmt)
target_compile_options(stoker_fuzz_targets PRIVATE -O0)

# build-fuzz/fuzz/NAME_fuzz, with only what it needs: a layer, and further sources of the project.
function(stoker_fuzzer name layer)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/)
  add_executable(${name}_fuzz ${name}_fuzz.cpp libfuzzer.cpp ${ARGN})
  target_include_directories(${name}_fuzz PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(${name}_fuzz PRIVATE STOKER_FUZZ_TARGET=${name}_target)
  target_link_libraries(${name}_fuzz PRIVATE ${layer} fmt::fmt)
  target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
  set_target_properties(${name}_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
endfunction()

if(STOKER_SANITIZE MATCHES fuzzer)
  set(cuda runtime/backends/cuda)
  set(ascend runtime/backends/ascend)
  stoker_fuzzer(binary stoker_base ${cuda}/cubin.cpp ${ascend}/object.cpp ${ascend}/entry.cpp
                runtime/backends/cpu/common/binary.cpp)
  stoker_fuzzer(bundle stoker_cache)
  stoker_fuzzer(expression stoker_templates)
  stoker_fuzzer(npy stoker_base tools/cli/npy.cpp)
  stoker_fuzzer(plan stoker_templates)
  stoker_fuzzer(ptx stoker_base ${cuda}/ptx_module.cpp ${cuda}/ptx_cutter.cpp ${cuda}/dynamic_shared.cpp
                runtime/compile/source_text.cpp)
  stoker_fuzzer(source stoker_base ${cuda}/dynamic_shared.cpp runtime/compile/source_text.cpp)
  stoker_fuzzer(standby stoker_base runtime/action/standby/prefixes.cpp)
  stoker_fuzzer(template stoker_templates)
endif()
