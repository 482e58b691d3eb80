# [PYTEST_ARGUMENT...]: compares the layers of prewarm --model with transformers' own modules
need_python test
need_torch
need_python llm .deps/torch
build release stoker_cli
.deps/venv/bin/python -B -m pytest -rs -p no:cacheprovider tests/models "$@"
