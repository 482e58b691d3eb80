#!/bin/sh
# sleeping_nvcc.sh LOG SECONDS NVCC ARGUMENT...
#
# Stands in for an nvcc that takes SECONDS for each kernel, and next to no CPU, so that one computer
# can play many. Each batch adds a line to LOG with the numbers N of its kernels, which are fill<N>.
log=$1 seconds=$2
shift 2
case " $* " in
*" -ptx "*) ;;
*) exec "$@" ;;
esac
numbers=$(grep -oh 'fill<[0-9]*>' ./*.cu | tr -dc '0-9\n' | xargs)
echo "$numbers" >>"$log"
sleep "$(echo "$numbers" | awk "{ print NF * $seconds }")"
# Reading CUDA's headers is nearly all of the real one's work.
exec "$@" -D__CUDA_RUNTIME_H__ '-D__global__=__attribute__((global))' \
  '-D__device__=__attribute__((device))'
