# [NAME...] [--trial]: runs the store under many processes and kills
run_programs stress "$@"
