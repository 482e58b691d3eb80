add_subdirectory(common)
add_subdirectory(check)
add_subdirectory(cli)
add_subdirectory(wrappers)
