stoker_layer(stoker_action preload)
target_link_libraries(stoker_action PUBLIC stoker_settings)

# The observer's library is loaded into compilers, so it needs nothing but libc and has no
# sanitizer. It travels inside libstoker as bytes.
add_library(stoker_observer MODULE preload/library.cpp preload/standby.cpp)
# The first undefines macros before it includes anything.
set_target_properties(stoker_observer PROPERTIES UNITY_BUILD OFF)
target_include_directories(stoker_observer PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(stoker_observer PRIVATE
  -fno-sanitize=all -fno-exceptions -fno-rtti -fno-lto -fno-delete-null-pointer-checks
  -fvisibility-inlines-hidden -Wno-ignored-attributes)
target_link_options(stoker_observer PRIVATE -fno-sanitize=all -nodefaultlibs -s LINKER:-z,defs,-z,now)
target_link_libraries(stoker_observer PRIVATE ${CMAKE_DL_LIBS} c)

set(script ${PROJECT_SOURCE_DIR}/cmake/embed_script.cmake)
add_custom_command(
  OUTPUT observer_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=$<TARGET_FILE_DIR:stoker_observer> -DFILES=$<TARGET_FILE_NAME:stoker_observer>
          -DFUNCTION=observer_files -DOUTPUT=observer_files.cpp -P ${script}
  DEPENDS stoker_observer ${script}
  VERBATIM)
target_sources(stoker_action PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/observer_files.cpp)
target_compile_options(stoker_action PRIVATE -Wno-overlength-strings)
