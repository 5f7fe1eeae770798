"""Submitting a sweep to Slurm: job arrays for the runs, then one job that scores them and writes the tables."""

from __future__ import annotations

import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from easyfirst.errors import UserError, log
from easyfirst.io import digest, write_json
from easyfirst.paths import SCRIPTS
from easyfirst.study.jobs import Job
from easyfirst.study.serving import order_for

MAX_ARRAY = 1000  # Slurm's default limit


def _submit(name: str, arguments: Sequence[str], options: Sequence[str], folder: Path) -> tuple[str, int]:
    """Submit a script with its arguments. Return the job's id and sbatch's status, which with --wait is the job's."""
    script = f"#!/bin/sh\nexec {shlex.join([sys.executable, str(SCRIPTS / arguments[0]), *arguments[1:]])}\n"
    output = str(folder).replace("%", "%%") + "/%x-%A_%a.out"
    command = ["sbatch", "--parsable", f"--job-name=easyfirst-{name}", f"--output={output}", *options]
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    if not done.stdout.strip():
        raise UserError(f"sbatch refused the job: {done.stderr.strip()}")
    return done.stdout.strip().split(";")[0], done.returncode


def _without_gpus(options: Sequence[str]) -> list[str]:
    """Drop those of sbatch's options that ask for GPUs, each with its value."""
    kept = []
    remaining = iter(options)
    for option in remaining:
        if not re.match(r"-G|--gres\b|--gpu|--\w+-per-gpu", option):
            kept.append(option)
        elif option == "-G" or (option.startswith("--") and "=" not in option):
            next(remaining, None)
    return kept


def precision(options: str, device: str) -> str:
    """Return what precision=auto comes to in jobs with these options. A task refuses TF32 on a GPU that lacks it."""
    asks_for_gpus = _without_gpus(shlex.split(options)) != shlex.split(options)
    return "tf32" if device.startswith("cuda") or (device == "auto" and asks_for_gpus) else "float32"


def _task(job: Job) -> dict[str, object]:
    return {"configs": [config.flat() for config in job.configs], "code": order_for(job.configs).code}


def _after(earlier: Sequence[str]) -> list[str]:
    """Wait for these jobs, whatever their outcome, so that one failed run does not hold up the rest."""
    return [f"--dependency=afterany:{':'.join(earlier)}"] if earlier else []


def submit(
    jobs: Sequence[Job],
    runs: Path,
    arguments: Sequence[str],
    options: str,
    wait: bool,
    most_tasks: int | None = None,
    table_options: str | None = None,
) -> int:
    """Submit the jobs with sbatch's `options`, and then the sweep's own `arguments` again. Return an exit status.

    Each array waits for those that hold the runs that it builds on. A task does several jobs in turn if an array
    would have more than `most_tasks`. The last job takes `table_options`, or else `options` without their GPUs.
    """
    if not shutil.which("sbatch"):
        raise UserError("--slurm needs sbatch, which is not on the PATH.")
    extra = shlex.split(options)
    awaited = {earlier for job in jobs for earlier in job.after}
    waves: dict[tuple[int, bool], list[Job]] = {}
    for job in jobs:
        waves.setdefault((job.depth, job not in awaited), []).append(job)
    folder = runs.resolve() / "slurm"
    folder.mkdir(parents=True, exist_ok=True)
    submitted: list[str] = []
    arrays_of: dict[Job, list[str]] = {}
    try:
        for (depth, is_last), wave in sorted(waves.items()):
            name = "teachers" if not is_last else "students" if depth else "runs"
            earlier = sorted({array for job in wave for each in job.after for array in arrays_of[each]})
            count = min(len(wave), most_tasks or len(wave))
            tasks = [[_task(job) for job in wave[task::count]] for task in range(count)]
            first = len(submitted)
            for start in range(0, count, MAX_ARRAY):
                some = tasks[start : start + MAX_ARRAY]
                file = folder / f"{name}-{digest(some)}.json"
                write_json(file, some)
                array = [f"--array=0-{len(some) - 1}", *_after(earlier)]
                submitted.append(_submit(name, ["train.py", "--task", str(file)], [*extra, *array], folder)[0])
                log(f"Submitted {sum(map(len, some))} {name} as job array {submitted[-1]}.")
            arrays_of |= dict.fromkeys(wave, submitted[first:])
        last = _without_gpus(extra) if table_options is None else shlex.split(table_options)
        last += [*_after(submitted), *["--wait"] * wait]
        final, status = _submit("tables", ["sweep.py", *arguments, "--no-train"], last, folder)
    except UserError as error:
        cancelled = not submitted or (shutil.which("scancel") and not subprocess.call(["scancel", *submitted]))
        state = "Nothing of this sweep is left queued" if cancelled else f"Cancel jobs {' '.join(submitted)}"
        raise UserError(
            f"{error}\n{state}. If your site limits the number of jobs, --jobs N "
            "packs each array into N tasks. If the tables' job was refused, set its options with --sbatch-tables."
        ) from None
    log(f"Job {final} {'wrote' if wait else 'will write'} the tables. The logs are in {folder}.")
    return status
