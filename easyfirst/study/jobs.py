"""A job is all the work in one run's folder: its training, and its predictions for each row that shares it."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from easyfirst import registry
from easyfirst.config import Config
from easyfirst.data.dataset import Dataset
from easyfirst.runs.folder import Run
from easyfirst.runs.reuse import prerequisites


@functools.cache
def _open(description: Path, modified: int) -> Dataset:
    return Dataset(description.parent)


def dataset_of(config: Config) -> Dataset:
    """Open a config's dataset, once for all the runs that read it."""
    description = Path(config.data.folder, "dataset.json").resolve()
    return _open(description, description.stat().st_mtime_ns)


@dataclass(eq=False)
class Job:
    run: Run
    label: str  # its table, row and seed
    configs: list[Config] = field(default_factory=list)  # they differ only in how they decode, and which splits
    after: list[Job] = field(default_factory=list)  # its teacher, its first stage or its shorter self
    seconds: float = 0.0  # as estimated

    @property
    def config(self) -> Config:
        return self.configs[0]

    @property
    def trains(self) -> bool:
        return registry.model_class(self.config.model.name).learns and not self.run.trained.exists()

    @property
    def is_done(self) -> bool:
        lacking = (self.run.decoded(config).lacking(config.runtime.splits) for config in self.configs)
        return self.run.trained.exists() and not any(lacking)

    @property
    def depth(self) -> int:
        """The length of the chain of unfinished runs that it waits for."""
        return max((1 + job.depth for job in self.after), default=0)


def list_jobs(wanted: Iterable[tuple[Config, str]]) -> list[Job]:
    """Make the jobs for some labelled configs, with those of the untrained runs that they build on first."""
    jobs: dict[Path, Job] = {}

    def add(config: Config, label: str) -> Job:
        run = Run.of(config, dataset_of(config))
        if run.folder not in jobs:
            role = "first stage" if config.first_stage() else "teacher"
            earlier = [] if run.trained.exists() else prerequisites(config)
            after = [add(each, f"{label}, its {role}") for each in earlier]
            jobs[run.folder] = Job(run, label, after=[job for job in after if not job.run.trained.exists()])
        if config not in jobs[run.folder].configs:
            jobs[run.folder].configs.append(config)
        return jobs[run.folder]

    for config, label in wanted:
        add(config, label)
    awaited = {earlier for job in jobs.values() for earlier in job.after}
    return sorted(jobs.values(), key=lambda job: job not in awaited)
