add_library(stoker_tools_common STATIC overlay.cpp signals.cpp)
target_include_directories(stoker_tools_common PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(stoker_tools_common PUBLIC stoker PRIVATE fmt::fmt)
