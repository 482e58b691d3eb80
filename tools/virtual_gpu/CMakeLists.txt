set(files_root ${CMAKE_CURRENT_BINARY_DIR}/files)

# functions.txt becomes a list of macro calls, and the linker's options for the aliases.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS library/functions.txt)
file(STRINGS library/functions.txt lines REGEX "^[^#]")
string(REGEX MATCHALL "[A-Za-z0-9_:]+" words "${lines}")
foreach(word IN LISTS words)
  if(word MATCHES "^[A-Z_]+$")
    set(section ${word})
  elseif(word MATCHES "^(.*):$")
    set(written_out ${CMAKE_MATCH_1})
  elseif(section STREQUAL ALIAS)
    string(APPEND aliases "--defsym=${word}=${written_out}\n")
    set(alias_${word} ${written_out})
  elseif(section STREQUAL PER_THREAD)
    string(REGEX REPLACE "_pt..$" "" plain ${word})
    if(DEFINED alias_${plain})
      set(plain ${alias_${plain}})
    endif()
    string(APPEND aliases "--defsym=${word}=${plain}\n")
  else()
    string(APPEND calls "${section}(${word})\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT functions.inc CONTENT "${calls}")
file(CONFIGURE OUTPUT aliases CONTENT "${aliases}")

# These are loaded into an engine, which may need a newer libstdc++ than the system's. So they bring
# their own, and have no sanitizer.
function(stoker_virtual_library target file version_script)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES
    PREFIX "" SUFFIX "" OUTPUT_NAME ${file} LIBRARY_OUTPUT_DIRECTORY ${files_root}/lib
    LINK_DEPENDS "${version_script};${CMAKE_CURRENT_BINARY_DIR}/aliases")
  target_compile_options(${target} PRIVATE -fno-sanitize=all -fno-lto)
  target_link_options(${target} PRIVATE -fno-sanitize=all -s -static-libstdc++ -static-libgcc
    LINKER:-soname,${file},--gc-sections,-z,defs,--version-script=${version_script})
  set(files ${files} lib/${file} PARENT_SCOPE)
  set(libraries ${libraries} ${target} PARENT_SCOPE)
endfunction()

# Every function is in the driver's library. Triton's launchers link with it and go into the store,
# so it must ask of them what the real one does: this name, and no symbol versions.
file(GLOB sources CONFIGURE_DEPENDS library/*.cpp)
stoker_virtual_library(stoker_virtual_cuda libcuda.so.1 ${CMAKE_CURRENT_SOURCE_DIR}/library/exports.map
  ${sources} ${PROJECT_SOURCE_DIR}/base/elf.cpp ${PROJECT_SOURCE_DIR}/runtime/backends/cuda/cubin.cpp)
target_include_directories(stoker_virtual_cuda PRIVATE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_BINARY_DIR})
target_link_options(stoker_virtual_cuda PRIVATE
  LINKER:-Bsymbolic,@${CMAKE_CURRENT_BINARY_DIR}/aliases)
target_link_libraries(stoker_virtual_cuda PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)

# The others are empty. Each keeps the real one from being loaded, and leads dlsym() to the driver's.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
foreach(file IN ITEMS libcublas.so.13 libcublasLt.so.13 libcudart.so.13 libnccl.so.2 libnvidia-ml.so.1)
  string(REPLACE "-" "_" version ${file})  # GNU ld takes no hyphen there, and NVML has no versions.
  file(CONFIGURE OUTPUT ${file}.map CONTENT "${version} { local: *; };\n")
  stoker_virtual_library(stoker_virtual_${file} ${file} ${CMAKE_CURRENT_BINARY_DIR}/${file}.map
    ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  target_link_options(stoker_virtual_${file} PRIVATE
    -nostdlib LINKER:--no-as-needed,$<TARGET_FILE:stoker_virtual_cuda>)
  add_dependencies(stoker_virtual_${file} stoker_virtual_cuda)
endforeach()

# All of it travels inside the `stoker` program as bytes, so nothing else can load it by mistake.
file(GLOB data CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} bin/* profiles/*.json python/*.py)
foreach(file IN LISTS data)
  cmake_path(GET file PARENT_PATH directory)
  file(MAKE_DIRECTORY ${files_root}/${directory})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${files_root}/${file} SYMBOLIC)
endforeach()
set(script ${PROJECT_SOURCE_DIR}/cmake/embed_script.cmake)
add_custom_command(
  OUTPUT virtual_gpu_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${files_root} "-DFILES=${files};${data}"
          -DFUNCTION=virtual_gpu_files -DOUTPUT=virtual_gpu_files.cpp -P ${script}
  DEPENDS ${libraries} ${data} ${script}
  VERBATIM)

add_library(stoker_deferral STATIC deferral.cpp)
target_include_directories(stoker_deferral PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_deferral PUBLIC stoker fmt::fmt)

add_library(stoker_virtual_gpu STATIC
  installation.cpp profile.cpp ${CMAKE_CURRENT_BINARY_DIR}/virtual_gpu_files.cpp)
target_compile_options(stoker_virtual_gpu PRIVATE -O1 -Wno-overlength-strings)
target_link_libraries(stoker_virtual_gpu
  PUBLIC stoker_deferral PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
