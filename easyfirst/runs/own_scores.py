"""A user's own difficulty: a CSV file of scores, or a function that computes them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from easyfirst import registry
from easyfirst.data.batches import Examples
from easyfirst.data.dataset import Dataset
from easyfirst.data.text import tokenise
from easyfirst.errors import UserError
from easyfirst.io import Array, read_table

Key = tuple[str, ...]  # the values of the columns that say what is scored
_KEY_COLUMNS = ("id", "caption", "word")


def is_file(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def is_own_difficulty(name: str) -> bool:
    return is_file(name) or registry.is_own(name)


def _key(columns: Sequence[str], values: Mapping[str, object]) -> Key:
    """Make a row's key. Captions and words match whatever their case and punctuation."""
    return tuple(str(values[name]) if name == "id" else " ".join(tokenise(str(values[name]))) for name in columns)


def read_scores(path: Path) -> tuple[list[str], dict[Key, float]]:
    """Return the columns that say what a file scores, and its scores. An empty cell is no score."""
    rows = read_table(path, _KEY_COLUMNS)
    names = [name for name in rows[0][1] if name] if rows else []
    columns = ["word"] if "word" in names else [name for name in _KEY_COLUMNS if name in names]
    others = [name for name in names if name not in _KEY_COLUMNS]
    named = [name for name in ("score", "agreement", "concreteness") if name in others] or others
    if len(named) != 1:
        raise UserError(f"{path} needs rows with an id, a caption, both, or a word, and one column named `score`.")
    scores: dict[Key, float] = {}
    for line, row in rows:
        if not row[named[0]]:
            continue
        try:
            score = float(row[named[0]])
        except ValueError:
            score = math.nan
        if not math.isfinite(score):
            raise UserError(
                f"{path}, line {line}: {row[named[0]]!r} is no number. Write it as in 0.25, or leave it empty."
            )
        if scores.setdefault(_key(columns, row), score) != score:
            raise UserError(f"{path}, line {line}: this {' and '.join(columns)} already has another score. Keep one.")
    return columns, scores


def scores_of_items(path: Path, dataset: Dataset, items: Array) -> Array | dict[str, float]:
    """Return a file's scores by word, or else one for each of the items' captions, with NaN where it has none."""
    columns, scores = read_scores(path)
    records = [dataset.record(item) for item in items]
    if columns == ["word"]:
        keys = [(word,) for word in dataset.words]
    else:
        keys = [_key(columns, {"id": each["id"], "caption": text}) for each in records for text in each["captions"]]
    if not any(key in scores for key in keys):
        raise UserError(
            f"{path} has a score for no training {' and '.join(columns)} of {dataset.folder}, such as "
            f"{', '.join(keys[0])!r}. Its first is {', '.join(next(iter(scores), ()))!r}."
        )
    if columns == ["word"]:
        return {word: score for (word,), score in scores.items()}
    return np.array([scores.get(key, np.nan) for key in keys])


def _call(name: str, examples: Examples) -> Array | dict[str, float]:
    """Call a function as `agreement` and `concreteness` are called: with the scenes' vectors and their captions."""
    words = examples.dataset.words
    captions = [[" ".join(words[i] for i in ids) for ids in scene] for scene in examples.scene_sentences()]
    found: Any = registry.import_own(name)(examples.stored_vectors(), captions)
    try:
        scores = np.array(list(found.values()) if isinstance(found, Mapping) else found, float).ravel()
    except (TypeError, ValueError):
        scores = np.array([np.inf])
    if np.isinf(scores).any() or not (isinstance(found, Mapping) or len(scores) == len(examples.lengths)):
        raise UserError(
            f"difficulty={name} must return a finite number for each of the {len(examples.lengths)} captions, in "
            "order, or a dict from words to numbers. NaN is no score."
        )
    return dict(zip(found, scores, strict=True)) if isinstance(found, Mapping) else scores


def own_scores(name: str, examples: Examples) -> Array | dict[str, float]:
    """Return scores by word, or one for each of the examples' sentences."""
    if not is_file(name):
        return _call(name, examples)
    found = scores_of_items(Path(name), examples.dataset, examples.items)
    if isinstance(found, dict):
        return found
    counts = np.diff(examples.dataset.starts["lengths"])[examples.items]  # `max_events` may have cut these
    return found[
        (counts.cumsum() - counts)[examples.owners] + np.arange(len(examples.owners)) - examples.firsts[examples.owners]
    ]
