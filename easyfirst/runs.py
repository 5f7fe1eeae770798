"""A run's identity, its folder and its checkpoints. docs/formats.md has the layout."""

from __future__ import annotations

import functools
import importlib.metadata
import io
import os
import pickle
import platform
import re
import subprocess
from pathlib import Path
from typing import Any

import torch
import yaml

from easyfirst import __version__
from easyfirst.config import FLOOR, SCRIPTS, Config, checked
from easyfirst.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.files import digest, file_digest, read_json, read_yaml, replacing, write_json, write_text
from easyfirst.readers.words import find_norms

FORMAT = 1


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
    return settings | {name: _content(path.resolve(), path.stat().st_mtime_ns) for name, path in files.items()}


def run_name(config: Config, dataset: Dataset) -> str:
    if config.model == FLOOR:
        return f"{FLOOR}-{digest(identity(config, dataset))[:12]}"
    curriculum = "" if config.difficulty == "none" else f"-{config.difficulty}"
    model = re.sub(r"\W", "_", config.model)
    return f"{model}{curriculum}-seed{config.seed}-{digest(identity(config, dataset))[:12]}"


class Run:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.last, self.best = self.folder / "last.pt", self.folder / "best.pt"
        self.log, self.lock = self.folder / "log.jsonl", self.folder / ".lock"
        self.trained = self.folder / "training.json"  # written when training ends
        self.metrics, self.statistics = self.folder / "metrics.json", self.folder / "statistics.json"
        self.samples = self.folder / "samples.json"

    @classmethod
    def of(cls, config: Config, dataset: Dataset) -> Run:
        return cls(config.out or Path(config.runs) / dataset.name / run_name(config, dataset))

    def predictions(self, split: str) -> Path:
        return self.folder / ("predictions.json" if split == "test" else f"predictions_{split}.json")

    def measures(self, split: str) -> Path:
        """What only the model can measure. Written after the predictions, so it marks a split as decoded."""
        return self.folder / f"measures_{split}.json"

    def decoded(self, splits: tuple[str, ...]) -> bool:
        return self.samples.exists() and all(self.measures(split).exists() for split in splits)

    def config(self) -> Config:
        if not (self.folder / "config.yaml").is_file():
            raise UserError(f"{self.folder} is not a run: it has no config.yaml. train.py prints its run's folder.")
        return Config(**checked(read_yaml(self.folder / "config.yaml"), self.folder / "config.yaml"))

    def claim(self, config: Config, dataset: Dataset) -> None:
        """Make the folder this config's, or refuse if it holds another run."""
        wanted, file = identity(config, dataset), self.folder / "identity.json"
        if file.exists() and (found := read_json(file)) != wanted:
            changed = sorted(name for name in found | wanted if found.get(name) != wanted.get(name))
            raise UserError(f"{self.folder} holds a run with another {', '.join(changed)}. Choose another out=.")
        if not file.exists():
            if (self.folder / "config.yaml").exists() or self.metrics.exists() or self.best.exists():
                raise UserError(f"{self.folder} holds files that a run would overwrite. Choose another out=.")
            write_json(file, wanted)
        resolved = config.plain() | {"data": str(dataset.folder.resolve())}
        write_text(self.folder / "config.yaml", yaml.safe_dump(resolved, sort_keys=False))
        for draft in self.folder.glob(".*.tmp"):  # left by a process that was killed while writing
            draft.unlink(missing_ok=True)


def save_checkpoint(path: Path, content: dict[str, Any]) -> None:
    buffer = io.BytesIO()  # torch would report a full disk as an obscure error of its own
    torch.save({"format": FORMAT, **content}, buffer)
    with replacing(path) as file:
        file.write(buffer.getbuffer())


def load_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path} does not exist. Give the folder of a run that has trained.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, KeyError, IndexError):
        raise UserError(f"{path} is damaged, or holds more than tensors and plain data. Train the run again.") from None
    if (version := content.get("format") if isinstance(content, dict) else None) != FORMAT:
        raise UserError(f"{path} has format {version}, and this easyfirst reads format {FORMAT}.")
    return content


def hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return f"{name[1] if name else platform.machine()} CPU, threads: {torch.get_num_threads()}"


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def provenance() -> dict[str, Any]:
    versions = {"easyfirst": __version__, "python": platform.python_version()}
    versions |= {name: importlib.metadata.version(name) for name in ("torch", "numpy")}
    commit = None
    if (SCRIPTS / ".git").exists():
        try:
            command = ["git", "-C", str(SCRIPTS), "describe", "--always", "--dirty", "--abbrev=12"]
            commit = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None
        except FileNotFoundError:
            commit = None
    return {"versions": versions, "commit": commit}
