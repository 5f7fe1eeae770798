"""easyfirst.compare: the table, verdicts and report for anyone's predictions."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from easyfirst.report import build
from easyfirst.report.formats import claim_columns, line_columns, terminal
from easyfirst.study import systems as study
from easyfirst.study.verdicts import Table


@dataclass
class Compared:
    """`rows` and `verdicts` have the columns of the table's CSV and of claims.csv. It prints as the table."""

    rows: list[dict[str, Any]]
    verdicts: list[dict[str, Any]]
    report: Path
    text: str

    def __str__(self) -> str:
        return self.text

    def plain(self) -> dict[str, Any]:
        return {"rows": self.rows, "verdicts": self.verdicts, "report": str(self.report)}


def _files(given: Any, stem: Path) -> list[Path]:
    """Each is a path, or what the JSON file would hold. A list of COCO's entries is one file's content."""
    entries = isinstance(given, list) and bool(given) and isinstance(given[0], Mapping) and "caption" in given[0]
    paths = []
    for n, each in enumerate(given if isinstance(given, list | tuple) and not entries else [given]):
        paths.append(Path(each) if isinstance(each, str | Path) else stem.with_name(f"{stem.name}{n}.json"))
        if not isinstance(each, str | Path):
            paths[-1].write_text(json.dumps(each))
    return paths


def _without_nan(columns: dict[str, Any]) -> dict[str, Any]:
    return {name: value if value == value else None for name, value in columns.items()}


def compare(
    systems: Mapping[str, Any],
    references: Any,
    results: str | Path = "results/systems",
    protocol: str | None = None,
    metric: str = "cider",
    margin: float | None = None,
) -> Compared:
    """`systems` maps each name to its predictions, one for each seed. The first system is the baseline.

    Predictions and references are files, or their contents, such as {id: caption} and {id: [captions]}.
    """
    folder = Path(results)
    with tempfile.TemporaryDirectory() as scratch:
        files = {
            str(name): _files(seeds, Path(scratch, f"system{n}-seed"))
            for n, (name, seeds) in enumerate(systems.items())
        }
        plan = study.store(files, _files(references, Path(scratch, "references")), folder, protocol, metric, margin)
    table = Table(folder, plan)
    rows = [_without_nan(line_columns(table, line)) for line in table.lines]
    verdicts = [_without_nan(claim_columns(verdict, plan["data"])) for verdict in table.verdicts()]
    return Compared(rows, verdicts, build(folder), terminal(table))
