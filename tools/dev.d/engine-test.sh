# [--light] [PYTEST_ARGUMENT...]: runs tests/engines/, in which real JITs and engines use Stoker; --light only Triton and a few Ascend kernels
need_python test
tests=tests/engines
ascend=()
if [[ ${1-} == --light ]]; then
  shift
  need_wheels triton
  tests=tests/engines/test_triton.py
  ascend=(-k "test_tilelang or test_topk_gate or test_cast_back")
else
  need_engines
  need_wheels tile-kernels --ignore-requires-python
  need_whole_engine vllm
  need_whole_engine sglang
  build release stoker-bisheng stoker_check stand_in_cann
fi
build release stoker_cli stoker-nvcc stoker-c++ stoker_python
.deps/venv/bin/python -B -m pytest -rs -p no:cacheprovider --ignore tests/engines/ascend "$tests" "$@"
# These run in another Python, so they cannot share the arguments.
(($#)) || tools/dev tilelang-test "${ascend[@]}"
