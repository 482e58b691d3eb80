# compiles the Ascend kernels with CANN, tests them on an NPU if there is one, and writes a report
source tools/dev.d/lib/report.sh

# Nothing here is compiled for CUDA.
need_nvcc() { :; }
need_packages python3

start_report build/npu-report.txt
note npu-smi info

# example_of TEMPLATE: its example, as name=value words.
example_of() {
  stoker templates "$1" --json | python3 -c 'import json, sys
print(*(f"{name}={value}" for name, value in json.load(sys.stdin)["example"].items()))'
}

for target in dav-2201 dav-3510; do
  for folder in $(templates_with ascend templates/kernels/*); do
    # shellcheck disable=SC2046 # One word for each value.
    check env STOKER_JIT_PRINT_COMPILER_COMMAND=1 \
      stoker compile "${folder##*/}" $(example_of "$folder") --target "$target"
  done
done

if STOKER_JIT_BACKEND=ascend stoker doctor >/dev/null 2>&1; then
  check_device ascend
else
  note echo "There is no usable NPU, so nothing was run."
fi
finish_report
