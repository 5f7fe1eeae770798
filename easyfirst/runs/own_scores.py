"""A user's own difficulty: a CSV file of scores, or a function that computes them."""

from __future__ import annotations

import contextlib
import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from easyfirst import registry
from easyfirst.data.batches import Examples
from easyfirst.data.dataset import Dataset, offsets, ranges
from easyfirst.data.readers.records import FIELDS
from easyfirst.data.text import tokenise
from easyfirst.errors import UserError
from easyfirst.io import Array, read_table

Key = tuple[str, ...]  # the values of the fields that say what is scored
_COLUMNS = {"id": (*FIELDS["id"], *FIELDS["file"]), "caption": FIELDS["caption"], "word": ("word",)}
_SCORE_COLUMNS = ("score", "agreement", "concreteness")  # the last two are concreteness.py's


def is_file(name: str) -> bool:
    return name.lower().endswith((".csv", ".tsv"))


def is_own_difficulty(name: str) -> bool:
    return is_file(name) or registry.is_own(name)


def _normalised(field: str, value: object) -> str:
    """Spell a key's part one way. An apostrophe keeps a spreadsheet from taking an id such as -x1 for a formula."""
    return str(value).removeprefix("'") if field == "id" else " ".join(tokenise(str(value)))


def _number(text: str, where: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(float(text)):
            return float(text)
    raise UserError(f"{where}: {text!r} is no number. Write it as in 0.25, or leave it empty.")


def read_scores(path: Path) -> tuple[list[str], dict[Key, list[float]]]:
    """Return the fields that say what a file scores, and each key's scores. An empty cell is no score."""
    known = [name for names in _COLUMNS.values() for name in names]
    rows = read_table(path, known)
    names = [name for name in rows[0][1] if name] if rows else []
    columns = {field: name for field, usual in _COLUMNS.items() for name in reversed(usual) if name in names}
    columns = {"word": "word"} if "word" in columns else columns
    others = [name for name in names if name not in known]
    scored = [name for name in _SCORE_COLUMNS if name in others] or others
    if len(scored) != 1:
        raise UserError(f"{path} needs rows with an id, a caption, both, or a word, and one column named `score`.")
    scores: dict[Key, list[float]] = {}
    for line, row in rows:
        if row[scored[0]]:
            key = tuple(_normalised(field, row[name]) for field, name in columns.items())
            scores.setdefault(key, []).append(_number(row[scored[0]], f"{path}, line {line}"))
    return list(columns), scores


def scores_of_items(path: Path, dataset: Dataset, items: Array) -> Array | dict[str, float]:
    """Return a file's scores by word, or else one for each of the items' captions, with NaN where it has none."""
    fields, scores = read_scores(path)
    what = " and ".join(fields)
    if fields == ["word"]:
        keys: list[Key] = [(word,) for word in dataset.words]
    else:
        pairs = (
            {"id": each["id"], "caption": text} for each in map(dataset.record, items) for text in each["captions"]
        )
        keys = [tuple(_normalised(field, pair[field]) for field in fields) for pair in pairs]
    counts = Counter(keys)
    if scores.keys().isdisjoint(counts):
        raise UserError(
            f"{path} has a score for no training {what} of {dataset.folder}, such as {', '.join(keys[0])!r}. "
            f"Its first is {', '.join(next(iter(scores), ()))!r}."
        )
    means = {}
    for key in scores.keys() & counts.keys():
        is_repeated_caption = len(fields) == 2 and len(scores[key]) == counts[key]  # as in two events of one video
        if len(set(scores[key])) > 1 and not is_repeated_caption:
            raise UserError(f"{path} has several scores for the {what} {', '.join(key)!r}. Keep one.")
        means[key] = float(np.mean(scores[key]))
    if fields == ["word"]:
        return {key[0]: score for key, score in means.items()}
    return np.array([means.get(key, np.nan) for key in keys])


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
    counts = np.diff(examples.dataset.starts["lengths"])[examples.items]
    return found[ranges(offsets(counts)[:-1], np.diff(examples.firsts))]  # a run may keep only an item's first ones
