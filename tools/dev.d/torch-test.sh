# [VERSION...]: runs the tests with PyTorch on the oldest version that is served, 2.11 and the newest
build release stoker_python stand_in_cuda
(($#)) || set -- 2.5.1 2.11.0 2.14.1
failed=()
for version; do
  need_torch "$version"
  PYTHONPATH=$PWD/build/python ".deps/torch-$version/bin/python" -B -m pytest -q -p no:cacheprovider \
    tests/packaging/with_torch.py || failed+=("$version")
done
((${#failed[@]} == 0)) || fail "failed: ${failed[*]}"
