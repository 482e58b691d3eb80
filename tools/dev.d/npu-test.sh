# [TEMPLATE...] [--pack] [--out DIR] [--tune]: compiles the Ascend kernels with CANN, and tests them on an NPU if there is one
source tools/dev.d/lib/report.sh

# Nothing here is compiled for CUDA.
need_nvcc() { :; }

build_programs() {
  build release stoker_cli device_test test_conformance
  tree=build
}

read_arguments "$@"
[[ -z $rehearses ]] || fail "only gpu-test has a rehearsal"
templates=("${words[@]}")
start_report npu
note stoker doctor
note npu-smi info

# compile_example TEMPLATE TARGET FACT...
compile_example() {
  local values
  read -ra values <<<"$(stoker templates "$1" | sed -n 's/^example  *//p')"
  STOKER_JIT_PRINT_COMPILER_COMMAND=1 stoker compile "$1" "${values[@]}" --target "${@:2}"
}

((${#templates[@]})) || mapfile -t templates < <(stoker templates | awk 'NR > 1 { print $1 }')
for name in "${templates[@]}"; do
  check compile_example "$name" dav-2201 device.cube_cores=24 device.vector_cores=48
  check compile_example "$name" dav-3510 device.cube_cores=32 device.vector_cores=64
done

if STOKER_JIT_BACKEND=ascend stoker doctor >/dev/null 2>&1; then
  check_conformance ascend
  check_rates ascend
else
  echo "There is no usable NPU, so nothing was run." >>"$report"
fi
finish_report
