"""The settings that decide a run's weights, those that decide its predictions, and the names that follow."""

from __future__ import annotations

import functools
import re
from pathlib import Path
from typing import Any

from easyfirst import registry
from easyfirst.config import Config
from easyfirst.data.dataset import Dataset
from easyfirst.data.readers.words import find_norms
from easyfirst.devices import arithmetic
from easyfirst.errors import UserError
from easyfirst.io import digest, file_digest
from easyfirst.runs.checkpoints import find_checkpoint
from easyfirst.runs.own_scores import is_file, is_own_difficulty
from easyfirst.runs.splits import splits_of


@functools.cache
def _file_content(path: Path, size: int, modified: int) -> str:
    return file_digest(path)[:16]


def _content(path: Path) -> str:
    """Digest a file, or all the files of a folder but the hidden ones."""
    if path.is_dir():
        return digest({each.name: _content(each) for each in path.iterdir() if not each.name.startswith((".", "__"))})
    if not path.is_file():
        raise UserError(f"{path} does not exist.")
    return _file_content(path.resolve(), path.stat().st_size, path.stat().st_mtime_ns)


def _with_contents(value: Any) -> Any:
    """Add the content of any file or folder that a model's option names."""
    if isinstance(value, dict):
        return {name: _with_contents(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_with_contents(inner) for inner in value]
    is_path = isinstance(value, str) and 0 < len(value) < 256 and Path(value).exists()
    return f"{Path(value).name}@{_content(Path(value))}" if is_path else value


def _default_files(config: Config) -> dict[str, str]:
    """Digest the files that a user's model names in the defaults of its arguments."""
    parameters = registry.parameters(config.model.name).items()
    defaults = {name: str(each.default) for name, each in parameters if isinstance(each.default, str | Path)}
    paths = {name: Path(text) for name, text in defaults.items() if name not in config.options and len(text) < 256}
    return {
        name: _content(path) for name, path in paths.items() if path.is_file() or (path.is_dir() and path.parent.name)
    }


def decoding_options(config: Config) -> dict[str, Any]:
    """Return the model's options that it reads only while it generates."""
    names = getattr(registry.model_class(config.model.name), "decoding_options", ())
    return {name: value for name, value in config.options.items() if name in names}


def decoding_settings(config: Config) -> dict[str, Any]:
    return config.flat("decoding") | decoding_options(config)


def weight_settings(config: Config, dataset: Dataset) -> dict[str, Any]:
    """Return all that decides the weights, other than code. A file stands there by its content, not its path."""
    options = {name: value for name, value in config.options.items() if name not in decoding_options(config)}
    settings = config.flat("data", "optimiser", "curriculum") | config.model.model_dump(by_alias=True)
    options = _with_contents(options)
    settings |= {"model_args": options | _default_files(config)} if registry.is_own(config.model.name) else options
    settings["data"] = dataset.fingerprint
    settings["precision"] = arithmetic(config.optimiser.precision, config.runtime.device)
    if config.data.subset == len(splits_of(config, dataset).train):
        settings["subset"] = 0
    if config.curriculum.difficulty == "norms":
        settings["norms"] = _content(find_norms(config.curriculum.norms))
    else:
        del settings["norms"]  # the file is not opened, and need not exist
    if is_file(config.curriculum.difficulty):
        settings["difficulty"] = _content(Path(config.curriculum.difficulty))
    if config.model.word_vectors:
        settings["word_vectors"] = _content(Path(config.model.word_vectors))
    if config.model.start_from:
        settings["start_from"] = _content(find_checkpoint(config.model.start_from))
    return settings


def name_prefix(config: Config) -> str:
    """Return the readable part of a run's name."""
    model = re.sub(r"\W", "_", config.model.name.rpartition(":")[2])
    if not registry.model_class(config.model.name).learns:
        return model
    difficulty = "own" if is_own_difficulty(config.curriculum.difficulty) else config.curriculum.difficulty
    return f"{model}-{difficulty}".removesuffix("-none") + f"-seed{config.optimiser.seed}"


def run_name(config: Config, dataset: Dataset) -> str:
    return f"{name_prefix(config)}-{digest(weight_settings(config, dataset))[:12]}"
