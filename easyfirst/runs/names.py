"""A run's identity, and the name that follows from it."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

from easyfirst.config import FLOOR, Config
from easyfirst.data.dataset import Dataset
from easyfirst.data.readers.words import find_norms
from easyfirst.io import digest, file_digest
from easyfirst.runs.checkpoints import find_checkpoint


@functools.cache
def _content(path: Path, modified: int) -> str:
    return file_digest(path)[:16]


def identity(config: Config, dataset: Dataset) -> dict[str, Any]:
    """All that decides a result: the settings, the seed, and the content (not the path) of each input."""
    settings = config.settings() | {"data": dataset.fingerprint}
    if settings.get("subset") == dataset.description["items"]["train"]:
        del settings["subset"]
    files = {"norms": find_norms(config.norms)} if config.difficulty == "norms" else {}
    files |= {"word_vectors": Path(config.word_vectors)} if config.word_vectors else {}
    files |= {"start_from": find_checkpoint(config.start_from)} if "start_from" in settings else {}
    return settings | {name: _content(path.resolve(), path.stat().st_mtime_ns) for name, path in files.items()}


def run_name(config: Config, dataset: Dataset) -> str:
    if config.model == FLOOR:
        return f"{FLOOR}-{digest(identity(config, dataset))[:12]}"
    curriculum = "" if config.difficulty == "none" else f"-{config.difficulty}"
    model = re.sub(r"\W", "_", config.model.rpartition(":")[2])
    return f"{model}{curriculum}-seed{config.seed}-{digest(identity(config, dataset))[:12]}"
