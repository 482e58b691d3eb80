# What `cmake --install` gives. No installed file names the prefix, so the prefix can be moved.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/Stoker)

if(TARGET stoker_cli)
  install(TARGETS stoker_cli stoker-nvcc stoker-c++ stoker-bisheng)
endif()
if(TARGET stoker_check)
  install(TARGETS stoker_check)
endif()
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

# Apart, because only the static library needs the development files of its dependencies.
set_target_properties(stoker PROPERTIES EXPORT_NAME static)
set_target_properties(stoker_shared PROPERTIES EXPORT_NAME shared)
install(TARGETS stoker EXPORT StokerStatic INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS stoker_shared EXPORT StokerShared INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT StokerStatic NAMESPACE Stoker:: DESTINATION ${package_directory})
install(EXPORT StokerShared NAMESPACE Stoker:: DESTINATION ${package_directory})

write_basic_package_version_file(StokerConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/StokerConfig.cmake cmake/dependencies.cmake
              ${PROJECT_BINARY_DIR}/StokerConfigVersion.cmake
        DESTINATION ${package_directory})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
           BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR} OUTPUT_VARIABLE headers_from_libraries)
configure_file(cmake/stoker.pc.in stoker.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/stoker.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
