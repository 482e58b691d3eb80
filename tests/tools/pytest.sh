#!/usr/bin/env bash
# Runs pytest from the environment that tools/dev makes, else from the python3 in PATH.
PATH=$(readlink -m "$(dirname "$0")/../../.deps/venv/bin"):$PATH
if ! python3 -c 'import ml_dtypes, numpy, pytest'; then
  echo "skipped: these tests need the packages of tools/requirements/test.txt"
  exit 77
fi
exec python3 -B -m pytest -q -rs -p no:cacheprovider "$@"
