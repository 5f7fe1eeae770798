"""Which items a checkpoint has seen, so that a run that starts from it is never scored on them."""

from __future__ import annotations

import hashlib
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch

from easyfirst.config import Config
from easyfirst.data.dataset import Dataset, is_prepared
from easyfirst.errors import UserError
from easyfirst.io import Array
from easyfirst.runs.splits import splits_of, training_items

# Under "train" and "val", the hashes of the items that it trained on and that chose it. None if that is not known.
Seen = dict[str, torch.Tensor] | None

UNKNOWN = (
    "the starting checkpoint does not record its training items, and its dataset is no longer where it was, so a "
    "score might come from them. Put that dataset back and train again, or train without scores by splits=."
)


def _hash(content: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), signed=True)


def _hashes(dataset: Dataset, items: Array) -> Array:
    """Hash each item four ways, (items, 4).

    Its features survive renaming, its name survives re-encoding, and its group is shared by the clips of one video.
    Its captions survive both renaming and re-encoding. One or two could be another item's by chance, so it takes three.
    """
    found = np.empty((len(items), 4), np.int64)
    for row, item in zip(found, items, strict=True):
        record = dataset.record(item)
        frames = dataset.rows("features", item)
        some = frames[:: len(frames) // 8 + 1]
        row[1] = _hash(json.dumps([str(record["id"]), min(record["captions"])]).encode())
        row[0] = _hash(some.astype(np.float16).tobytes()) if some.any() else row[1]  # all silences are alike
        row[2] = _hash(f"group {record['group']}".encode()) if "group" in record else row[1]
        captions = sorted({re.sub(r"\W", "", caption.lower()) for caption in record["captions"]})
        row[3] = _hash(json.dumps(captions).encode()) if len(captions) >= 3 else row[1]
    return found


def seen_by(config: Config, dataset: Dataset) -> dict[str, torch.Tensor]:
    parts = {"train": training_items(config, dataset), "val": splits_of(config, dataset).val}
    hashes = {name: _hashes(dataset, items) for name, items in parts.items()}
    templates = len(np.unique(hashes["train"][:, 3])) < len(parts["train"])  # captions that repeat identify no item
    return {name: torch.from_numpy(np.unique(found[:, :3] if templates else found)) for name, found in hashes.items()}


def seen_by_checkpoint(saved: dict[str, Any], dataset: Dataset) -> Seen:
    """Read the checkpoint's record. If that is empty, work it out from its dataset, which may be the one at hand."""
    if saved["seen"] != {}:
        return saved["seen"]
    config = Config.from_flat(saved["config"])
    theirs = [dataset, *([Dataset(config.data.folder)] if is_prepared(Path(config.data.folder)) else [])]
    same = [each for each in theirs if each.fingerprint == saved["data"]["fingerprint"]]
    return seen_by(config, same[0]) if same and not config.model.start_from else None


def joined(first: Seen, second: Seen) -> Seen:
    return first and second and {name: torch.cat([first[name], second[name]]).unique() for name in first}


def refuse_leak(seen: Seen, config: Config, dataset: Dataset) -> None:
    """Stop if the starting checkpoint trained on a held-out item of this dataset, or was chosen on a test item."""
    splits = splits_of(config, dataset)
    if seen is None:
        if splits.existing(config.runtime.splits):
            raise UserError(f"start_from: {UNKNOWN}")
        return
    for split, role, verb in (("test", "train", "trained"), ("test", "val", "was chosen"), ("val", "train", "trained")):
        items = splits.items(split)
        leaked = items[np.isin(_hashes(dataset, items), seen[role].numpy()).any(1)]
        if len(leaked):
            raise UserError(
                f"start_from: {config.model.start_from} {verb} on {len(leaked)} of the {len(items)} {split} items of "
                f"{dataset.folder} (first: {dataset.record(leaked[0])['id']}). Prepare the data again with those "
                "items in the splits that they had, or leave out start_from."
            )
