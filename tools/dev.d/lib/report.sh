# Runs checks on real hardware, and keeps a short report and a log of all that they print. With a
# packed tree it installs and builds nothing. The command defines build_programs, which sets `tree`,
# and may define pack_more.

programs=(bin/stoker bin/device_test tests/bin/test_conformance)
packed=build-device
# With the repository, it has to fit what a remote runner takes.
most_packed_mib=48

pack_more() { :; }

# read_arguments ARGUMENT...: leaves what is no option in `words`.
read_arguments() {
  tree='' out=build packs='' rehearses='' words=() options=() failed=()
  while (($#)); do
    case $1 in
    --trial | --tune) options+=("$1") ;;
    --pack) packs=yes ;;
    --rehearse) rehearses=yes ;;
    --out) shift && out=${1:?--out needs a directory} ;;
    --prebuilt) shift && tree=${1:?--prebuilt needs a directory} ;;
    -*)
      echo "tools/dev: unknown option '$1'; see tools/dev --help" >&2
      exit 2
      ;;
    *) words+=("$1") ;;
    esac
    shift
  done
}

require_programs() {
  local program
  for program in "${programs[@]}"; do
    [[ -f $tree/$program ]] || fail "$tree has no $program; make a tree with --pack where you build"
  done
}

# Whether a build was configured in this very directory, and CMake is here to go on with it.
can_build_here() {
  command -v cmake >/dev/null &&
    grep -qsxF "CMAKE_HOME_DIRECTORY:INTERNAL=$PWD" build*/CMakeCache.txt
}

describe_source() { git describe --always --dirty 2>/dev/null || echo "of an unknown version"; }

# The programs, and their libraries but for those of the C and C++ runtimes.
pack() {
  local program library mib
  [[ ! $tree -ef $packed ]] || fail "$packed is packed already; build here to pack it anew"
  rm -rf "$packed"
  for program in "${programs[@]}"; do
    install -D --strip "$tree/$program" "$packed/$program"
    for library in $(ldd "$tree/$program" | awk '$2 == "=>" { print $3 }'); do
      [[ $library =~ /lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so ]] ||
        install -D "$library" "$packed/spare-libraries/${library##*/}"
    done
  done
  pack_more
  describe_source >"$packed/version"
  mib=$(du -sm "$packed" | cut -f1)
  ((mib <= most_packed_mib)) || fail "$packed has $mib MiB, which is over the limit of $most_packed_mib"
  say "$packed has $mib MiB. Copy it with the repository, and run this command there"
}

# Only those that this machine lacks, since its compilers get the same search path. A library that
# is lent may need further ones.
lend_libraries() {
  local library missing
  mkdir "$scratch/lib"
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$scratch/lib
  while missing=$(ldd "${programs[@]/#/$tree/}" | awk '/=> not found/ { print $1 }' | sort -u) &&
    [[ $missing ]]; do
    for library in $missing; do
      cp "$tree/spare-libraries/$library" "$scratch/lib" ||
        fail "this machine lacks $library; bring a tree that was made with --pack"
    done
  done
}

# Sets `tree` to the directory that has the programs. What is built here runs from its pack too, so
# that there is one way to run.
find_tree() {
  local is_built=''
  if [[ -z $tree && -z $packs$rehearses && -d $packed ]] && ! can_build_here; then
    tree=$packed
  elif [[ -z $tree ]]; then
    build_programs
    is_built=yes
  fi
  require_programs
  if [[ $rehearses ]]; then
    LD_LIBRARY_PATH=$(readlink -f "$tree")/tests/doubles/cuda${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export LD_LIBRARY_PATH
  fi
  if [[ $is_built$packs$rehearses ]]; then
    pack
    tree=$packed
  fi
  tree=$(readlink -f "$tree")
}

# start_report NAME: finds or builds what the checks need, and begins NAME-report.txt and NAME-log.txt.
start_report() {
  local nvcc
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  find_tree
  [[ -z $packs ]] || exit 0

  lend_libraries
  export PATH=$tree/bin:$PATH
  ! nvcc=$(installed_nvcc) || export CUDA_HOME=${nvcc%/*/*} PATH=${nvcc%/*}:$PATH
  # A new store, so that everything is compiled and yours is left alone.
  export STOKER_JIT_CACHE_DIR=$scratch/store

  mkdir -p "$out"
  out=$(readlink -f "$out")
  report=$out/$1-report.txt log=$out/$1-log.txt
  {
    echo "Stoker $(cat "$tree/version" 2>/dev/null || describe_source), $(date -u +%FT%TZ)"
    echo "$(uname -srm), $(nproc) cores"
    [[ -z $rehearses ]] || echo "A REHEARSAL with no GPU. Its figures mean nothing."
    nvidia-smi --query-gpu=name,driver_version --format=csv,noheader 2>/dev/null || true
  } >"$report"
  cp "$report" "$log"
}

# note COMMAND...: a step that only informs.
note() { record "$@" || true; }

# check COMMAND...: a step that has to pass. One that fails does not stop the others.
check() {
  record "$@" && return
  failed+=("$*")
  echo "  FAILED $*" >>"$report"
}

# What a step prints is shown too, since a run may be cut short.
record() {
  local status=0
  printf '\n$ %s\n' "$*" | tee -a "$log"
  "$@" 2>&1 </dev/null | tee -a "$log" || status=$?
  echo "[exit status $status]" >>"$log"
  return "$status"
}

# run_part NAME: runs the function part_NAME.
run_part() {
  local start=$SECONDS before=${#failed[@]} verdict=passed
  printf '\n%s\n' "$1" >>"$report"
  "part_$1"
  ((${#failed[@]} == before)) || verdict=FAILED
  echo "  $verdict in $((SECONDS - start)) s" >>"$report"
}

# check_conformance BACKEND
check_conformance() {
  check env CONFORMANCE_SUBJECT="$1" CONFORMANCE_KERNELS="$PWD/tests/conformance/kernels" \
    timeout 240 "$tree/tests/bin/test_conformance"
}

# check_rates BACKEND [OPTION...]: the built-in kernels beside their peers. The report gets all of it.
check_rates() { check time_kernels "$@"; }
time_kernels() {
  # shellcheck disable=SC2154 # The command sets `templates`.
  STOKER_JIT_BACKEND=$1 device_test tests/hardware/cases.json "${templates[@]}" "${options[@]}" "${@:2}" |
    tee -a "$report"
}

finish_report() {
  printf '\n%d failed\n' "${#failed[@]}" >>"$report"
  printf '\n'
  cat "$report"
  say "The report is $report, and the log $log"
  ((${#failed[@]} == 0)) || exit 1
}
