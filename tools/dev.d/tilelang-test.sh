# [PYTEST_ARGUMENT...]: runs TileLang's and TileKernels' Ascend kernels on the CPU model; part of engine-test
need_torch
need_wheels tilelang
need_wheels tile-kernels --ignore-requires-python
build release stoker_python
PYTHONPATH=build/python:.deps/tilelang:.deps/tile-kernels PYTHONPYCACHEPREFIX=build/tests/pycache \
  .deps/torch/bin/python -m pytest -p no:cacheprovider tests/engines/ascend "$@"
