# The program links no Stoker, so that it can watch a library being loaded.
stoker_test(guest ${CMAKE_DL_LIBS})
add_dependencies(test_guest stand_in_cuda)
# Unlike a RUNPATH, an RPATH also serves the libraries' own dlopen: they would find this libcuda.
set_target_properties(test_guest PROPERTIES BUILD_RPATH $<TARGET_FILE_DIR:stand_in_cuda>)
target_link_options(test_guest PRIVATE LINKER:--disable-new-dtags)

function(guest_library prefix stoker)
  add_library(guest_${prefix} MODULE library/library.cpp)
  target_include_directories(guest_${prefix} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_definitions(guest_${prefix} PRIVATE PREFIX="${prefix}")
  target_compile_options(guest_${prefix} PRIVATE -O0)
  target_link_libraries(guest_${prefix} PRIVATE ${stoker})
  add_dependencies(test_guest guest_${prefix})
endfunction()

guest_library(ALPHA Stoker::shared)
guest_library(BETA Stoker::static)
