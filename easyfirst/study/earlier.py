"""What a results folder already holds when a sweep writes to it: earlier tables, and earlier versions of the data."""

from __future__ import annotations

import itertools
from pathlib import Path

from easyfirst.errors import log
from easyfirst.io import read_json, write_json
from easyfirst.study.plans import Plan, StoredPlan
from easyfirst.study.stored import read_stored

_LATEST = "data.json"


def _runs(plan: StoredPlan) -> set[str]:
    return {name for line in plan["lines"] for seed in line["runs"] for name in seed}


def _make_way(plan: Plan, path: Path) -> None:
    """A comparison exists only as its plan, so an earlier one is kept. Any other table has its YAML."""
    earlier: StoredPlan = read_stored(path)
    dropped = _runs(earlier) - _runs(plan.stored) if earlier else set()
    if not any((plan.folder / "scores" / f"{name}.json").exists() for name in dropped):
        return
    name = plan.stored["name"]
    if not name.startswith("compare_"):
        log(f"This replaces an earlier {name} that had {len(dropped)} other runs. Their scores stay in {plan.folder}.")
        return
    for n in itertools.count(1):
        kept = path.with_stem(f"{name}_earlier{n}")
        if not kept.exists():
            write_json(kept, earlier | {"name": kept.stem, "title": f"{earlier['title']} (earlier comparison {n})"})
            log(f"The earlier comparison is kept as {kept.stem}.")
            return


def write_plan(plan: Plan, fingerprint: str) -> None:
    """`fingerprint` is that of the dataset for which the folder is named, as it now is, if it has one."""
    path = plan.folder / "plans" / f"{plan.stored['name']}.json"
    _make_way(plan, path)
    if fingerprint:
        plan.stored["fingerprint"] = fingerprint
        write_json(plan.folder / _LATEST, {"fingerprint": fingerprint})
    write_json(path, plan.stored)


def latest_fingerprint(folder: Path) -> str | None:
    """That of the data of the last sweep that wrote here."""
    return read_json(folder / _LATEST)["fingerprint"] if (folder / _LATEST).exists() else None


def is_outdated(folder: Path, plan: StoredPlan) -> bool:
    """Tell whether a later sweep in this folder used another version of one of the table's datasets."""
    return "fingerprint" in plan and latest_fingerprint(folder) not in (None, plan["fingerprint"])
