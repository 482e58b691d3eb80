stoker_test(cache_remote stoker_cache SQLite::SQLite3)
target_sources(test_cache_remote PRIVATE ../fixture.cpp)
target_link_options(test_cache_remote PRIVATE LINKER:--wrap=getaddrinfo)

# Debian's redis-tools has the server without the system service, under the name of another of its
# roles.
find_program(STOKER_REDIS_SERVER NAMES redis-server valkey-server redis-check-rdb)
if(STOKER_REDIS_SERVER)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  file(CREATE_LINK ${STOKER_REDIS_SERVER} ${PROJECT_BINARY_DIR}/tests/bin/redis-server SYMBOLIC)
endif()
