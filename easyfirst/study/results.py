"""Filling a sweep's plans: which runs are wanted, their scores as they end, and the tables that follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from easyfirst.config import Config
from easyfirst.errors import UserError
from easyfirst.metrics.reported import Scorer
from easyfirst.runs import code, reuse
from easyfirst.runs.folder import Run
from easyfirst.runs.own_scores import is_own_difficulty
from easyfirst.runs.scores import score_run
from easyfirst.study.earlier import write_plan
from easyfirst.study.jobs import Job, dataset_of
from easyfirst.study.lines import UNFINISHED
from easyfirst.study.plans import Plan
from easyfirst.study.stored import find_stored, read_stored, store_scores


@dataclass
class Entry:
    """One run that one plan names."""

    plan: Plan
    key: str  # among the plan's configs
    config: Config
    label: str
    record: str = ""  # the name of its stored scores, once it has them
    problem: str = UNFINISHED

    @property
    def run(self) -> Run:
        return Run.of(self.config, dataset_of(self.config))

    @property
    def scores_file(self) -> Path:
        return self.plan.folder / "scores" / f"{self.record}.json"

    def edits(self) -> dict[str, list[str]]:
        """Return, by folder or file, the code that has changed since it made this entry's scores or weights."""
        if self.record:
            return {str(self.scores_file): code.changed(read_stored(self.scores_file).get("code"), self.config)}
        return reuse.edits_since(self.config, dataset_of(self.config))


def list_entries(plans: Sequence[Plan]) -> list[Entry]:
    entries: dict[tuple[str, str], Entry] = {}
    for plan in plans:
        for line in plan.stored["lines"]:
            row = line["row"] + (f" at {line['size']:,} items" if line["size"] else "")
            for key in (key for seed in line["runs"] for key in seed):
                config = plan.configs[key]
                seed = "" if config.model.name == "nearest" else f", seed {config.optimiser.seed}"
                name = plan.stored["name"]
                entries.setdefault((name, key), Entry(plan, key, config, f"{name}: {row}{seed}"))
    return list(entries.values())


def take_stored_scores(entries: Sequence[Entry]) -> None:
    """Fill the entries whose runs are not on this machine from the scores in their results folder."""
    for entry in entries:
        if not entry.run.trained.exists():
            entry.record = find_stored(entry.plan.folder, entry.config, dataset_of(entry.config)) or ""


def score(entries: Sequence[Entry], job: Job, problem: str, scorer: Scorer) -> str:
    """Score and store the entries of a job that has ended. Return why it failed, if it did."""
    for entry in entries:
        config = entry.config
        if entry.record or config not in job.configs:
            continue
        try:
            if not problem and not job.run.decoded(config).lacking(config.runtime.splits):
                scores = score_run(job.run, config, dataset_of(config), config.runtime.splits, scorer)
                entry.record = store_scores(entry.plan.folder, job.run, config, dataset_of(config), scores)
        except (UserError, OSError) as error:
            problem = str(error)
        if problem:
            entry.problem = f"a run failed: {problem.rstrip('.')}"
    return problem


def _measured_notes(entries: Sequence[Entry]) -> list[str]:
    """Say what a line's runs found out about their curriculum."""
    records = [read_stored(entry.scores_file) for entry in entries if entry.record]
    shares = [record["setup"]["estimated_share"] for record in records if "estimated_share" in record["setup"]]
    notes = [f"The easy share was estimated at {sum(shares) / len(shares):.2f}."] if shares else []
    unscored = max((record["setup"].get("unscored", 0) for record in records), default=0)
    if unscored and is_own_difficulty(entries[0].config.curriculum.difficulty):
        notes.append(f"{unscored} training captions or words have no score, and are never easy.")
    return notes


def finish_plan(plan: Plan, entries: Sequence[Entry]) -> None:
    """Name each run's stored scores in the plan, say what failed and what other code made, and store it."""
    own = {entry.key: entry for entry in entries if entry.plan is plan}
    for line in plan.stored["lines"]:
        notes = _measured_notes([own[key] for seed in line["runs"] for key in seed])
        line["note"] = " ".join(filter(None, [line["note"], *notes]))
        line["runs"] = [[own[key].record or key for key in seed] for seed in line["runs"]]
    plan.stored["problems"] = {key: entry.problem for key, entry in own.items() if not entry.record}
    edits = {place: files for entry in own.values() if entry.record for place, files in entry.edits().items()}
    if any(edits.values()):
        plan.stored["notes"].append(f"Made with --reuse: {reuse.describe(edits)}")
    write_plan(plan.folder, plan.stored)
