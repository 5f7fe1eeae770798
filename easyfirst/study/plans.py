"""A plan is a table with the runs behind each line named. With those runs' scores, it rebuilds the table."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NotRequired, TypedDict

from easyfirst.config import Config
from easyfirst.study.table_specs import Claim

FORMAT = 2
QUOTED = "quoted, not rerun"


class PlanLine(TypedDict):
    """One row at one training size."""

    row: str
    size: int | None
    note: str
    paper: dict[str, float]
    runs: list[list[str]]  # for each seed, the names of the runs whose mean is its value
    reason: str  # why it has no runs
    other_items: NotRequired[bool]  # it trains on other items than the nearest-neighbour baseline
    group: NotRequired[str]
    against: NotRequired[str]  # the row that it is compared with, if not the table's baseline
    floor: NotRequired[str]  # its nearest-neighbour baseline's row, if not the table's


class NearestRow(TypedDict):
    row: str
    metric: str  # on which the other rows are set against it


class StoredPlan(TypedDict):
    """plans/TABLE.json."""

    name: str
    title: str
    kind: str
    metrics: list[str]
    compare_on: str
    baseline: str
    claims: list[Claim]
    figures: list[str]
    format: int
    split: str
    data: str
    notes: list[str]
    saving_at: int | None
    lines: list[PlanLine]
    problems: dict[str, str]  # why runs failed, by name
    floor: NotRequired[NearestRow]
    margins: NotRequired[dict[str, float]]
    datasets: NotRequired[dict[str, str]]  # the fingerprint of each that its rows read, by name
    given_files: NotRequired[bool]  # its runs are a user's prediction files


@dataclass
class Plan:
    folder: Path
    stored: StoredPlan
    configs: dict[str, Config] = field(default_factory=dict)  # of the runs that its lines name
    unreached: frozenset[str] = frozenset()  # the keys of the command line that none of its rows takes
