"""Finding a video dataset's files in the folders that the released archives unpack into.

The archives of ActivityNet and YouCook2 often lie side by side, under names that differ from one
project to the next. So a folder counts when it holds files named for the dataset's own videos.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from easyfirst.data.items import Tally
from easyfirst.errors import UserError

DEPTH = 6  # folders below the source that are searched
_MARKS = {"activitynet": r"(?<![a-z])anet|activitynet", "youcook2": r"yc2|youcook"}  # how paths name each dataset
_USUAL = ("features", "anet_trainval", "yc2_trainval", "c3d_env", "c3d_agent", "lang_feature", "sent_feature")


def aliases(name: object) -> tuple[str, str, str]:
    """Spell an id as it is, then without and with ActivityNet's prefix. One real YouCook2 id starts with v_ itself."""
    return str(name), str(name).removeprefix("v_"), f"v_{name}"


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each folder with the names of its files, shallowest first. A folder that links lead to twice comes once."""
    level = [root]
    seen = {root.resolve()}
    for _ in range(DEPTH + 1):
        below = []
        for folder in level:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            entries = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
            yield folder, [entry.name for entry in entries if entry.is_file()]
            for child in (Path(entry.path) for entry in entries if entry.is_dir()):
                if child.resolve() not in seen and os.access(child, os.R_OK | os.X_OK):
                    seen.add(child.resolve())
                    below.append(child)
        level = below


class Archive:
    """The files under one folder, as far as they belong to a dataset. Without `ids`, every file does."""

    def __init__(self, root: Path, dataset: str = "", ids: Iterable[object] | None = None) -> None:
        self.root = root
        self.folders = dict(_walk(root)) if root.is_dir() else {}
        self.names = None if ids is None else {alias for name in ids for alias in aliases(name)}
        self.foreign = [mark for name, mark in _MARKS.items() if dataset in _MARKS and name != dataset]

    def own(self, paths: list[Path]) -> list[Path]:
        """Keep those of the paths that do not name the other dataset; all of them if each one does."""

        def is_foreign(path: Path) -> bool:
            return any(re.search(mark, str(path.relative_to(self.root)).lower()) for mark in self.foreign)

        return [path for path in paths if not is_foreign(path)] or paths

    def named(self, pattern: str) -> list[Path]:
        """List the files whose whole name matches, in any letter case."""
        found = [folder / name for folder, names in self.folders.items() for name in names]
        return self.own([path for path in found if re.fullmatch(pattern, path.name, re.IGNORECASE)])

    def rank(self, folder: Path) -> tuple[int, int]:
        """Rank a folder: one with a usual name comes first, the shallowest of those; then the root; then any other."""
        if folder.name.lower() in _USUAL:
            return 0, len(folder.parts)
        return (1, 0) if folder == self.root else (2, 0)

    def by_video(self, ending: str, tally: Tally, fits: Callable[[Path], bool] = lambda _: True) -> dict[str, Path]:
        """Find the files `<id><ending>` in the folders that fit. They may be spread over a folder for each split."""
        holding: dict[Path, dict[str, Path]] = {}
        for folder in filter(fits, self.folders):
            stems = [name.removesuffix(ending) for name in self.folders[folder] if name.endswith(ending)]
            files = {stem: folder / f"{stem}{ending}" for stem in stems if self.names is None or stem in self.names}
            if files:
                holding[folder] = files
        folders = sorted(self.own(list(holding)), key=self.rank)
        merged: dict[str, Path] = {}
        for folder in folders:
            shared = sorted(merged.keys() & holding[folder].keys())
            outranked = self.rank(folder) > self.rank(folders[0])
            if shared and not outranked:
                both = f"{merged[shared[0]]} and {holding[folder][shared[0]]}"
                raise UserError(f"both {both} exist. Give one of the folders with --features.")
            if outranked:
                tally.add(f"folders of features passed over for {folders[0].name or 'the source itself'}", folder)
            else:
                merged |= holding[folder]
        return merged
