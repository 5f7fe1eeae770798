"""What a sweep says before it trains: how long it will take, and for a very long one, the smaller choices."""

from __future__ import annotations

from collections.abc import Sequence

from easyfirst.devices import cores
from easyfirst.errors import how_many
from easyfirst.study.plans import Plan
from easyfirst.study.progress import duration, span
from easyfirst.study.workers import Job

LONG = 24 * 3600
START = 5  # seconds for a worker to import torch; METEOR takes about as long again
QUICK_TABLES = """Real results from a download, in under an hour on two cores:
  bash run_all.sh --download --tables youcook2_speech_ablation --seeds 2    CLearViD's parts (5 MB)
  bash run_all.sh --download --tables flickr8k_quick                        concrete words first (1 GB)"""


def wall_seconds(jobs: Sequence[Job], workers: int, on_cpu: bool) -> float:
    """The runs' schedule; or, if they and the scoring need more than the cores give, their processor time shared."""
    scoring = sum(job.scoring_seconds for job in jobs)
    last = jobs[-1].scoring_seconds if jobs else 0
    scheduled = span(jobs, {job.name: job.seconds for job in jobs}, workers) + last
    busy = sum(job.seconds * max(1, job.config.threads) for job in jobs) * on_cpu
    return 2 * START + max(scheduled, scoring, (busy + scoring) / cores())


def _needed(jobs: Sequence[Job], names: set[str]) -> list[Job]:
    teachers = {job.after for job in jobs if job.name in names}
    return [job for job in jobs if job.name in names | teachers]


def smaller_choices(plans: Sequence[Plan], jobs: Sequence[Job], workers: int) -> list[str]:
    def time_of(names: set[str]) -> str:
        return duration(wall_seconds(_needed(jobs, names), workers, on_cpu=True))

    lines = [line for plan in plans for line in plan.stored["lines"] if line["runs"]]
    choices = []
    if any(len(line["runs"]) > 1 for line in lines):
        first = {name for line in lines for name in line["runs"][0]}
        choices.append(f"--seeds 1: about {time_of(first)}, but no verdicts")
    for plan in plans if len(plans) > 1 else ():
        choices.append(f"--tables {plan.stored['name']}: about {time_of(set(plan.configs))}")
    choices.append("fewer epochs or a narrower model, as in epochs=10 width=192; --list gives the time of any choice")
    choices.append("--demo for the same tables on generated data, or a GPU, or --slurm")
    return choices


def forecast(plans: Sequence[Plan], jobs: Sequence[Job], workers: int, on_cpu: bool) -> str:
    seconds = wall_seconds(jobs, workers, on_cpu)
    runs = how_many(len(jobs), "run")
    text = f"{runs} to do: about {duration(seconds)}, {workers} at a time, by a short trial on this machine."
    if any(job.config.patience and job.config.epochs > 25 for job in jobs):
        text += " Early stopping may shorten that."
    if not on_cpu and workers > 1:
        text += " Runs that share a GPU may slow each other."
    untimed = sum(not job.seconds for job in jobs)
    if untimed:
        text += f" That leaves out {how_many(untimed, 'run')} whose trial failed."
    if on_cpu and seconds > LONG:
        choices = "".join(f"\n  {choice}" for choice in smaller_choices(plans, jobs, workers))
        text += f"\nThis is a long job for a CPU. Ctrl-C stops it and loses nothing. Smaller choices:{choices}"
        text += f"\n{QUICK_TABLES}"
    return text
