# runs examples/tilelang twice under stoker exec, in a new store; the second run compiles nothing
need_torch
need_wheels tilelang
build release stoker_cli stoker-nvcc stoker-c++

export STOKER_JIT_CACHE_DIR=build/tilelang-store PYTHONPATH=.deps/tilelang
rm -rf "$STOKER_JIT_CACHE_DIR"
for run in first second; do
  say "The $run process"
  build/bin/stoker exec -- .deps/torch/bin/python -B examples/tilelang/kernels.py
done
