"""Stored video features: VLTinT's JSON folders, MART's pairs, one array for each video, or COOT's h5 files."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from easyfirst.errors import UserError, need
from easyfirst.files import Array, expecting, find, read_array, read_json
from easyfirst.writer import Item, Loader, Skip

Durations = dict[str, tuple[float, int]]  # id -> seconds, frames
MAX_PEOPLE = 35


def aliases(name: object) -> tuple[str, str, str]:
    """An id as it is, then without and with ActivityNet's prefix. One real YouCook2 id starts with v_ itself."""
    return str(name), str(name).removeprefix("v_"), f"v_{name}"


def row_spans(item: Item, rows: int, seconds_per_row: float) -> Array:
    """Each event's first and last row."""
    start, end = np.array(item.spans or [], float).reshape(-1, 2).T / seconds_per_row
    last = np.minimum(np.ceil(end), rows - 1)
    return np.stack([np.minimum(np.floor(start), last - 1).clip(0), last], 1)


def as_rows(array: Array, where: object) -> Array:
    array = array[:, 0] if array.ndim == 3 and array.shape[1] == 1 else array
    if array.ndim != 2 or not array.size:
        raise UserError(f"{where} has shape {array.shape}, but a video needs (time, width).")
    return array


def _file(folder: Path | None, item: Item, ending: str) -> Path | None:
    paths = (folder / f"{alias}{ending}" for alias in aliases(item.id) if folder)
    return next((path for path in paths if path.is_file()), None)


def _snippets(path: Path) -> list[Array]:
    with expecting(path, "`video_features`, a list of objects with `features`"):
        snippets = [np.array(snippet["features"], np.float32) for snippet in read_json(path)["video_features"]]
        width = max(snippet.shape[-1] for snippet in snippets)
        return [snippet.reshape(-1, width or 1) for snippet in snippets]


@dataclass
class _Files:
    layout: str
    environment: Path
    durations: Durations
    round_up: bool
    people: Path | None = None
    words: Path | None = None
    sentences: Path | None = None
    sentence_width: int = 0

    def __call__(self, item: Item) -> dict[str, Any]:
        path = _file(self.environment, item, {"VLTinT": ".json", "MART": "_resnet.npy", "arrays": ".npy"}[self.layout])
        known = [self.durations[alias] for alias in aliases(item.id) if alias in self.durations]
        if not path or (self.durations and not known):
            raise Skip("without a duration" if path else "without features")
        seconds, frames = known[0] if known else (item.duration, 0)
        with expecting(path, "rows of one width"):
            features = np.concatenate(_snippets(path)) if self.layout == "VLTinT" else as_rows(read_array(path), path)
        rate, notes = seconds / max(len(features), 1), []
        if self.layout == "MART":
            if not (flow := _file(self.environment, item, "_bn.npy")):
                raise Skip("without features")
            with expecting(flow, f"as many rows as {path.name}"):
                features = np.concatenate([features, as_rows(read_array(flow), flow)], 1)
            step = math.ceil(0.5 * frames / seconds) if self.round_up else int(0.5 * frames / max(int(seconds), 1))
            rate = seconds * step / frames if step else 0.5
            notes += ["videos with no frame count were taken to have two rows a second"] * (not step)
        arrays = {"features": features, "spans": row_spans(item, len(features), rate)}
        return arrays | self._other_modalities(item, len(features), seconds, notes) | {"notes": notes}

    def _other_modalities(self, item: Item, rows: int, seconds: float, notes: list[str]) -> dict[str, Any]:
        arrays: dict[str, Any] = {}
        if self.people:
            path = _file(self.people, item, ".json")
            people = _snippets(path) if path else [np.zeros((0, 1), np.float32)] * rows
            if len(people) != rows:
                raise UserError(f"{path} has {len(people)} snippets, but the environment has {rows}.")
            notes += ["videos have no people file; given no people"] * (not path)
            notes += [f"videos have over {MAX_PEOPLE} people in a row; cut"] * (max(map(len, people)) > MAX_PEOPLE)
            people = [row[:MAX_PEOPLE] for row in people]
            arrays |= {"people": np.concatenate(people), "people_per_row": [len(row) for row in people]}
        if self.words:
            path = _file(self.words, item, ".json")
            with expecting(path, "a list of words for each snippet"):
                words = [[word.lower() for word in row[:35]] for row in read_json(path)] if path else []
            notes += ["videos have no scene words; given none"] * (not words)
            words = words or [[]]
            arrays |= {"scene_words": words, "word_spans": row_spans(item, len(words), seconds / len(words))}
        if self.sentences:
            vectors = np.zeros((len(item.captions), self.sentence_width), np.float32)
            if item.split == "train":  # the VL loss is for training only
                if not (path := _file(self.sentences, item, ".json")):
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
            file = need("h5py", "formats").File(path)
        except OSError:
            raise UserError(f"{path} is damaged, or is not an h5 file.") from None
        with file, expecting(path, "COOT's `key`, `clip_num`, `vid_emb` and `clip_emb`"):
            clips = np.split(file["clip_emb"][()], np.cumsum(file["clip_num"][()])[:-1])
            for key, video, events in zip(file["key"][()], file["vid_emb"][()], clips, strict=True):
                videos[key.decode().removesuffix("_val_1")] = np.hstack([np.tile(video, (len(events), 1)), events])

    def load(item: Item) -> dict[str, Any]:
        rows = next((videos[alias] for alias in aliases(item.id) if alias in videos), None)
        if rows is None:
            raise Skip("without features")
        if len(rows) != len(item.captions):
            raise UserError(f"COOT has {len(rows)} clips for {item.id}, but its annotation has {len(item.captions)}.")
        return {"features": rows, "spans": np.arange(len(rows)).repeat(2).reshape(-1, 2)}

    return load


def feature_loader(folder: Path, durations: Durations, round_up: bool) -> tuple[Loader, str]:
    """The loader for whichever layout the folder has, and that layout's name."""
    if environment := find(folder, "c3d_env"):
        people, words, sentences = (find(folder, name) for name in ("c3d_agent", "lang_feature", "sent_feature"))
        sample = next(sentences.glob("*.json"), None) if sentences else None
        with expecting(sample, "a vector for each event"):
            width = np.array(read_json(sample), np.float32).shape[-1] if sample else 0
        return _Files("VLTinT", environment, durations, round_up, people, words, sample and sentences, width), "VLTinT"
    for place in (find(folder, "features", "anet_trainval", "yc2_trainval"), folder):
        if place and any(place.glob("*.npy")):
            layout = "MART" if any(place.glob("*_resnet.npy")) else "arrays"
            return _Files(layout, place, durations, round_up), layout
        if place and (files := sorted(place.glob("*.h5"))):
            if len(names := {file.stem.removesuffix("_train").removesuffix("_val") for file in files}) > 1:
                raise UserError(
                    f"{place} has embeddings of {' and '.join(sorted(names))}. Give a folder with one pair."
                )
            return _coot(files), "COOT"
    raise UserError(
        f"{folder} has no video features: c3d_env/, <id>_resnet.npy, <id>.npy or COOT's h5. See --features."
    )
