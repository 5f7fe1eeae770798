"""Which files each item of an unfinished dataset came from, so that preparing resumes only if they are unchanged."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

NAME = "inputs.jsonl"


def _stamp(path: Path) -> list[int] | None:
    if not path.exists():
        return None
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]


class Entry(NamedTuple):
    kept: bool  # false if the item was left out
    stamps: dict[str, list[int] | None]  # by path, the size and the time of the last change

    @property
    def changed(self) -> bool:
        return any(_stamp(Path(path)) != stamp for path, stamp in self.stamps.items())


def entry_line(kept: bool, files: Iterable[Path | None]) -> str:
    return json.dumps(Entry(kept, {str(file.absolute()): _stamp(file) for file in files if file})) + "\n"


def read_entries(folder: Path, count: int) -> list[Entry]:
    """Those of the first `count` items. The file is cut back to them, as the arrays are."""
    path = folder / NAME
    lines = path.read_text().splitlines(keepends=True)[:count] if path.exists() else []
    path.write_text("".join(lines))
    return [Entry(*json.loads(line)) for line in lines if line.endswith("\n")]
