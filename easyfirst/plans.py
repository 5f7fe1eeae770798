"""A plan is a table with the runs behind each line named. With those runs' scores, it rebuilds the table."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from easyfirst import scoring
from easyfirst.config import FLOOR, PLACES, Config, load_config
from easyfirst.dataset import Dataset, is_prepared
from easyfirst.errors import UserError
from easyfirst.readers.words import find_norms
from easyfirst.runs import run_name
from easyfirst.tables import Spec

FORMAT = 1
QUOTED = "quoted, not rerun"
FLOOR_ROW = "Nearest (floor)"
_FLOOR_NOTE = "Trains nothing: the most central caption of the {} nearest training items."


@dataclass
class Plan:
    folder: Path
    stored: dict[str, Any]
    configs: dict[str, Config] = field(default_factory=dict)


@dataclass
class Request:
    """What a sweep asks of all its tables. `overrides` apply to every row, except where it sets the same key."""

    overrides: Mapping[str, Any]
    demo: bool = False
    seeds: int | None = None

    def base(self, spec: Spec) -> Config:
        return load_config(spec["config"], spec["set"] | dict(self.overrides), self.demo)

    def configs(self, spec: Spec, row: Spec, values: dict[str, Any]) -> list[Config]:
        """The runs that are averaged for one seed. A row with a dataset of its own keeps it, whatever data= says."""
        file, overrides = row.get("config") or spec["config"], dict(self.overrides)
        if load_config(file, demo=self.demo).data != load_config(spec["config"], demo=self.demo).data:
            overrides.pop("data", None)
        values = spec["set"] | overrides | row["set"] | values
        return [load_config(file, values | extra, self.demo) for extra in row["average"]]


def _notes(spec: Spec, request: Request, dataset: Dataset, split: str) -> list[str]:
    changed = ", ".join(f"{key}={value}" for key, value in request.overrides.items() if key not in (*PLACES, "norms"))
    notes = [
        "Demo data: generated scenes and tiny models. These numbers say nothing about the papers." * dataset.demo,
        str(spec.get("note") or ""),
        dataset.description["note"],
        "The validation split both picks the checkpoints and is reported." * (split == "val"),
        changed and f"Settings changed for all rows: {changed}.",
    ]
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


def _floor_metric(spec: Spec, demo: bool) -> str | None:
    """The score on which rows are set against the floor: the table's first that compares text with references."""
    if (
        spec["kind"] == "words"
        or not spec.get("floor", not demo)
        or any(row["name"] == FLOOR_ROW for row in spec["rows"])
    ):
        return None
    return next((name for name in (spec["compare_on"], *spec["metrics"]) if name.startswith(scoring.METRICS)), None)


def make_plan(spec: Spec, request: Request, results: Path, open_data: Callable[[str], Dataset] = Dataset) -> Plan:
    dataset = open_data(request.base(spec).data)
    if request.demo and not dataset.demo:
        raise UserError(f"--demo's tiny models on {dataset.folder} would pass for real results. Drop --demo or data=.")
    split = spec["split"] if dataset.existing([spec["split"]]) else "val"
    if not dataset.existing([split]):
        raise UserError(f"{dataset.folder} has no validation split, and a table needs one. Give it more items.")
    kept = ("name", "title", "kind", "metrics", "compare_on", "baseline", "claims", "figures")
    stored: Spec = {name: spec[name] for name in kept} | {
        "format": FORMAT,
        "split": split,
        "data": "demo" if dataset.demo else dataset.name,
        "notes": _notes(spec, request, dataset, split),
        "saving_at": None if dataset.demo else spec.get("saving_at"),
        "lines": [],
        "problems": {},
    }
    result, quoting = Plan(results / stored["data"], stored), spec.get("quotes") == dataset.description["source"]

    def line(row: Spec, size: int | None) -> dict[str, Any]:
        paper = row["paper"].get(size, row["paper"].get(None, {})) if quoting else {}
        note = " ".join(str(text) for text in (row.get("note"), paper and row.get("paper_note")) if text)
        shown = dataset.description["items"]["train"] if size == 0 else size
        entry = {"row": row["name"], "size": shown, "note": note, "paper": paper}
        if row.get("quoted"):
            return entry | {"runs": [], "reason": QUOTED}
        variants = request.configs(
            spec, row, {"splits": [split], "out": ""} | ({} if size is None else {"subset": size})
        )
        variants = [variant.floor() if variant.model == FLOOR else variant for variant in variants]
        if reason := _obstacle(variants[0]):
            return entry | {"runs": [], "reason": reason}
        count, runs = request.seeds or (1 if dataset.demo else row.get("seeds", spec["seeds"])), []
        for n in range(spec["first_seed"], spec["first_seed"] + count):
            named = {run_name(c, open_data(c.data)): c for c in (replace(v, seed=v.seed + n) for v in variants)}
            result.configs |= named
            runs.append(list(named))
        return entry | {"runs": runs, "reason": ""}

    rows_and_floor = list(spec["rows"])
    metric = _floor_metric(spec, dataset.demo)
    if metric:
        stored["floor"] = {"row": FLOOR_ROW, "metric": metric}
        seeds = max(row.get("seeds", spec["seeds"]) for row in spec["rows"])  # one run stands beside every seed
        note = _FLOOR_NOTE.format(request.base(spec).nearest_items)
        rows_and_floor.append(
            {"name": FLOOR_ROW, "set": {"model": FLOOR}, "average": [{}], "paper": {}, "seeds": seeds, "note": note}
        )

    for size in (dataset.demo and spec.get("demo_sizes")) or spec.get("sizes") or [None]:
        rows = [
            row
            for row in rows_and_floor
            if (size != 0 or not row.get("subsets_only")) and (quoting or not row.get("quoted"))
        ]
        stored["lines"] += [line(row, size) for row in rows]
    return result
