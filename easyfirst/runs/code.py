"""Which code made a run. A run's identity leaves the code out, so a difference is reported instead."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from easyfirst.config import SCRIPTS
from easyfirst.data import batches
from easyfirst.io import digest, file_digest

_PATTERNS = (
    "models.py",
    "curricula.py",
    "concreteness.py",
    "train.py",
    "evaluate.py",
    "baselines/*.py",
    "easyfirst/runs/*.py",
)


def _digests() -> dict[str, str]:
    files = {str(file.relative_to(SCRIPTS)): file for pattern in _PATTERNS for file in sorted(SCRIPTS.glob(pattern))}
    files["easyfirst/data/batches.py"] = Path(batches.__file__)
    return {name: file_digest(file)[:8] for name, file in files.items()}


# A digest of each file that decides what a run learns and writes. It is taken on import, so that it
# describes the code that this process runs, even if a file is edited meanwhile.
CODE = _digests()
_OWN: dict[str, str] = {}  # the same for each model of the user's that this process has imported


def record_own(model: str, files: Iterable[Path]) -> None:
    _OWN[model] = digest([file_digest(file) for file in sorted(files)])[:8]


def code_of(model: str) -> dict[str, str]:
    return CODE | ({model: _OWN[model]} if model in _OWN else {})


def changed_files(recorded: Mapping[str, str]) -> list[str]:
    """Those of a run's files that are now different. A file that is new cannot have shaped the run."""
    now = CODE | {name: _OWN.get(name, then) for name, then in recorded.items() if ":" in name}
    return [name for name, then in recorded.items() if now.get(name) != then]


def staleness(records: Mapping[str, Mapping[str, str] | None]) -> str:
    """What to say of some runs, given each one's recorded code by name. Empty if none differs."""
    changed = {name: changed_files(recorded or {}) for name, recorded in records.items()}
    files = sorted({file for files in changed.values() for file in files})
    count = sum(map(bool, changed.values()))
    runs = "1 run was" if count == 1 else f"{count} runs were"
    return f"{runs} made by other code: {', '.join(files)} changed since." if files else ""
