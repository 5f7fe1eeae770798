#!/usr/bin/env bash
# Set up and run the quick tests, two files at a time. --all adds the slow ones, and those that need the extras for
# media and hub models. Arguments go to pytest; -n0 runs the tests in one process.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

if [[ " $* " == *" --all "* ]]; then extra=dev; else extra="test"; fi
bash setup_env.sh "$extra"
unset PYTHONDONTWRITEBYTECODE  # the tests start hundreds of processes
export OMP_NUM_THREADS=1  # threads that wait for a busy core can make a test three times slower
exec .venv/bin/python -m pytest -n 2 --dist loadfile "$@"
