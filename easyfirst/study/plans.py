"""A plan is a table with the runs behind each line named. With those runs' scores, it rebuilds the table."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from easyfirst import metrics as scoring
from easyfirst.config import FLOOR, PLACES, Config, load_config
from easyfirst.data.dataset import Dataset, is_prepared
from easyfirst.data.readers.words import find_norms
from easyfirst.errors import UserError
from easyfirst.runs.names import run_name
from easyfirst.study.table_specs import Claim, Overrides, RowSpec, TableSpec, baselines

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
    same_as: NotRequired[str]  # an earlier row that trains alike, and whose runs it shares
    group: NotRequired[str]
    against: NotRequired[str]  # the row that it is compared with, if not the table's baseline
    floor: NotRequired[str]  # its floor's row, if not the table's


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
    margins: NotRequired[dict[str, float]]
    fingerprint: NotRequired[str]  # of the dataset for which its folder is named, which its rows need not use
    given_files: NotRequired[bool]  # its runs are a user's prediction files, of which one alone gets an interval too


@dataclass
class Plan:
    folder: Path
    stored: StoredPlan
    configs: dict[str, Config] = field(default_factory=dict)
    fingerprint: str = ""  # of the dataset for which the folder is named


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
    if spec.get("own_subsets"):
        notes.append("Each seed draws its own training subset.")
    if spec.get("grid") and split == "test":
        notes.append("To choose among a grid's settings, use --split val, and then score the choice alone on test.")
    if changed:
        notes.append(f"Settings changed for all rows: {changed}.")
    return [note for note in notes if note]


def _obstacle(config: Config) -> str:
    if not is_prepared(Path(config.data)):
        return f"there is no prepared dataset at {config.data}"
    if config.model == "language_model" and not importlib.util.find_spec("transformers"):
        return "the extra `language` is not installed (bash setup_env.sh report language)"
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


def _floor_rows(spec: TableSpec, request: Request) -> dict[str, RowSpec]:
    """For each row that others are compared with, the floor on its data and training items. Equal ones are one row.

    No seed changes a floor's run, so unless seeds draw their own subsets its one run stands beside them all.
    """
    rows = {row["name"]: row for row in spec["rows"]}
    against = baselines(spec["rows"], spec["baseline"])
    distinct: dict[object, RowSpec] = {}
    floors = {}
    for baseline in dict.fromkeys(against.values()):
        config = request.configs(spec, rows[baseline], {})[0]
        same = {name: getattr(config, name) for name in ("data", "subset", "subset_seed", "held_out", "held_out_after")}
        new = RowSpec(
            name=f"{FLOOR_ROW}, {rows[baseline].get('group', baseline)}" if distinct else FLOOR_ROW,
            set=same | {"model": FLOOR},
            average=[{}],
            paper={},
            seeds=1,
            note=_FLOOR_NOTE.format(request.base(spec).nearest_items),
        )
        floor = floors[baseline] = distinct.setdefault((config.data, _items(config)), new)
        seeds = [row.get("seeds", spec["seeds"]) for name, row in rows.items() if against[name] == baseline]
        floor["seeds"] = max(floor["seeds"], *seeds)
    return floors


def _seeded(config: Config, offset: int, own_subset: bool) -> Config:
    cut = own_subset and bool(config.subset or config.held_out)
    return replace(config, seed=config.seed + offset, subset_seed=config.subset_seed + offset * cut)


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


def merge_alike(plan: Plan, name_of: Callable[[Config], str]) -> None:
    """Give rows that train alike the same runs, and mark them. `name_of` names a run by what takes effect in it."""
    names = {name: name_of(config) for name, config in plan.configs.items()}
    first: dict[str, PlanLine] = {}
    for line in (line for line in plan.stored["lines"] if line["runs"]):
        other = first.setdefault(str([line["size"], [names[name] for name in line["runs"][0]]]), line)
        if other is not line:
            line["same_as"] = other["row"]
            line["runs"][: len(other["runs"])] = other["runs"][: len(line["runs"])]
            line["note"] = f"{line['note']} Trains exactly as {other['row']} does, and shares its runs.".strip()
    used = {name for line in plan.stored["lines"] for seed in line["runs"] for name in seed}
    plan.configs = {name: config for name, config in plan.configs.items() if name in used}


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
        margins=spec.get("margins", {}),
    )
    plan = Plan(results / stored["data"], stored, fingerprint=dataset.fingerprint)
    quoting = spec.get("quotes") == dataset.description["source"]
    metric = _floor_metric(spec, dataset.demo)
    floors = _floor_rows(spec, request) if metric else {}
    against = baselines(spec["rows"], spec["baseline"])

    def line_of(row: RowSpec, size: int | None) -> PlanLine:
        paper = row["paper"].get(size, row["paper"].get(None, {})) if quoting else {}
        note = " ".join(str(text) for text in (row.get("note"), paper and row.get("paper_note")) if text)
        shown = dataset.description["items"]["train"] if size == 0 else size
        line = PlanLine(row=row["name"], size=shown, note=note, paper=paper, runs=[], reason=QUOTED)
        floor = floors.get(against.get(row["name"], ""))
        if "group" in row:
            line["group"] = str(row["group"])
            line["against"] = against[row["name"]]
        if floor and floor["name"] != FLOOR_ROW:
            line["floor"] = floor["name"]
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
        seeds = request.seeds or (spec.get("demo_seeds", 1) if dataset.demo else row.get("seeds", spec["seeds"]))
        for offset in range(spec["first_seed"], spec["first_seed"] + seeds):
            configs = [_seeded(variant, offset, spec.get("own_subsets", False)) for variant in variants]
            named = {run_name(config, open_data(config.data)): config for config in configs}
            plan.configs |= named
            line["runs"].append(list(named))
        return line

    rows = [row for row in spec["rows"] if quoting or not row.get("quoted")]
    if metric:
        stored["floor"] = Floor(row=FLOOR_ROW, metric=metric)
        rows += {floor["name"]: floor for floor in floors.values()}.values()
    for size in _sizes(spec, dataset.demo):
        stored["lines"] += [line_of(row, size) for row in rows if size != 0 or not row.get("subsets_only")]
    return plan
