stoker_layer(stoker_api python)
target_compile_definitions(stoker_api PRIVATE STOKER_VERSION="${PROJECT_VERSION}")
target_link_libraries(stoker_api PUBLIC stoker_jits stoker_plan stoker_tune)
