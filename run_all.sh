#!/usr/bin/env bash
# Set up, prepare the data under data/raw, train every table row, and write the tables to results/.
# Without real data this runs both papers' tables on demo data, in minutes on two cores. With it,
# runs are at the papers' scale: --list estimates the time first. --help shows all the options.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)

extras=(report)
if [[ -d data/raw || " $* " == *" --download"* ]]; then
    extras+=(media)
fi
bash "$root/setup_env.sh" "${extras[@]}"
exec "$root/.venv/bin/python" "$root/sweep.py" "$@"
