"""Which items a run trains on, chooses its checkpoint on, and is tested on."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from easyfirst.config import Config
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.io import Array, digest


class Splits(NamedTuple):
    train: Array
    val: Array
    test: Array
    note: str = ""  # how these differ from the dataset's own
    test_is_stored_as: str = "test"

    def items(self, split: str) -> Array:
        return getattr(self, split)

    def existing(self, splits: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in splits if len(self.items(name)))

    @property
    def choosing(self) -> Array:
        """The items that choose the checkpoint. Without any to spare, these are the training items."""
        return self.val if len(self.val) else self.train


def _set_aside(dataset: Dataset, items: Array, share: float) -> Array:
    """Mark about a share of the items, by a hash of their source: so it stays together, whatever else is added."""
    sources = (str(record.get("group", record["id"])) for record in map(dataset.record, items))
    places = np.array([int(digest("val", source), 16) / 16**16 for source in sources])
    return ((places < share) | (places == places.min())) & (places < places.max())  # neither side is left empty


@functools.lru_cache(maxsize=16)
def _splits(dataset: Dataset, val_share: float) -> Splits:
    train, val, test = (dataset.split(name) for name in ("train", "val", "test"))
    if (len(val) and len(test)) or not val_share:
        return Splits(train, val, test)
    aside = _set_aside(dataset, train, val_share)
    lacking = "test" if len(val) else "val"
    note = f"The dataset has no {lacking} split, so {aside.sum()} of its training items choose the checkpoint"
    if len(val):
        return Splits(train[~aside], train[aside], val, f"{note}, and its val split is scored as test.", "val")
    return Splits(train[~aside], train[aside], test, f"{note}.")


def splits_of(config: Config, dataset: Dataset) -> Splits:
    """Return the dataset's splits. If it lacks one, a part of its training set chooses the checkpoint."""
    return _splits(dataset, config.data.val_share)


def training_items(config: Config, dataset: Dataset) -> Array:
    """Return the config's subset or held-out set: a stretch of one seeded order of the training split."""
    keys = config.data
    order = np.random.default_rng(keys.subset_seed).permutation(splits_of(config, dataset).train)
    start = keys.held_out_after if keys.held_out else 0
    if start + max(keys.subset, 1) > len(order):
        key = "held_out_after" if keys.held_out else "subset"
        raise UserError(f"{dataset.folder} has {len(order)} training items, too few for {key}={getattr(keys, key)}.")
    return np.sort(order[start : start + keys.subset if keys.subset else None])


def sentences_kept(config: Config, dataset: Dataset) -> int:
    """Return how many of each training item's first sentences a run reads. 0 is all."""
    return config.data.max_events if dataset.has_events else config.data.captions_kept
