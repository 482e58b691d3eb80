stoker_test(cpu_cuda stoker)

# NVIDIA's own headers are the reference for the narrow number types.
find_path(STOKER_CUDA_HEADERS cuda_fp4.h HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES include)
if(STOKER_CUDA_HEADERS)
  target_include_directories(test_cpu_cuda SYSTEM PRIVATE ${STOKER_CUDA_HEADERS})
  target_compile_definitions(test_cpu_cuda PRIVATE STOKER_HAS_CUDA_HEADERS)
endif()
