"""A run's folder. docs/formats.md has the layout."""

from __future__ import annotations

import itertools
import shutil
from pathlib import Path
from typing import TypedDict

import yaml

from easyfirst.config import Config
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.io import read_json, read_yaml, write_json, write_text
from easyfirst.runs.code import code_of
from easyfirst.runs.names import identity, run_name

Marked = list[tuple[str, float]]  # a sentence's words, each with a weight


class Samples(TypedDict, total=False):
    """samples.json: what reports show of a run."""

    low_loss: list[Marked]
    weights: list[Marked]
    concreteness: dict[str, Marked]  # the `most` and the `least` concrete words
    paragraphs: dict[str, list[str]]  # by video, the reference and the prediction


class Run:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.last = self.folder / "last.pt"
        self.best = self.folder / "best.pt"
        self.log = self.folder / "log.jsonl"
        self.lock = self.folder / ".lock"
        self.trained = self.folder / "training.json"  # written when training ends
        self.metrics = self.folder / "metrics.json"
        self.statistics = self.folder / "statistics.json"
        self.code = self.folder / "code.json"
        self.samples = self.folder / "samples.json"
        self.notices = self.folder / "notices.txt"  # what it said, if a sweep ran it
        self.board = self.folder / "tensorboard"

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
        return Config.stored(read_yaml(self.folder / "config.yaml"), self.folder / "config.yaml")

    def made_by(self) -> dict[str, str] | None:
        """The code that began this run, or None if that was not recorded."""
        return read_json(self.code) if self.code.exists() else None

    def set_aside(self) -> Path | None:
        """Move what the run has made into a folder of its own, so that it starts again. Returns that folder."""
        made = [self.trained, self.samples, self.measures("val"), self.measures("test"), self.statistics, self.metrics]
        made += [self.predictions("val"), self.predictions("test"), self.last, self.best, self.log, self.code]
        made += [self.board]
        if not any(file.exists() for file in made):
            return None
        places = (self.folder / f"replaced{n}" for n in itertools.count(1))
        place = next(path for path in places if not path.exists())
        place.mkdir()
        for name in ("config.yaml", "identity.json"):
            shutil.copy(self.folder / name, place)
        for file in filter(Path.exists, made):
            file.rename(place / file.name)
        return place

    def claim(self, config: Config, dataset: Dataset) -> None:
        """Make the folder this config's, or refuse if it holds another run."""
        wanted = identity(config, dataset)
        file = self.folder / "identity.json"
        found = read_json(file) if file.exists() else wanted
        if found != wanted:
            changed = sorted(name for name in found | wanted if found.get(name) != wanted.get(name))
            raise UserError(f"{self.folder} holds a run with another {', '.join(changed)}. Choose another out=.")
        if not file.exists():
            if (self.folder / "config.yaml").exists() or self.metrics.exists() or self.best.exists():
                raise UserError(f"{self.folder} holds files that a run would overwrite. Choose another out=.")
            write_json(file, wanted)
        if not self.last.exists() and not self.trained.exists():
            write_json(self.code, code_of(config.model))
        resolved = config.plain() | {"data": str(dataset.folder.resolve())}
        write_text(self.folder / "config.yaml", yaml.safe_dump(resolved, sort_keys=False))
        for draft in self.folder.glob(".*.tmp"):  # left by a process that was killed while writing
            draft.unlink(missing_ok=True)
