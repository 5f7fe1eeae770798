"""Submitting a sweep to Slurm: job arrays for the runs, then one job that scores them and writes the tables."""

from __future__ import annotations

import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from easyfirst.config import SCRIPTS
from easyfirst.errors import UserError, say
from easyfirst.files import digest, write_json
from easyfirst.study.workers import Job

MAX_ARRAY = 1000  # Slurm's default limit


def _submit(name: str, arguments: Sequence[str], options: Sequence[str], folder: Path) -> tuple[str, int]:
    """Returns the job's id and sbatch's exit status, which with --wait is the job's."""
    script = f"#!/bin/sh\nexec {shlex.join([sys.executable, str(SCRIPTS / 'sweep.py'), *arguments])}\n"
    log = str(folder).replace("%", "%%") + "/%x-%A_%a.out"
    command = ["sbatch", "--parsable", f"--job-name=easyfirst-{name}", f"--output={log}", *options]
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=False)
    if not done.stdout.strip():
        raise UserError(f"sbatch refused the job: {done.stderr.strip()}")
    return done.stdout.strip().split(";")[0], done.returncode


def submit(jobs: Sequence[Job], runs: Path, arguments: Sequence[str], options: str, wait: bool) -> int:
    """`arguments` repeat the sweep's command, and `options` go to every sbatch. Returns an exit status."""
    if not shutil.which("sbatch"):
        raise UserError("--slurm needs sbatch, which is not on the PATH.")
    teachers = {job.after for job in jobs}
    extra = shlex.split(options)
    waves = {
        "teachers": [job for job in jobs if job.name in teachers],
        "runs": [job for job in jobs if job.name not in teachers and not job.after],
        "students": [job for job in jobs if job.after],
    }
    folder = runs.resolve() / "slurm"
    ids = {name: list[str]() for name in waves}
    folder.mkdir(parents=True, exist_ok=True)

    def after(earlier: Sequence[str]) -> list[str]:  # any outcome, so that one failed run does not hold up the rest
        return [f"--dependency=afterany:{':'.join(earlier)}"] if earlier else []

    for name, wave in waves.items():
        for start in range(0, len(wave), MAX_ARRAY):
            configs = [job.config.plain() for job in wave[start : start + MAX_ARRAY]]
            tasks = folder / f"{name}-{digest(configs)}.json"
            write_json(tasks, configs)
            array = [f"--array=0-{len(configs) - 1}", *after(ids["teachers"] if name == "students" else [])]
            ids[name].append(_submit(name, ["--task", str(tasks)], [*extra, *array], folder)[0])
            say(f"Submitted {len(configs)} {name} as job array {ids[name][-1]}.")
    last = [*extra, *after([job for wave in ids.values() for job in wave])]
    if wait:
        last.append("--wait")
    final, status = _submit("tables", [*arguments, "--no-train"], last, folder)
    say(f"Job {final} {'wrote' if wait else 'will write'} the tables. The logs are in {folder}.")
    return status
