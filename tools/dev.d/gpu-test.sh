# runs the conformance suite and the built-in kernels on NVIDIA GPUs, and writes a report
source tools/dev.d/lib/report.sh

start_report build/gpu-report.txt
note nvidia-smi
check_device cuda
finish_report
