"""What a sweep shows while it works: one line with the time left. The rest goes to its log."""

from __future__ import annotations

import heapq
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tqdm import tqdm

from easyfirst.errors import log
from easyfirst.study.plans import Plan
from easyfirst.study.workers import Job


def duration(seconds: float) -> str:
    for unit, length, below in (("seconds", 1, 100), ("minutes", 60, 100), ("hours", 3600, 72)):
        if seconds < below * length:
            return f"{seconds / length:.{int(length > 1 and seconds < 10 * length)}f} {unit}"
    return f"{seconds / 86400:.0f} days"


def labels(plans: Sequence[Plan], jobs: Iterable[Job]) -> dict[str, str]:
    """Each run's table, row and seed. A run that tables share is named for the first."""
    found: dict[str, str] = {}
    for plan in plans:
        for line in plan.stored["lines"]:
            row = line["row"] + (f" at {line['size']:,} items" if line["size"] else "")
            for name in (name for seed in line["runs"] for name in seed):
                seed = "" if name.startswith("nearest-") else f", seed {plan.configs[name].seed}"
                found.setdefault(name, f"{plan.stored['name']}: {row}{seed}")
    for job in jobs:
        if job.after and job.name in found:
            found.setdefault(job.after, f"{found[job.name]}, {job.earlier_role}")
    return found


def span(jobs: Sequence[Job], seconds: Mapping[str, float], workers: int) -> float:
    """When the last job ends, if each free worker takes the next, and none starts before its teacher has ended."""
    free = [0.0] * workers
    ends: dict[str, float] = {}
    for job in sorted(jobs, key=lambda job: job.after is not None):
        ends[job.name] = max(heapq.heappop(free), ends.get(job.after or "", 0)) + seconds[job.name]
        heapq.heappush(free, ends[job.name])
    return max(ends.values(), default=0)


class Progress:
    """The time left is the estimate, corrected by how the finished runs compared with theirs.

    Without a terminal, the line is printed anew after each tenth of the estimate, or every hour.
    """

    def __init__(self, jobs: Sequence[Job], workers: int, names: Mapping[str, str], log: Path) -> None:
        self.jobs = {job.name: job for job in jobs}
        self.workers = workers
        self.names = names
        self.log = log
        self.started: dict[str, float] = {}
        self.took: dict[str, float] = {}
        self.heard = set[str]()
        self.begun = self.printed = time.monotonic()
        self.every = min(3600, max(30, self.left() / 10))
        self.line = tqdm(
            bar_format="{desc}", leave=False, dynamic_ncols=True, disable=not (jobs and sys.stderr.isatty())
        )

    def left(self) -> float:
        expected = sum(self.jobs[name].seconds for name in self.took)
        prior = sum(job.seconds for job in self.jobs.values()) / 20  # so that one short run does not decide
        ratio = (sum(self.took.values()) + prior) / (expected + prior) if expected else 1
        now = time.monotonic()
        rest = [job for job in self.jobs.values() if job.name not in self.took]
        seconds = {
            job.name: max(ratio * job.seconds - (now - self.started.get(job.name, now)), 0.05 * job.seconds)
            for job in rest
        }
        return span(rest, seconds, self.workers)

    def tick(self, running: Sequence[Job]) -> None:
        now = time.monotonic()
        for job in running:
            self.started.setdefault(job.name, now)
        if running and (not self.line.disable or now - self.printed > self.every):
            self.printed = now
            text = f"{len(self.took)}/{len(self.jobs)} runs, about {duration(self.left())} left | "
            text += self.names.get(running[-1].name, running[-1].name)
            log(text) if self.line.disable else self.line.set_description_str(text)

    def write(self, text: str) -> None:
        self.log.parent.mkdir(parents=True, exist_ok=True)
        with self.log.open("a", encoding="utf-8") as file:
            file.write(f"{text}\n")

    def end(self, job: Job, folder: Path, problem: str, notices: str) -> None:
        """A failure is always shown, and any other notice the first time that a run gives it."""
        now = time.monotonic()
        self.took[job.name] = now - self.started.get(job.name, now)
        name = self.names.get(job.name, job.name)
        outcome = f"failed: {problem}" if problem else f"took {duration(self.took[job.name])}"
        self.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {name} {outcome} ({folder})\n{notices}".strip())
        for notice in dict.fromkeys(notices.splitlines()):
            if notice not in self.heard:
                self.heard.add(notice)
                log(notice)
        if problem:
            log(f"{name} {outcome}")

    def close(self) -> None:
        self.line.close()
