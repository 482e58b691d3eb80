# prints the exports that put stoker, nvcc and DeepGEMM's headers in reach, for eval
need_nvcc
need_deepgemm
printf 'export CUDA_HOME=%q STOKER_DEEPGEMM_INCLUDE=%q\n' "$CUDA_HOME" "$STOKER_DEEPGEMM_INCLUDE"
printf 'export PATH=%q\n' "$PWD/build/bin:$PATH"
