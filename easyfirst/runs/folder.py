"""A run's folder. docs/formats.md has the layout."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any, TypedDict

import yaml

from easyfirst import migrate
from easyfirst.config import Config
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.io import digest, read_json, read_text, refuse_existing, write_json, write_text
from easyfirst.runs import code
from easyfirst.runs.checkpoints import FORMAT, load_checkpoint
from easyfirst.runs.names import decoding_settings, name_prefix, run_name, weight_settings

Marked = list[tuple[str, float]]  # a sentence's words, each with a weight


class Samples(TypedDict, total=False):
    """samples.json: what reports show of a run."""

    low_loss: list[Marked]
    weights: list[Marked]
    concreteness: dict[str, Marked]  # the `most` and the `least` concrete words
    captions: dict[str, dict[str, list[str]]]  # by split and item, in the order scored: a reference, the prediction


class Decoded:
    """What one decoding code, with one choice of the decoding keys, has made of a run's weights."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def predictions(self, split: str) -> Path:
        return self.folder / f"predictions_{split}.json"

    def measures(self, split: str) -> Path:
        """Return the file of what only the model can measure. It is written last, so it marks a split as decoded."""
        return self.folder / f"measures_{split}.json"

    def scores(self, split: str) -> Path:
        return self.folder / f"scores_{split}.json"

    def lacking(self, splits: tuple[str, ...]) -> list[str]:
        return [split for split in splits if not self.measures(split).exists()]


class Run:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.lock = self.folder / ".lock"
        self.identity = self.folder / "identity.json"
        self.config_file = self.folder / "config.yaml"
        self.code = self.folder / "code.json"
        self.log = self.folder / "log.jsonl"
        self.last = self.folder / "last.pt"
        self.best = self.folder / "best.pt"
        self.samples = self.folder / "samples.json"
        self.trained = self.folder / "training.json"  # written when training ends
        self.metrics = self.folder / "metrics.json"
        self.board = self.folder / "tensorboard"

    @classmethod
    def of(cls, config: Config, dataset: Dataset) -> Run:
        """Find the run that has these settings, or the folder in which it will be."""
        if config.runtime.out:
            return cls(config.runtime.out)
        parent = Path(config.runtime.runs) / dataset.name
        run = cls(parent / run_name(config, dataset))
        if run.identity.exists():
            return run
        others = map(cls, sorted(parent.glob(f"{name_prefix(config)}-*")))
        wanted = weight_settings(config, dataset)
        return next((other for other in others if other.has_settings(wanted, dataset)), run)

    def has_settings(self, wanted: dict[str, Any], dataset: Dataset) -> bool:
        if not self.identity.exists():
            return False
        stored = read_json(self.identity)
        if "format" in stored:
            return stored == wanted | {"format": FORMAT}
        hardware = read_json(self.trained)["hardware"] if self.trained.exists() else ""
        return migrate.has_settings(stored, hardware, wanted, dataset.description)

    def predictions(self, split: str) -> Path:
        """Return the copy of the predictions that were scored last, which go with config.yaml and metrics.json."""
        return self.folder / ("predictions.json" if split == "test" else f"predictions_{split}.json")

    def decoded(self, config: Config) -> Decoded:
        return Decoded(self.folder / "decoded" / digest(decoding_settings(config), code.decoding(config))[:12])

    @property
    def has_begun(self) -> bool:
        return self.last.exists() or self.trained.exists()

    def made_by(self) -> code.Code | None:
        """Return the code that began this run, or None if that was not recorded."""
        return read_json(self.code) if self.code.exists() else None

    def config(self) -> Config:
        if not self.config_file.is_file():
            raise UserError(f"{self.folder} is not a run: it has no config.yaml. train.py prints its run's folder.")
        values = yaml.safe_load(read_text(self.config_file))
        if migrate.is_format1_config(values):
            values = load_checkpoint(self.best)["config"] | {"data": values["data"]}
        return Config.from_flat(values)

    def write_config(self, config: Config, dataset: Dataset) -> None:
        write_text(
            self.config_file, yaml.safe_dump(config.flat() | {"data": str(dataset.folder.resolve())}, sort_keys=False)
        )

    def _files(self) -> list[Path]:
        """List all that a run writes. Removing them in this order never leaves a folder that looks finished."""
        results = [
            self.trained,
            self.metrics,
            self.predictions("val"),
            self.predictions("test"),
            self.folder / "decoded",
        ]
        return [
            *results,
            self.samples,
            self.last,
            self.best,
            self.log,
            self.board,
            self.code,
            self.config_file,
            self.identity,
        ]

    def claim(self, config: Config, dataset: Dataset) -> None:
        """Make the folder this config's, or refuse if it holds another run or the user's own files."""
        wanted = weight_settings(config, dataset)
        if not self.identity.exists():
            refuse_existing(self._files(), "Choose another out=.")
            write_json(self.identity, wanted | {"format": FORMAT})
        elif not self.has_settings(wanted, dataset):
            theirs = read_json(self.identity)
            differing = [name for name in wanted if theirs.get(name, wanted[name]) != wanted[name]]
            raise UserError(
                f"{self.folder} holds a run that differs in {', '.join(differing) or 'its settings'}. "
                "Choose another out=, or add --fresh to set that run aside."
            )
        if not self.has_begun:
            self.write_config(config, dataset)
        for draft in self.folder.glob(".*.*.[0-9]*.tmp"):  # left by a process that was killed while writing
            draft.unlink(missing_ok=True)

    def set_aside(self) -> None:
        """Move the run into a new folder replacedN, so that it starts again."""
        migrate.run_folder(self.folder)
        places = (self.folder / f"replaced{n}" for n in itertools.count(1))
        place = next(path for path in places if not path.exists())
        place.mkdir()
        for file in filter(Path.exists, self._files()):
            file.rename(place / file.name)
