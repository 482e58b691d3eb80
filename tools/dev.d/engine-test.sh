# [--light] [PYTEST_ARGUMENT...]: runs tests/engines/, in which real JITs and engines use Stoker; --light only Triton
need_python test
tests=tests/engines
if [[ ${1-} == --light ]]; then
  shift
  need_wheels triton
  tests=tests/engines/test_triton.py
else
  need_engines
  need_whole_engine vllm
  need_whole_engine sglang
fi
build release stoker_cli stoker-nvcc stoker-c++ stoker_python
.deps/venv/bin/python -B -m pytest -rs -p no:cacheprovider "$tests" "$@"
