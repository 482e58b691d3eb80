# [TARGET...]: builds in build/, and leaves the programs in build/bin/
build release "$@"
