# [PYTEST_ARGUMENT...]: runs tests/packaging/, whose tests each build Stoker anew as a user would
need_python test
need_python wheel
need_torch
configure release
.deps/venv/bin/python -B -m pytest -rs -p no:cacheprovider tests/packaging "$@"
