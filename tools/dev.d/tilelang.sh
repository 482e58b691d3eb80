# runs examples/tilelang twice in a new store; the second run compiles nothing
need_torch
need_wheels tilelang
build release stoker_python

export STOKER_JIT_CACHE_DIR=build/tilelang-store TILELANG_DISABLE_CACHE=1
rm -rf "$STOKER_JIT_CACHE_DIR"
for run in first second; do
  say "The $run process"
  PYTHONPATH=.deps/tilelang:build/python .deps/torch/bin/python -B examples/tilelang/kernels.py
done
