# runs clang-format, the check of layers, ruff, mypy, shellcheck and clang-tidy over all the code
need_packages git clang-format-22 clang-tidy-22 shellcheck
need_python test
need_python lint
need_deepjit
configure release

failed=()

# check 'PATTERN...' COMMAND...: runs the command on the project's files that fit the patterns.
check() {
  local patterns file files=()
  read -ra patterns <<<"$1"
  shift
  say "$*"
  while IFS= read -rd '' file; do
    [[ ! -f $file ]] || files+=("$file")
  done < <(git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}")
  ((${#files[@]})) || fail "git lists no file that fits ${patterns[*]}"
  "$@" "${files[@]}" || failed+=("$*")
}

clang_tidy() {
  .deps/venv/bin/python tools/dev.d/lib/tidy_units.py build "$@" |
    xargs -d '\n' -n 1 -P "$(nproc)" clang-tidy-22 -p build --config-file .clang-tidy --quiet
}

check '*.cpp *.cc *.hpp *.h *.cu *.cuh *.asc' clang-format-22 --dry-run --Werror
check '*.cpp *.cc *.hpp *.h *.cu *.cuh *.asc' .deps/venv/bin/python tools/dev.d/lib/layers.py
check '*.py' .deps/venv/bin/ruff check
check '*.py' .deps/venv/bin/ruff format --check
check '*.py :!tests' .deps/venv/bin/mypy
check '*.sh tools/dev .ci/run' shellcheck --shell=bash
check '*.cpp' clang_tidy

((${#failed[@]} == 0)) || fail "failed:$(printf '\n  %s' "${failed[@]}")"
