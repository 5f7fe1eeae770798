"""Stored video features: VLTinT's JSON folders, MART's pairs, one array for each video, or COOT's h5 files."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from easyfirst.data.readers import grids
from easyfirst.data.readers.archives import Archive, aliases
from easyfirst.data.writer import WORDS_PER_ROW, Item, Loader, Skip, Tally
from easyfirst.errors import UserError, log, require
from easyfirst.io import Array, expecting, read_array, read_json

Durations = dict[str, tuple[float, int]]  # id -> seconds, frames
Files = dict[str, Path]  # id -> one video's file
MAX_PEOPLE = 35
# VLTinT's inputs, and what the name of each one's folder holds. The first that fits a folder counts.
_VLTINT_FOLDERS = {
    "people": "agent",  # c3d_agent, c3d_agent_features
    "sentence vectors": "sent_feature",
    "scene words": "lang_feature|clip_b16",  # anet_clip_b16
    "environment": "c3d",  # c3d_env, anet_c3d
}
_USUAL_COOT = "yc2_2d3d_coot"  # the archive has two pairs for YouCook2


class NoFeatures(UserError):
    """A folder holds features of no known layout."""


def row_spans(item: Item, rows: int, seconds_per_row: float) -> Array:
    """Each event's first and last row."""
    start, end = np.array(item.spans or [], float).reshape(-1, 2).T / seconds_per_row
    last = np.minimum(np.ceil(end), rows - 1)
    return np.stack([np.minimum(np.floor(start), last - 1).clip(0), last], 1)


def timed_rows(item: Item, features: Array, seconds_per_row: float) -> dict[str, Any]:
    """A video's rows, each event's span of them, and what to count. An item without spans is given the whole video."""
    length = len(features) * seconds_per_row
    item.spans = item.spans or [(0.0, round(item.duration or length, 3))] * len(item.captions)
    notes = []
    for start, end in dict.fromkeys(item.spans):
        if start >= length:
            notes.append("events start after their video has ended (are the times in seconds?); given its last rows")
        elif end > length + max(seconds_per_row, 1) and not 0 < item.duration < end:  # which is counted already
            notes.append("events end past the end of their video; cut there")
    return {"features": features, "spans": row_spans(item, len(features), seconds_per_row), "notes": notes}


def as_rows(array: Array, where: object) -> Array:
    array = array[:, 0] if array.ndim == 3 and array.shape[1] == 1 else array
    if array.ndim != 2 or not array.size:
        raise UserError(f"{where} has shape {array.shape}, but a video needs (time, width).")
    return array


def frame_rows(path: Path) -> tuple[Array, list[str]]:
    """A video's (time, width), from that or from a grid of patches at each time, and what to count."""
    array = read_array(path)
    frame = tuple(size for size in array.shape[1:] if size != 1)
    if len(array) and grids.width_axis(frame) is not None:
        return np.stack([grids.mean_vector(grid, path) for grid in array]), grids.notes(array[0])
    return as_rows(array, path), []


def _file(files: Files, item: Item) -> Path | None:
    return next((files[alias] for alias in aliases(item.id) if alias in files), None)


def _snippets(path: Path) -> list[Array]:
    with expecting(path, "`video_features`, a list of objects with `features`"):
        snippets = [np.array(snippet["features"], np.float32) for snippet in read_json(path)["video_features"]]
        width = max(snippet.shape[-1] for snippet in snippets)
        return [snippet.reshape(-1, width or 1) for snippet in snippets]


@dataclass
class _Files:
    layout: str
    environment: Files
    durations: Durations
    round_up: bool
    people: Files = field(default_factory=dict)
    words: Files = field(default_factory=dict)
    sentences: Files = field(default_factory=dict)
    sentence_width: int = 0

    def __call__(self, item: Item) -> dict[str, Any]:
        path = _file(self.environment, item)
        known = [self.durations[alias] for alias in aliases(item.id) if alias in self.durations]
        if not path or (self.durations and not known):
            raise Skip("without a duration" if path else "without features")
        seconds, frames = known[0] if known else (item.duration, 0)
        with expecting(path, "rows of one width"):
            features, notes = (np.concatenate(_snippets(path)), []) if self.layout == "VLTinT" else frame_rows(path)
        seconds_per_row = seconds / max(len(features), 1)
        files: list[Path | None] = [path]
        if self.layout == "MART":
            flow = path.with_name(path.name.removesuffix("_resnet.npy") + "_bn.npy")
            if not flow.is_file():
                raise Skip("without features")
            files.append(flow)
            with expecting(flow, f"as many rows as {path.name}"):
                features = np.concatenate([features, as_rows(read_array(flow), flow)], 1)
            step = math.ceil(0.5 * frames / seconds) if self.round_up else int(0.5 * frames / max(int(seconds), 1))
            if step:
                seconds_per_row = seconds * step / frames
            elif known:
                seconds_per_row = 0.5
                notes.append("videos with no frame count were taken to have two rows a second")
            else:
                file = f"{'yc2' if self.round_up else 'anet'}_duration_frame.csv"
                notes.append(f"videos have their rows spread evenly over their duration, as there is no {file}")
        arrays = timed_rows(item, features, seconds_per_row)
        arrays |= self._other_modalities(item, len(features), seconds, notes)
        files += [_file(others, item) for others in (self.people, self.words, self.sentences)]
        return arrays | {"notes": notes + arrays["notes"], "files": files}

    def _other_modalities(self, item: Item, rows: int, seconds: float, notes: list[str]) -> dict[str, Any]:
        arrays: dict[str, Any] = {}
        if self.people:
            path = _file(self.people, item)
            people = _snippets(path) if path else [np.zeros((0, 1), np.float32)] * rows
            if len(people) != rows:
                raise UserError(f"{path} has {len(people)} snippets, but the environment has {rows}.")
            if not path:
                notes.append("videos have no people file; given no people")
            if max(map(len, people)) > MAX_PEOPLE:
                notes.append(f"videos have over {MAX_PEOPLE} people in a row; cut")
            people = [row[:MAX_PEOPLE] for row in people]
            arrays |= {"people": np.concatenate(people), "people_per_row": [len(row) for row in people]}
        if self.words:
            path = _file(self.words, item)
            with expecting(path, "a list of words for each snippet"):
                words = [[word.lower() for word in row[:WORDS_PER_ROW]] for row in read_json(path)] if path else []
            if not words:
                notes.append("videos have no scene words; given none")
            words = words or [[]]
            arrays |= {"scene_words": words, "word_spans": row_spans(item, len(words), seconds / len(words))}
        if self.sentences:
            vectors = np.zeros((len(item.captions), self.sentence_width), np.float32)
            if item.split == "train":  # the VL loss is for training only
                path = _file(self.sentences, item)
                if not path:
                    raise Skip("without sentence vectors")
                with expecting(path, f"{len(vectors)} vectors of {self.sentence_width} numbers, one for each event"):
                    vectors = np.array(read_json(path), np.float32).reshape(vectors.shape)
            arrays["sentence_vectors"] = vectors
        return arrays


def _coot(paths: list[Path]) -> Loader:
    """An event is one row: its video's embedding, then its clip's."""
    videos: dict[str, Array] = {}
    for path in paths:
        try:
            file = require("h5py", "formats").File(path)
        except OSError:
            raise UserError(f"{path} is damaged, or is not an h5 file.") from None
        with file, expecting(path, "COOT's `key`, `clip_num`, `vid_emb` and `clip_emb`"):
            clips = np.split(file["clip_emb"][()], np.cumsum(file["clip_num"][()])[:-1])
            for key, video, events in zip(file["key"][()], file["vid_emb"][()], clips, strict=True):
                name = key.decode().removesuffix("_val_1")
                rows = np.hstack([np.tile(video, (len(events), 1)), events])
                videos[name] = videos[name.removesuffix("_train")] = rows

    def load(item: Item) -> dict[str, Any]:
        rows = next((videos[alias] for alias in aliases(item.id) if alias in videos), None)
        if rows is None:
            raise Skip("without features")
        if len(rows) != len(item.captions):
            raise UserError(f"COOT has {len(rows)} clips for {item.id}, but its annotation has {len(item.captions)}.")
        return {"features": rows, "spans": np.arange(len(rows)).repeat(2).reshape(-1, 2), "files": paths}

    return load


def _coot_pair(files: list[Path]) -> list[Path]:
    """The train and val files of one set of embeddings."""
    pairs: dict[Path, list[Path]] = {}
    for file in files:
        pairs.setdefault(file.with_name(re.sub("_(train|val)$", "", file.stem)), []).append(file)
    names = sorted(pair.name for pair in pairs)
    if len(names) == 1:
        return files
    if names.count(_USUAL_COOT) != 1:
        raise UserError(f"{files[0].parent} has embeddings of {' and '.join(names)}. Name one's file with --features.")
    log(f"Of {' and '.join(names)}, taking {_USUAL_COOT}. For another, name its file with --features.")
    return next(pair for stem, pair in pairs.items() if stem.name == _USUAL_COOT)


def _vltint_input(folder: Path, root: Path) -> str | None:
    """Which of VLTinT's inputs a folder holds, by its own name or else that of the nearest folder above it."""
    for name in reversed([root.resolve().name, *folder.relative_to(root).parts]):
        for modality, pattern in _VLTINT_FOLDERS.items():
            if re.search(pattern, name.lower()):
                return modality
    return None


def _vltint(archive: Archive, durations: Durations, round_up: bool, tally: Tally) -> Loader | None:
    def files_of(modality: str) -> Files:
        return archive.by_video(".json", tally, lambda folder: _vltint_input(folder, archive.root) == modality)

    environment = files_of("environment")
    if not environment:
        return None
    usual = {"people": "c3d_agent", "scene words": "lang_feature", "sentence vectors": "sent_feature"}
    found = {modality: files_of(modality) for modality in usual}
    for modality, files in found.items():
        if not files:
            tally.add(f"modality is missing: {modality}", f"no {usual[modality]}/ with these videos in {archive.root}")
    sample = next(iter(found["sentence vectors"].values()), None)
    with expecting(sample, "a vector for each event"):
        width = np.array(read_json(sample), np.float32).shape[-1] if sample else 0
    people, words, sentences = found.values()
    return _Files("VLTinT", environment, durations, round_up, people, words, sentences, width)


def feature_loader(
    folder: Path,
    durations: Durations,
    round_up: bool,
    dataset: str = "",
    items: Sequence[Item] | None = None,
    tally: Tally | None = None,
) -> tuple[Loader, str]:
    """The loader for whichever layout the folder has for these items, and that layout's name.

    `folder` may also be one of a pair of COOT's files. `round_up` picks YouCook2's timing of MART's rows.
    """
    if folder.suffix.lower() == ".h5" and folder.is_file():
        stem = re.sub("_(train|val)$", "", folder.stem)
        pair = {folder, *(folder.with_stem(f"{stem}_{split}") for split in ("train", "val"))}
        return _coot(sorted(file for file in pair if file.is_file())), "COOT"
    tally = tally or Tally()
    archive = Archive(folder, dataset, None if items is None else [item.id for item in items])
    loader = _vltint(archive, durations, round_up, tally)
    if loader:
        return loader, "VLTinT"
    found = {"MART": archive.by_video("_resnet.npy", tally), "arrays": archive.by_video(".npy", tally)}
    layouts = sorted(
        filter(found.get, found), key=lambda layout: archive.rank(next(iter(found[layout].values())).parent)
    )
    for other in layouts[1:]:
        tally.add(f"layout of features passed over for {layouts[0]}", next(iter(found[other].values())))
    if layouts:
        return _Files(layouts[0], found[layouts[0]], durations, round_up), layouts[0]
    embeddings = archive.named(r".*\.h5")
    if embeddings:
        return _coot(_coot_pair(embeddings)), "COOT"
    example = items[0].id if items else "<id>"
    raise NoFeatures(
        f"{folder} has no video features for these videos: c3d_env/{example}.json, {example}_resnet.npy, "
        f"{example}.npy or COOT's h5. See --features."
    )
