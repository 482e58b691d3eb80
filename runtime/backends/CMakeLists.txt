stoker_layer(stoker_backends)
target_link_libraries(stoker_backends PUBLIC stoker_compile ${CMAKE_DL_LIBS})
# The CPU targets share headers with the kernels that they run.
target_include_directories(stoker_backends PRIVATE ${STOKER_EMBEDDED_TREE}/include)
