"""The import paths of earlier releases, which keep working."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# An old module of easyfirst, and where its contents are now. The modules of an old package move with it.
MOVED: dict[str, tuple[str, ...]] = {
    "batches": ("data.batches",),
    "columns": ("data.columns",),
    "dataset": ("data.dataset",),
    "demo": ("data.demo",),
    "download": ("data.download",),
    "extraction": ("data.media.extraction",),
    "java": ("scoring.java",),
    "language": ("data.language", "scoring.recall"),
    "media": ("data.media.decoding", "data.media.weights"),
    "metrics": ("scoring.predictions", "runs.scores"),
    "plans": ("study.plans",),
    "pool": ("study.workers",),
    "readers": ("data.readers",),
    "records": ("study.stored",),
    "results": ("study.verdicts",),
    "retrieval": ("scoring.retrieval",),
    "slurm": ("study.slurm",),
    "sources": ("data.sources",),
    "statistics": ("study.statistics",),
    "tables": ("study.table_specs",),
    "text": ("data.text",),
    "validation": ("scoring.validation",),
    "writer": ("data.writer",),
}


def _homes(name: str) -> list[str]:
    package, _, inner = name.partition(".")
    first, dot, rest = inner.partition(".")
    return [f"easyfirst.{home}{dot}{rest}" for home in MOVED.get(first, ()) if package == "easyfirst"]


class Aliases(MetaPathFinder, Loader):
    """A module that moved whole is the same object under both names. One that was split shows all its parts."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if _homes(name) else None

    def exec_module(self, module: ModuleType) -> None:
        homes = [importlib.import_module(home) for home in _homes(module.__name__)]
        if len(homes) == 1:
            sys.modules[module.__name__] = homes[0]
            return
        for home in homes:
            public: dict[str, Any] = {name: value for name, value in vars(home).items() if not name.startswith("__")}
            vars(module).update(public)
