# [PYTEST_ARGUMENT...]: runs tests/engines/, in which the real DeepGEMM and TileLang use Stoker
need_python test
need_deepgemm
need_torch
need_wheels tilelang
build release stoker_cli stoker-nvcc stoker_python
.deps/venv/bin/python -B -m pytest -rs -p no:cacheprovider tests/engines "$@"
