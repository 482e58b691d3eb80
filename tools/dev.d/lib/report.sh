# Runs checks on real hardware, and keeps all that they print in one file.

# start_report FILE: builds what the checks need, and describes the machine.
start_report() {
  report=$1
  failed=()
  build release stoker_cli test_conformance
  export PATH=$PWD/build/bin:$PATH
  # A new store, so that everything is compiled and yours is left alone.
  STOKER_JIT_CACHE_DIR=$(mktemp -d)
  export STOKER_JIT_CACHE_DIR
  trap 'rm -rf "$STOKER_JIT_CACHE_DIR"' EXIT

  {
    echo "Stoker $(git describe --always --dirty 2>/dev/null), $(date -u +%FT%TZ)"
    uname -srm
  } >"$report"
  note stoker doctor
}

# note COMMAND...: a step that only informs.
note() { record "$@" || true; }

# check COMMAND...: a step that has to pass. One that fails does not stop the others.
check() { record "$@" || failed+=("$*"); }

record() {
  say "$*"
  local status=0
  printf '\n$ %s\n' "$*" >>"$report"
  "$@" >>"$report" 2>&1 </dev/null || status=$?
  echo "[exit status $status]" >>"$report"
  return "$status"
}

# templates_with SECTION FOLDER...: the templates below the folders that have the section.
templates_with() {
  local section=$1 file
  shift
  for file in "${@/%//template.json}"; do
    ! grep -q "\"$section\" *:" "$file" || dirname "$file"
  done
}

# check_device BACKEND: the conformance suite, then each built-in template's example.
check_device() {
  local folder
  check env CONFORMANCE_SUBJECT="$1" build/tests/bin/test_conformance
  for folder in $(templates_with "$1" templates/kernels/*); do
    check env STOKER_JIT_BACKEND="$1" stoker run "${folder##*/}"
  done
}

finish_report() {
  printf '\n%d failed\n' "${#failed[@]}" >>"$report"
  say "The report is $report"
  ((${#failed[@]} == 0)) || fail "failed:$(printf '\n  %s' "${failed[@]}")"
}
