"""How long a sweep will take: time a few steps of each kind of run, and multiply."""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Mapping, Sequence

from easyfirst.config import Config
from easyfirst.errors import duration, how_many
from easyfirst.io import digest
from easyfirst.keys import defaults
from easyfirst.runs.own_scores import is_own_difficulty
from easyfirst.runs.splits import training_items
from easyfirst.study.jobs import Job, dataset_of
from easyfirst.study.workers import Pool

LONG = 24 * 3600
QUICK_TABLES = """Real results from a download, in under an hour on two cores:
  bash run_all.sh --download --tables youcook2_speech_ablation --seeds 2    CLearViD's parts (5 MB)
  bash run_all.sh --download --tables flickr8k_quick                        concrete words first (1 GB)"""
_SMALLER = f"""This is a long job for a CPU. Ctrl-C stops it and loses nothing. To make it smaller:
  --seeds 1, which gives no verdicts; --tables with fewer tables; or keys such as epochs=10 width=192.
  --list gives the time of any choice. --demo makes the same tables on generated data. A GPU or --slurm is faster.
{QUICK_TABLES}"""


def steps_left(job: Job) -> int:
    config = job.config
    keys = config.own_stage().optimiser
    per_epoch = math.ceil(len(training_items(config, dataset_of(config))) / keys.batch_size)
    logged = re.findall(r'^{"step": (\d+)', job.run.log.read_text(), re.MULTILINE) if job.run.log.exists() else []
    done = max([*map(int, logged), per_epoch * max(keys.extends, default=0)])
    return max(0, keys.epochs * per_epoch - done) if job.trains else 0


def _trial(config: Config) -> Config:
    """Return a run that takes steps of the same size, and needs no teacher. It keeps what a user's code may refuse."""
    keys = config.curriculum
    trial = config if is_own_difficulty(keys.difficulty) else config.vanilla().replace(dropout_ramp=keys.dropout_ramp)
    return trial.replace(**defaults("second_stage", "seed"))


def _kind(job: Job) -> str:
    config = _trial(job.config)
    keys = config.optimiser
    sizes = (config.data.folder, keys.batch_size, keys.captions_per_item, keys.precision)
    return digest(config.flat("model"), sizes, config.curriculum.dropout_ramp, config.curriculum.difficulty)


def time_jobs(jobs: Sequence[Job], pool: Pool) -> list[str]:
    """Give each job that trains its estimate, from a trial of the longest job of its kind. Return the failures."""
    steps = {job: steps_left(job) for job in jobs}
    longest = {_kind(job): job for job in sorted(jobs, key=steps.__getitem__) if steps[job]}
    trials = {Job(job.run, job.label, [_trial(job.config)]): kind for kind, job in longest.items()}
    step_seconds = {}
    failures = []
    for trial, answer in pool.run(list(trials), is_trial=True):
        step_seconds[trials[trial]] = answer.step_seconds
        if answer.problem:
            failures.append(f"{trial.label} cannot train: {answer.problem}")
    for job in jobs:
        job.seconds = steps[job] * step_seconds.get(_kind(job), 0)
    return failures


def span(seconds: Mapping[Job, float], workers: int) -> float:
    """Return when the last job ends, if each free worker takes the next, and none starts before its teacher ends."""
    free = [0.0] * workers
    ends: dict[Job, float] = {}
    for job in sorted(seconds, key=lambda job: job.depth):
        ends[job] = max([heapq.heappop(free), *(ends.get(earlier, 0) for earlier in job.after)]) + seconds[job]
        heapq.heappush(free, ends[job])
    return max(ends.values(), default=0)


def forecast(jobs: Sequence[Job], pool: Pool) -> str:
    seconds = span({job: job.seconds for job in jobs}, len(pool.workers))
    text = (
        f"{how_many(len(jobs), 'run')} to do, {len(pool.workers)} at a time. By a short trial, their training steps "
        f"take about {duration(seconds)}. Validation and decoding add to that, and early stopping may cut it."
    )
    return f"{text}\n{_SMALLER}" if pool.on_cpu and seconds > LONG else text
