"""Submitting a sweep to Slurm: job arrays for the runs, then one job that scores them and writes the tables."""

from __future__ import annotations

import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from easyfirst.config import SCRIPTS
from easyfirst.errors import UserError, log
from easyfirst.io import digest, write_json
from easyfirst.study.workers import Job

MAX_ARRAY = 1000  # Slurm's default limit


def _submit(name: str, arguments: Sequence[str], options: Sequence[str], folder: Path) -> tuple[str, int]:
    """Returns the job's id and sbatch's exit status, which with --wait is the job's."""
    script = f"#!/bin/sh\nexec {shlex.join([sys.executable, str(SCRIPTS / 'sweep.py'), *arguments])}\n"
    output = str(folder).replace("%", "%%") + "/%x-%A_%a.out"
    command = ["sbatch", "--parsable", f"--job-name=easyfirst-{name}", f"--output={output}", *options]
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    if not done.stdout.strip():
        raise UserError(f"sbatch refused the job: {done.stderr.strip()}")
    return done.stdout.strip().split(";")[0], done.returncode


def _without_gpus(options: Sequence[str]) -> list[str]:
    """sbatch's options, less those that ask for GPUs, each with its value."""
    kept = []
    remaining = iter(options)
    for option in remaining:
        if not re.match(r"-G|--gres\b|--gpu|--\w+-per-gpu", option):
            kept.append(option)
        elif option == "-G" or (option.startswith("--") and "=" not in option):
            next(remaining, None)
    return kept


def _after(earlier: Sequence[str]) -> list[str]:
    """Any outcome will do, so that one failed run does not hold up the rest."""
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
    """`arguments` repeat the sweep's command, and `options` go to sbatch. Returns an exit status.

    A task trains several runs in turn if an array would have more than `most_tasks`. The last job
    takes `table_options`, or else `options` without their GPUs.
    """
    if not shutil.which("sbatch"):
        raise UserError("--slurm needs sbatch, which is not on the PATH.")
    teachers = {job.after for job in jobs}
    depth_one = teachers - {None} - {job.name for job in jobs if job.after}
    extra = shlex.split(options)
    waves = {
        "teachers": [job for job in jobs if job.name in teachers and not job.after],
        "runs": [job for job in jobs if job.name not in teachers and not job.after],
        "students": [job for job in jobs if job.after in depth_one],
        "continuations": [job for job in jobs if job.after and job.after not in depth_one],  # students' second stages
    }
    waits_for = {"students": "teachers", "continuations": "students"}
    folder = runs.resolve() / "slurm"
    folder.mkdir(parents=True, exist_ok=True)
    ids: dict[str, list[str]] = {name: [] for name in waves}

    def submitted() -> list[str]:
        return [job for wave in ids.values() for job in wave]

    try:
        for name, wave in waves.items():
            count = min(len(wave), most_tasks or len(wave))
            tasks = [[job.config.plain() for job in wave[task::count]] for task in range(count)]
            for start in range(0, count, MAX_ARRAY):
                some = tasks[start : start + MAX_ARRAY]
                file = folder / f"{name}-{digest(some)}.json"
                write_json(file, some)
                array = [f"--array=0-{len(some) - 1}", *_after(ids[waits_for[name]] if name in waits_for else [])]
                ids[name].append(_submit(name, ["--task", str(file)], [*extra, *array], folder)[0])
                log(f"Submitted {sum(map(len, some))} {name} as job array {ids[name][-1]}.")
        last = _without_gpus(extra) if table_options is None else shlex.split(table_options)
        last += [*_after(submitted()), *["--wait"] * wait]
        final, status = _submit("tables", [*arguments, "--no-train"], last, folder)
    except UserError as error:
        cancelled = not submitted() or (shutil.which("scancel") and not subprocess.call(["scancel", *submitted()]))
        state = "Nothing of this sweep is left queued" if cancelled else f"Cancel jobs {' '.join(submitted())}"
        raise UserError(
            f"{error}\n{state}. If your site limits the number of jobs, --jobs N "
            "packs each array into N tasks. If the tables' job was refused, set its options with --sbatch-tables."
        ) from None
    log(f"Job {final} {'wrote' if wait else 'will write'} the tables. The logs are in {folder}.")
    return status
