"""From a table to its plan: a line for each row and size, with a run for each seed."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from pathlib import Path

from easyfirst import migrate
from easyfirst.config import Config
from easyfirst.data.dataset import Dataset, is_prepared
from easyfirst.data.readers.words import find_norms
from easyfirst.errors import UserError
from easyfirst.io import digest
from easyfirst.metrics.registry import TEXT_METRICS
from easyfirst.runs.names import decoding_settings, run_name
from easyfirst.runs.splits import splits_of
from easyfirst.study.jobs import dataset_of
from easyfirst.study.plans import FORMAT, QUOTED, NearestRow, Plan, PlanLine, StoredPlan
from easyfirst.study.requests import Request, Table, describe_changes
from easyfirst.study.table_specs import RowSpec, TableSpec

NEAREST = "Nearest (floor)"
_TRAINING_ITEMS = (
    "data",
    "val_share",
    "subset",
    "subset_seed",
    "held_out",
    "held_out_after",
    "captions_kept",
    "wrong_captions",
    "wrong_from",
)


def _obstacle(config: Config) -> str:
    """Say why a row cannot run here, if it lacks something that the other rows do not need."""
    if not is_prepared(Path(config.data.folder)):
        return f"there is no prepared dataset at {config.data.folder}"
    if config.model.name == "language_model" and not importlib.util.find_spec("transformers"):
        return "the extra `language` is not installed (bash setup_env.sh report language)"
    try:
        if config.curriculum.difficulty == "norms":
            find_norms(config.curriculum.norms)
    except UserError as error:
        return str(error).rstrip(".")
    return ""


def _items(config: Config) -> tuple[object, ...]:
    """Return what decides a run's training items within its dataset."""
    keys = config.data
    is_cut = keys.subset or keys.held_out
    subset = (keys.subset, keys.subset_seed if is_cut else 0, keys.held_out and keys.held_out_after)
    return keys.val_share, subset, keys.captions_kept, keys.wrong_captions, keys.wrong_from


def _is_papers_split(spec: TableSpec, dataset: Dataset, split: str) -> bool:
    return spec.quotes == migrate.source_of(dataset.description) and split == spec.split


def _nearest_metric(spec: TableSpec, demo: bool) -> str | None:
    """Choose the score on which rows are set against the nearest-neighbour baseline, if the table has one."""
    wanted = not demo if spec.floor is None else spec.floor
    if spec.kind == "words" or not wanted or any(row.name == NEAREST for row in spec.rows):
        return None
    return next((name for name in (spec.compare_on, *spec.metrics) if name.startswith(TEXT_METRICS)), None)


def _nearest_rows(table: Table, request: Request) -> dict[str, RowSpec]:
    """Make, for each baseline row, the nearest-neighbour baseline on its training items. Equal ones are one row."""
    spec = table.spec
    distinct: dict[object, RowSpec] = {}
    found = {}
    for baseline in (row for row in spec.rows if spec.baseline_of(row.name) == row.name):
        config = request.configs(table, baseline, {})[0]
        name = f"{NEAREST}, {baseline.group or baseline.name}" if distinct else NEAREST
        keys = {key: config.flat()[key] for key in _TRAINING_ITEMS} | {"model": "nearest"}
        row = distinct.setdefault((config.data.folder, _items(config)), RowSpec(name=name, set=keys, seeds=1))
        neighbours = request.configs(table, row, {})[0].options["nearest_items"]
        row.note = f"Trains nothing: the most central caption of the {neighbours} nearest training items."
        # Its one run stands beside every seed of the others, unless each seed has its own subset.
        seeds = [each.seeds or spec.seeds for each in spec.rows if spec.baseline_of(each.name) == baseline.name]
        row.seeds = max(row.seeds or 1, *seeds)
        found[baseline.name] = row
    return found


def _seeded(config: Config, offset: int, own_subset: bool) -> Config:
    is_cut = own_subset and bool(config.data.subset or config.data.held_out)
    seed = config.optimiser.seed + offset * bool(config.model.name != "nearest" or config.data.wrong_captions)
    return config.replace(seed=seed, subset_seed=config.data.subset_seed + offset * is_cut)


def _notes(table: Table, dataset: Dataset, split: str, splits_note: str, changes: str) -> list[str]:
    notes = {
        "Demo data: generated scenes and tiny models. These numbers say nothing about the papers.": dataset.demo,
        table.spec.note: True,
        dataset.description["note"]: True,
        splits_note: True,
        "The validation split both picks the checkpoints and is reported.": split == "val",
        "This is a grid of settings. Choose from it, and then score the choice alone on test.": table.is_grid,
        "Each seed draws its own training subset.": table.spec.own_subsets,
        changes: True,
    }
    return [note for note, holds in notes.items() if note and holds]


def _line(
    plan: Plan, table: Table, request: Request, row: RowSpec, size: int | None, nearest: RowSpec | None
) -> PlanLine:
    """Make a line, and add its runs to the plan."""
    spec = table.spec
    split = plan.stored["split"]
    values = {"splits": (split,)} | ({} if size is None else {"subset": size})
    variants = request.configs(table, row, values)
    obstacle = QUOTED if row.quoted else _obstacle(variants[0])
    dataset = dataset_of(request.base(table) if obstacle else variants[0])

    paper = spec.printed(row, size) if _is_papers_split(spec, dataset, split) else {}
    notes = [row.note, row.paper_note if paper else ""]
    shown_size = len(splits_of(variants[0], dataset).train) if size == 0 else size
    line = PlanLine(row=row.name, size=shown_size, note="", paper=paper, runs=[], reason=obstacle)
    if row.group:
        line["group"] = row.group
        line["against"] = spec.baseline_of(row.name)
    if nearest and nearest.name != NEAREST:
        line["floor"] = nearest.name
    if nearest and any(_items(each) != _items(request.configs(table, nearest, values)[0]) for each in variants):
        line["other_items"] = True
        notes.append("Trains on other items than the nearest-neighbour baseline, so it is not set against it.")
    line["note"] = " ".join(filter(None, notes))

    seeds = request.seeds or ((spec.demo_seeds or 1) if dataset.demo else row.seeds or spec.seeds)
    for offset in range(spec.first_seed, spec.first_seed + (0 if obstacle else seeds)):
        configs = [_seeded(each, offset, spec.own_subsets) for each in variants]
        named = {f"{run_name(each, dataset_of(each))}-{digest(decoding_settings(each))[:4]}": each for each in configs}
        plan.configs |= named
        line["runs"].append(list(named))
    return line


def make_plan(table: Table, request: Request, results: Path) -> Plan:
    spec = table.spec
    base = request.base(table)
    dataset = dataset_of(base)
    if request.demo and not dataset.demo:
        raise UserError(f"--demo's tiny models on {dataset.folder} would pass for real results. Drop --demo or data=.")
    split = "val" if table.is_grid else request.split or spec.split
    splits = splits_of(base, dataset)
    if not len(splits.items(split)):
        remedy = "Prepare it with one, or add --split val" if len(splits.val) else "Give it more items"
        raise UserError(f"{dataset.folder} has no {split} split to score {table.name} on. {remedy}.")

    metric = _nearest_metric(spec, dataset.demo)
    nearest = _nearest_rows(table, request) if metric else {}
    nearest_rows = list({row.name: row for row in nearest.values()}.values())
    rows = [row for row in spec.rows if not row.quoted or _is_papers_split(spec, dataset, split)]
    trained = [row for row in rows if not row.quoted]
    exceptions = request.exceptions(table, [*trained, *nearest_rows])
    changes = describe_changes(request.overrides, exceptions, [row.name for row in trained])
    stored = StoredPlan(
        name=table.name,
        title=spec.title or table.name,
        kind=spec.kind,
        metrics=spec.metrics,
        compare_on=spec.compare_on,
        baseline=spec.baseline,
        claims=spec.stated_claims(),
        figures=list(spec.figures),
        format=FORMAT,
        split=split,
        data="demo" if dataset.demo else dataset.name,
        notes=_notes(table, dataset, split, splits.note, changes),
        saving_at=None if dataset.demo else spec.saving_at,
        lines=[],
        problems={},
        margins=spec.margins,
    )
    if metric:
        stored["floor"] = NearestRow(row=NEAREST, metric=metric)
    unreached = [name for name, others in exceptions.items() if len(others) == len(trained) + len(nearest_rows)]
    plan = Plan(results / stored["data"], stored, unreached=frozenset(unreached))

    sizes: Sequence[int | None] = request.sizes(table) or [None]
    for size in sizes:  # 0 is the whole training set, and None leaves the size to the config
        for row in rows:
            if size != 0 or not row.subsets_only:
                stored["lines"].append(_line(plan, table, request, row, size, nearest.get(spec.baseline_of(row.name))))
        stored["lines"] += [_line(plan, table, request, row, size, None) for row in nearest_rows]
    stored["datasets"] = {each.name: each.fingerprint for each in map(dataset_of, plan.configs.values())}
    return plan
