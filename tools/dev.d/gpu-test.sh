# [TEMPLATE...] [--trial] [--tune] [--pack] [--prebuilt DIR]: checks and times the kernels on a GPU
source tools/dev.d/lib/report.sh

start_report gpu-report.txt "$@"
note nvidia-smi
check_device cuda
finish_report
