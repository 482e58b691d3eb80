# [NAME...] [--trial]: runs the benchmarks; with --trial, at sizes that only show that they work
need_deepgemm
run_programs bench "$@"
