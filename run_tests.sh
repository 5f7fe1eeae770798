#!/usr/bin/env bash
# Set up and run the tests, two files at a time. Arguments go to pytest; -n0 runs them in one process.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"

bash setup_env.sh dev
unset PYTHONDONTWRITEBYTECODE  # the tests start hundreds of processes
export OMP_NUM_THREADS=1  # threads that wait for a busy core can make a test three times slower
exec .venv/bin/python -m pytest -n 2 --dist loadfile "$@"
