add_executable(serve_example main.cpp)
target_link_libraries(serve_example PRIVATE Stoker::stoker)
