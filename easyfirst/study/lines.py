"""The lines of a table: each metric's value for each seed, read from the stored scores."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from easyfirst.io import Array
from easyfirst.metrics.registry import lookup
from easyfirst.study.plans import PlanLine, StoredPlan
from easyfirst.study.statistics import replicates
from easyfirst.study.stored import RunRecord

UNFINISHED = "a run has not finished"


@dataclass
class Cell:
    """One metric of one line."""

    values: dict[int, Array] = field(default_factory=dict)  # by seed: the score, then the score on each resample
    runs: dict[int, Hashable] = field(default_factory=dict)  # by seed: equal only where the runs are the same
    reason: str = ""  # why a seed, or every seed, has no value
    items: set[Hashable] = field(default_factory=set)  # what was scored, in which words and at which step
    references: set[str] = field(default_factory=set)  # of the runs that recorded theirs

    @property
    def n(self) -> int:
        """Count the distinct runs: one that no seed changes may stand for every seed."""
        return len(set(self.runs.values()))

    @property
    def mean(self) -> float | None:
        return float(self.stack(list(self.values))[:, 0].mean()) if self.values else None

    @property
    def std(self) -> float | None:
        return float(self.stack(list(self.values))[:, 0].std(ddof=1)) if self.n > 1 else None

    def stack(self, seeds: Sequence[int]) -> Array:
        """Return (seeds, 1 + resamples) values."""
        return np.stack([self.values[seed] for seed in seeds])


@dataclass
class Line:
    """One row at one training size."""

    row: str
    size: int | None
    note: str
    paper: dict[str, float]
    runs: list[list[str]]  # for each seed, the score records whose mean is its value
    cells: dict[str, Cell]
    against: str = ""  # the row that it is compared with; empty for a nearest-neighbour baseline
    group: str = ""

    @property
    def name(self) -> str:
        return f"{self.row} at {self.size:,} items" if self.size else self.row


def same_items(cells: Sequence[Cell]) -> bool:
    items = {scored for cell in cells for scored in cell.items}
    references = {digest for cell in cells for digest in cell.references}
    return len(items) <= 1 and len(references) <= 1


def shared_seeds(cells: Sequence[Cell]) -> list[int]:
    return sorted(set.intersection(*(set(cell.values) for cell in cells))) if cells else []


def _cost(record: RunRecord, metric: str) -> float | None:
    """Return a recorded cost, or None. Times include validation, and the training before a self-critical stage."""
    amounts = {
        "parameters": (record.get("setup", {}).get("parameters"), 1e6),
        "minutes": (record.get("seconds"), 60),
        "cpu_minutes": (record.get("cpu_seconds"), 60),
    }
    amount, unit = amounts.get(metric, (None, 1))
    return None if amount is None else amount / unit


def _identity(name: str, record: Mapping[str, Any], split: str) -> Hashable:
    """Identify a run by its weights and predictions or, if it did not record them, by its name."""
    digests = (record.get("weights"), record["splits"][split].get("predictions"))
    return digests if all(digests) else name


def _scored(record: RunRecord, metric: str, split: str) -> Hashable:
    scores = record["splits"][split]
    settings = record["settings"]
    step = (settings["stage1_epochs"], settings["epochs"]) if metric.startswith("early_") else None
    return scores["ids"], "own-words" in scores["signature"], step


def read_cell(line: PlanLine, name: str, plan: StoredPlan, records: Mapping[str, RunRecord]) -> Cell:
    """Read the metric of this name for every seed whose runs all have it."""
    metric = lookup(name)
    split = plan["split"]
    cell = Cell(reason=line["reason"])
    for seed, runs in enumerate(line["runs"]):
        found = []
        for run in runs:
            scores = records[run].get("splits", {}).get(split)
            problem = plan["problems"].get(run, UNFINISHED)
            if problem != UNFINISHED or scores is None:  # stored scores outlive their run's folder
                cell.reason = problem
            elif (cost := _cost(records[run], name)) is not None:
                found.append(replicates(cost))
            elif name not in scores["values"]:
                cell.reason = scores["missing"].get(name, f"these runs measure no {name}")
            else:
                items = scores["items"].get(metric.items_key)
                found.append(replicates(scores["values"][name], items, metric.bleu_order))
                cell.items.add(_scored(records[run], name, split))
                cell.references |= {scores.get("references", "")} - {""}
        if len(found) == len(runs):
            cell.values[seed] = np.mean(found, 0)
            cell.runs[seed] = tuple(_identity(run, records[run], split) for run in runs)
    return cell
