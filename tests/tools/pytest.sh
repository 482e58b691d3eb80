#!/usr/bin/env bash
# Runs pytest from the environment that tools/dev makes, else from the python3 in PATH.
PATH=$(readlink -m "$(dirname "$0")/../../.deps/venv/bin"):$PATH
exec python3 -B -m pytest -q -rs -p no:cacheprovider "$@"
