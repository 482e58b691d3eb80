# Builds by itself too, the way an engine takes Stoker in: cmake -S examples/embed -B build-embed
cmake_minimum_required(VERSION 3.25)
project(Embed LANGUAGES CXX)

if(NOT TARGET Stoker::stoker)
  add_subdirectory(../.. stoker EXCLUDE_FROM_ALL)
endif()

add_executable(embed_example main.cpp)
target_link_libraries(embed_example PRIVATE Stoker::stoker)
