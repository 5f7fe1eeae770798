"""What a results folder already holds when a table is written to it: earlier tables, and other people's files."""

from __future__ import annotations

import itertools
from pathlib import Path

from easyfirst import migrate
from easyfirst.errors import log
from easyfirst.io import locked, read_json, refuse_existing, write_json
from easyfirst.study.plans import StoredPlan
from easyfirst.study.stored import read_stored


def check_destination(folder: Path, name: str) -> None:
    """Stop if writing this table would replace a file that no stored table of the folder accounts for."""
    files = [] if (folder / "plans" / f"{name}.json").exists() else [f"{name}.csv", f"latex/{name}.tex"]
    if not any((folder / "plans").glob("*.json")):
        files += ["claims.csv", "report.html", "latex/all_tables.tex", "data.json"]
    refuse_existing([folder / file for file in files], "Give another folder with --results.")


def _cells(folder: Path, plan: StoredPlan) -> set[tuple[object, ...]]:
    """List the stored scores that a table shows, each with its place."""
    return {
        (plan["split"], line["row"], line["size"], name)
        for line in plan["lines"]
        for seed in line["runs"]
        for name in seed
        if (folder / "scores" / f"{name}.json").exists()
    }


def _keep(folder: Path, earlier: StoredPlan) -> None:
    names = (f"{earlier['name']}_earlier{n}" for n in itertools.count(1))
    name = next(name for name in names if not any(folder.glob(f"**/{name}.*")))
    write_json(folder / "plans" / f"{name}.json", earlier | {"name": name, "title": f"{earlier['title']} (earlier)"})
    log(f"The earlier {earlier['name']} showed other runs, and is kept as {name}.")


def _latest_datasets(folder: Path) -> dict[str, str]:
    """Return each dataset's fingerprint as of the last sweep that used it here."""
    file = folder / "data.json"
    return migrate.latest_datasets(read_json(file), folder) if file.exists() else {}


def write_plan(folder: Path, plan: StoredPlan) -> None:
    """Store a plan. An earlier one of that name is kept under another, unless this one shows all that it showed."""
    path = folder / "plans" / f"{plan['name']}.json"
    with locked(folder / ".lock"):
        check_destination(folder, plan["name"])
        earlier: StoredPlan = read_stored(path)
        if earlier and not _cells(folder, earlier) <= _cells(folder, plan):
            _keep(folder, earlier)
        write_json(path, plan)
        if "datasets" in plan:
            write_json(folder / "data.json", _latest_datasets(folder) | plan["datasets"])


def is_outdated(folder: Path, plan: StoredPlan) -> bool:
    """Tell whether a later sweep in this folder used another version of one of the table's datasets."""
    latest = _latest_datasets(folder)
    return any(latest.get(name, then) != then for name, then in plan.get("datasets", {}).items())
