"""Downloading the datasets that sources.py lists into data/raw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from easyfirst.data.fetching import Origin, fetch, looks_whole, unpack
from easyfirst.data.sources import ORIGINS, raw_folder
from easyfirst.errors import UserError, log, unknown


def download(names: Sequence[str], origins: Mapping[str, Origin] = ORIGINS) -> list[str]:
    """Fetch these datasets' files, or with no names all there are. Returns the failures, which stop nothing else."""
    wrong = [name for name in names if name not in origins]
    if wrong:
        raise unknown("dataset", wrong[0], origins)
    chosen = {name: origins[name] for name in names or origins}
    failures = []
    for name, origin in chosen.items():
        if origin.files:
            log(f"{name}: {origin.size} to download into {raw_folder(name)}")
        if origin.by_hand:
            log(f"{name}: get by hand, and put in {raw_folder(name)}: {origin.by_hand}")
    for name, origin in chosen.items():
        try:
            for url, checksum in origin.files:
                path = raw_folder(name) / url.rpartition("/")[2]
                unpacked = path.with_name(f".{path.name}.unpacked")
                if path.exists() and not unpacked.exists() and not looks_whole(path, path.suffix):
                    log(f"{path} is a web page or a cut file. It is now {path.name}.damaged, and is fetched again.")
                    path.replace(path.with_name(f"{path.name}.damaged"))
                if not path.exists() and not unpacked.exists():
                    fetch(url, path, checksum)
                if path.suffix == ".zip" and not unpacked.exists():
                    unpack(path, path.parent)
                    unpacked.touch()
        except UserError as error:
            failures.append(f"{name}: {error}")
    return failures
