"""A plan is a table with the runs behind each line named. With those runs' scores, it rebuilds the table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from easyfirst import scoring
from easyfirst.config import FLOOR, PLACES, Config, load_config
from easyfirst.data.dataset import Dataset, is_prepared
from easyfirst.data.readers.words import find_norms
from easyfirst.errors import UserError
from easyfirst.runs import run_name
from easyfirst.study.table_specs import Claim, Overrides, RowSpec, TableSpec

FORMAT = 1
QUOTED = "quoted, not rerun"
FLOOR_ROW = "Nearest (floor)"
_FLOOR_NOTE = "Trains nothing: the most central caption of the {} nearest training items."


class PlanLine(TypedDict):
    """One row at one training size."""

    row: str
    size: int | None
    note: str
    paper: dict[str, float]
    runs: list[list[str]]  # for each seed, the names of the runs whose mean is its value
    reason: str  # why it has no runs
    other_items: NotRequired[bool]  # it trains on other items than the floor, and so is not set against it


class Floor(TypedDict):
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
    floor: NotRequired[Floor]


@dataclass
class Plan:
    folder: Path
    stored: StoredPlan
    configs: dict[str, Config] = field(default_factory=dict)


@dataclass
class Request:
    """What a sweep asks of all its tables. `overrides` apply to every row, except where it sets the same key."""

    overrides: Mapping[str, Any]
    demo: bool = False
    seeds: int | None = None

    def base(self, spec: TableSpec) -> Config:
        return load_config(spec["config"], spec["set"] | dict(self.overrides), self.demo)

    def configs(self, spec: TableSpec, row: RowSpec, values: Overrides) -> list[Config]:
        """The runs that are averaged for one seed. A row with a dataset of its own keeps it, whatever data= says."""
        file = row.get("config") or spec["config"]
        overrides = dict(self.overrides)
        if load_config(file, demo=self.demo).data != load_config(spec["config"], demo=self.demo).data:
            overrides.pop("data", None)
        values = spec["set"] | overrides | row["set"] | values
        return [load_config(file, values | extra, self.demo) for extra in row["average"]]


def _notes(spec: TableSpec, request: Request, dataset: Dataset, split: str) -> list[str]:
    changed = ", ".join(f"{key}={value}" for key, value in request.overrides.items() if key not in (*PLACES, "norms"))
    notes = [str(spec.get("note") or ""), dataset.description["note"]]
    if dataset.demo:
        notes.insert(0, "Demo data: generated scenes and tiny models. These numbers say nothing about the papers.")
    if split == "val":
        notes.append("The validation split both picks the checkpoints and is reported.")
    if changed:
        notes.append(f"Settings changed for all rows: {changed}.")
    return [note for note in notes if note]


def _obstacle(config: Config) -> str:
    if not is_prepared(Path(config.data)):
        return f"there is no prepared dataset at {config.data}"
    try:
        if config.difficulty == "norms":
            find_norms(config.norms)
    except UserError as error:
        return str(error).rstrip(".")
    return ""


def _floor_metric(spec: TableSpec, demo: bool) -> str | None:
    """The score on which rows are set against the floor: the table's first that compares text with references."""
    if (
        spec["kind"] == "words"
        or not spec.get("floor", not demo)
        or any(row["name"] == FLOOR_ROW for row in spec["rows"])
    ):
        return None
    return next((name for name in (spec["compare_on"], *spec["metrics"]) if name.startswith(scoring.METRICS)), None)


def _floor_row(spec: TableSpec, request: Request) -> RowSpec:
    """It has the baseline's training items. No seed changes its one run, which stands beside every seed."""
    seeds = max(row.get("seeds", spec["seeds"]) for row in spec["rows"])
    note = _FLOOR_NOTE.format(request.base(spec).nearest_items)
    baseline = next(row for row in spec["rows"] if row["name"] == spec["baseline"])
    config = request.configs(spec, baseline, {})[0]
    same_items = {name: getattr(config, name) for name in ("subset", "subset_seed", "held_out", "held_out_after")}
    return RowSpec(name=FLOOR_ROW, set=same_items | {"model": FLOOR}, average=[{}], paper={}, seeds=seeds, note=note)


def _items(config: Config) -> tuple[int, int, int]:
    """What decides a run's training items."""
    return (
        config.subset,
        config.subset_seed if config.subset or config.held_out else 0,
        config.held_out and config.held_out_after,
    )


def _sizes(spec: TableSpec, demo: bool) -> Sequence[int | None]:
    """0 is the whole training set, and None leaves the size to the config."""
    sizes = (spec.get("demo_sizes") if demo else None) or spec.get("sizes")
    return sizes or [None]


def make_plan(spec: TableSpec, request: Request, results: Path, open_data: Callable[[str], Dataset] = Dataset) -> Plan:
    dataset = open_data(request.base(spec).data)
    if request.demo and not dataset.demo:
        raise UserError(f"--demo's tiny models on {dataset.folder} would pass for real results. Drop --demo or data=.")
    split = spec["split"] if dataset.existing([spec["split"]]) else "val"
    if not dataset.existing([split]):
        raise UserError(f"{dataset.folder} has no validation split, and a table needs one. Give it more items.")
    stored = StoredPlan(
        name=spec["name"],
        title=spec["title"],
        kind=spec["kind"],
        metrics=spec["metrics"],
        compare_on=spec["compare_on"],
        baseline=spec["baseline"],
        claims=spec["claims"],
        figures=spec["figures"],
        format=FORMAT,
        split=split,
        data="demo" if dataset.demo else dataset.name,
        notes=_notes(spec, request, dataset, split),
        saving_at=None if dataset.demo else spec.get("saving_at"),
        lines=[],
        problems={},
    )
    plan = Plan(results / stored["data"], stored)
    quoting = spec.get("quotes") == dataset.description["source"]
    metric = _floor_metric(spec, dataset.demo)
    floor = _floor_row(spec, request) if metric else None

    def line_of(row: RowSpec, size: int | None) -> PlanLine:
        paper = row["paper"].get(size, row["paper"].get(None, {})) if quoting else {}
        note = " ".join(str(text) for text in (row.get("note"), paper and row.get("paper_note")) if text)
        shown = dataset.description["items"]["train"] if size == 0 else size
        line = PlanLine(row=row["name"], size=shown, note=note, paper=paper, runs=[], reason=QUOTED)
        if row.get("quoted"):
            return line
        values = {"splits": [split], "out": ""} | ({} if size is None else {"subset": size})
        variants = [c.floor() if c.model == FLOOR else c for c in request.configs(spec, row, values)]
        line["reason"] = _obstacle(variants[0])
        if line["reason"]:
            return line
        floor_items = floor and _items(request.configs(spec, floor, values)[0])
        if floor_items and any(_items(variant) != floor_items for variant in variants):
            line["other_items"] = True
            line["note"] = f"{note} Trains on other items than the floor, so it is not set against it.".strip()
        seeds = request.seeds or (1 if dataset.demo else row.get("seeds", spec["seeds"]))
        for offset in range(spec["first_seed"], spec["first_seed"] + seeds):
            configs = [replace(variant, seed=variant.seed + offset) for variant in variants]
            named = {run_name(config, open_data(config.data)): config for config in configs}
            plan.configs |= named
            line["runs"].append(list(named))
        return line

    rows = [row for row in spec["rows"] if quoting or not row.get("quoted")]
    if metric and floor:
        stored["floor"] = Floor(row=FLOOR_ROW, metric=metric)
        rows.append(floor)
    for size in _sizes(spec, dataset.demo):
        stored["lines"] += [line_of(row, size) for row in rows if size != 0 or not row.get("subsets_only")]
    return plan
