# [PYTEST_ARGUMENT...]: runs tests/packaging/, which builds Stoker anew as a user would
need_python test
need_python wheel
need_torch
build release stand_in_cuda
.deps/venv/bin/python -B -m pytest -rs -p no:cacheprovider tests/packaging "$@"
