stoker_test(host stoker)

# NVIDIA's own headers are the reference for the narrow number types, and nvcc for the sources.
find_package(CUDAToolkit QUIET)
if(CUDAToolkit_FOUND AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  target_include_directories(test_host SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(test_host PRIVATE STOKER_HAS_CUDA_HEADERS)
endif()
