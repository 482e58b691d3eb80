# Runs checks on real hardware, and keeps all that they print in one file. With a prebuilt tree it
# installs and builds nothing.

programs=(bin/stoker bin/device_test tests/bin/test_conformance)
packed=build-device

has_programs() {
  local program
  for program in "${programs[@]}"; do
    [[ -x $1/$program ]] || return 1
  done
}

# Whether build/ was configured in this very directory, and CMake is here to go on with it.
can_build_here() {
  command -v cmake >/dev/null &&
    grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$PWD" build/CMakeCache.txt
}

# Sets `tree` to the directory that has the programs.
find_tree() {
  if [[ -z $tree ]] && ! can_build_here; then
    ! has_programs build || tree=build
    ! has_programs "$packed" || tree=$packed
  fi
  if [[ -z $tree ]]; then
    tree=build
    build release stoker_cli device_test test_conformance
  else
    has_programs "$tree" || fail "$tree lacks one of ${programs[*]}; make it with --pack"
    say "Using the prebuilt $tree"
  fi
}

describe_source() { git describe --always --dirty 2>/dev/null || echo "of an unknown version"; }

# The programs, and their libraries but for those of the C and C++ runtimes.
pack() {
  local program library
  [[ ! $tree -ef $packed ]] || fail "$packed is packed already; build here to pack it anew"
  rm -rf "$packed"
  for program in "${programs[@]}"; do
    install -D --strip "$tree/$program" "$packed/$program"
    for library in $(ldd "$tree/$program" | awk '$2 == "=>" { print $3 }'); do
      [[ $library =~ /lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so ]] ||
        install -D "$library" "$packed/spare-libraries/${library##*/}"
    done
  done
  describe_source >"$packed/version"
  say "$packed has $(du -sh "$packed" | cut -f1). Copy it with the repository, and run this there"
}

# Only those that this machine lacks, since its compilers get the same search path.
lend_libraries() {
  local library
  mkdir "$scratch/lib"
  for library in $(ldd "${programs[@]/#/$tree/}" | awk '/not found/ { print $1 }' | sort -u); do
    cp "$tree/spare-libraries/$library" "$scratch/lib" ||
      fail "this machine lacks $library; bring a tree that was made with --pack"
  done
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$scratch/lib
}

# start_report NAME [ARGUMENT...]: finds or builds what the checks need, and describes the machine.
start_report() {
  local name=$1 packs='' nvcc
  tree='' templates=() options=() failed=()
  while shift && (($#)); do
    case $1 in
    --trial | --tune) options+=("$1") ;;
    --pack) packs=yes ;;
    --prebuilt) shift && tree=${1:?--prebuilt needs a directory} ;;
    -*)
      echo "tools/dev: unknown option '$1'; see tools/dev --help" >&2
      exit 2
      ;;
    *) templates+=("$1") ;;
    esac
  done
  find_tree
  if [[ $packs ]]; then
    pack
    exit
  fi

  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  lend_libraries
  tree=$(readlink -f "$tree")
  export PATH=$tree/bin:$PATH
  ! nvcc=$(installed_nvcc) || export CUDA_HOME=${nvcc%/*/*}
  # A new store, so that everything is compiled and yours is left alone.
  export STOKER_JIT_CACHE_DIR=$scratch/store

  mkdir -p build
  report=build/$name
  {
    echo "Stoker $(cat "$tree/version" 2>/dev/null || describe_source), $(date -u +%FT%TZ)"
    uname -srm
  } >"$report"
  note stoker doctor
}

# note COMMAND...: a step that only informs.
note() { record "$@" || true; }

# check COMMAND...: a step that has to pass. One that fails does not stop the others.
check() { record "$@" || failed+=("$*"); }

# What a step prints is shown too, since a run may be cut short.
record() {
  local status=0
  printf '\n$ %s\n' "$*" | tee -a "$report"
  "$@" 2>&1 </dev/null | tee -a "$report" || status=$?
  echo "[exit status $status]" >>"$report"
  return "$status"
}

# check_device BACKEND: the conformance suite, then the built-in kernels.
check_device() {
  check env CONFORMANCE_SUBJECT="$1" CONFORMANCE_KERNELS="$PWD/tests/conformance/kernels" \
    timeout 600 "$tree/tests/bin/test_conformance"
  check env STOKER_JIT_BACKEND="$1" \
    device_test tests/hardware/cases.json "${templates[@]}" "${options[@]}"
}

finish_report() {
  printf '\n%d failed\n' "${#failed[@]}" >>"$report"
  say "The report is $report"
  ((${#failed[@]} == 0)) || fail "failed:$(printf '\n  %s' "${failed[@]}")"
}
