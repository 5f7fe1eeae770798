"""What a sweep shows while it works: one line with the time left. The rest goes to its log."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from easyfirst.errors import duration, log
from easyfirst.study.forecast import span
from easyfirst.study.jobs import Job


def append(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a", encoding="utf-8") as lines:
        lines.write(f"{text}\n")


class Progress:
    """The time left is the estimate, corrected by how the finished runs compared with theirs.

    Without a terminal, the line is printed anew after each tenth of the estimate, or every hour.
    """

    def __init__(self, jobs: Sequence[Job], workers: int, log_file: Path) -> None:
        self.jobs = jobs
        self.workers = workers
        self.log_file = log_file
        self.started: dict[Job, float] = {}
        self.took: dict[Job, float] = {}
        self.shown_notices = set[str]()
        self.printed = time.monotonic()
        self.every = min(3600, max(30, self.seconds_left() / 10))
        self.line = tqdm(bar_format="{desc}", leave=False, dynamic_ncols=True, disable=not sys.stderr.isatty())

    def seconds_left(self) -> float:
        expected = sum(job.seconds for job in self.took)
        prior = sum(job.seconds for job in self.jobs) / 20  # so that one short run does not decide
        ratio = (sum(self.took.values()) + prior) / (expected + prior) if expected else 1
        now = time.monotonic()
        seconds = {
            job: max(ratio * job.seconds - (now - self.started.get(job, now)), 0.05 * job.seconds)
            for job in self.jobs
            if job not in self.took
        }
        return span(seconds, self.workers)

    def tick(self, running: Sequence[Job]) -> None:
        now = time.monotonic()
        for job in running:
            self.started.setdefault(job, now)
        if running and (not self.line.disable or now - self.printed > self.every):
            self.printed = now
            text = f"{len(self.took)}/{len(self.jobs)} runs, about {duration(self.seconds_left())} left"
            show = log if self.line.disable else self.line.set_description_str
            show(f"{text} | {running[-1].label}")

    def end(self, job: Job, problem: str, notices: str) -> None:
        """Log a job's end. A failure is always shown, and a notice the first time that a run gives it."""
        now = time.monotonic()
        self.took[job] = now - self.started.get(job, now)
        outcome = f"{job.label} failed: {problem}" if problem else f"{job.label} took {duration(self.took[job])}"
        append(self.log_file, f"{time.strftime('%Y-%m-%d %H:%M:%S')} {outcome} ({job.run.folder})\n{notices}".strip())
        if notices and notices not in self.shown_notices:
            self.shown_notices.add(notices)
            log(notices.rstrip())
        if problem:
            log(outcome)

    def close(self) -> None:
        self.line.close()
