"""Your own data: a JSON Lines, CSV or TSV list of images, pose files or timed sentences of videos."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from pathlib import Path
from typing import Any

from easyfirst.data.readers.images import IMAGE_SUFFIXES, assign_splits, item_id, one_vector, split_name
from easyfirst.data.readers.speech import SUBTITLE_SUFFIXES
from easyfirst.data.readers.subtitles import seconds
from easyfirst.data.readers.video_features import as_rows, row_spans
from easyfirst.data.readers.videos import tidy_events
from easyfirst.data.writer import Item, Loader, Skip, Tally
from easyfirst.errors import UserError
from easyfirst.files import column_name, expecting, find, parse_json, read_array, read_table, read_text

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm", ".avi", ".m4v", ".mpg", ".mpeg", ".ogv")
_SUBTITLES = ("subtitles", "subtitle")
_FILE = ("file", "image", "video", *_SUBTITLES)  # with subtitles alone, they are the video's file
_CAPTIONS = ("captions", "caption")
_LAYOUT = "`id`, `file`, an optional `split`, and `caption` or `captions`; for videos also `start` and `end`"


def _rows(path: Path) -> list[tuple[int, dict[str, Any]]]:
    text = read_text(path)
    if not text.lstrip().startswith(("{", "[")):
        return read_table(path, _FILE, _CAPTIONS)
    if text.lstrip().startswith("["):
        rows = list(enumerate(parse_json(text, path), 1))
    else:
        rows = [
            (n, parse_json(line, f"{path}, line {n}")) for n, line in enumerate(text.split("\n"), 1) if line.strip()
        ]
    with expecting(path, "one object on each line"):
        return [(n, {column_name(key): value for key, value in row.items()}) for n, row in rows]


def _captions(row: dict[str, Any]) -> list[str]:
    if not any(name in row for name in _CAPTIONS):
        raise KeyError("caption")
    value = row.get("captions") or row.get("caption") or ""
    if isinstance(value, str) and row.get("captions") and value.startswith(('["', "['")):
        try:
            value = json.loads(value)
        except ValueError:
            raise ValueError('`captions` is not a JSON list such as ["a dog", "a puppy"]') from None
    captions = value if isinstance(value, list) else [value]
    if any(isinstance(caption, list | dict) for caption in captions):
        raise ValueError("a caption must be text")
    return [str(caption or "").strip() for caption in captions]


def _time(value: object) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", str(value)):
        raise ValueError(f"the comma in {value!r} could mark decimals or thousands; write a point or nothing")
    try:
        time = seconds(str(value))
    except ValueError:
        time = math.nan
    if not math.isfinite(time):
        raise ValueError(f"{value!r} is not a time, such as 83.5 or 1:23.5")
    return time


def _item(row: dict[str, Any], folder: Path, where: str) -> Item:
    with expecting(where, _LAYOUT):
        given = {name: value for name, value in row.items() if value is not None and value != ""}
        file = next((given[name] for name in _FILE if name in given), None) or given["file"]
        name = given.get("id", file)
        captions = _captions(row)
        spans = None
        if "start" in given or "end" in given:
            starts, ends = (v if isinstance(v, list) else [v] * len(captions) for v in (given["start"], given["end"]))
            spans = [(_time(start), _time(end)) for start, end, _ in zip(starts, ends, captions, strict=True)]
        split = split_name(given["split"], where) if "split" in given else ""
        return Item(item_id(name), split, captions, _path(folder, file), spans, _time(given.get("duration", 0)))


def _path(folder: Path, name: str) -> Path:
    return folder / name.strip().replace("\\", "/")


def is_subtitles(item: Item) -> bool:
    """Whether the item's own file holds its subtitles, so that speech is all there is of it."""
    return item.file is not None and item.file.suffix.lower() in SUBTITLE_SUFFIXES


def _subtitles(row: dict[str, Any], item: Item, folder: Path, tally: Tally) -> Path | None:
    cell = next((str(row[name]).strip() for name in _SUBTITLES if row.get(name)), "")
    if cell.lower().endswith(SUBTITLE_SUFFIXES):
        return _path(folder, cell)
    if cell:
        tally.add("`subtitles` cells name no .vtt or .srt file; ignored", item.id)
    return item.file if is_subtitles(item) else None


def _kind(item: Item) -> str:
    assert item.file is not None
    suffix = item.file.suffix.lower()
    if suffix in (".npy", ".json"):
        shape = read_array(item.file).shape if suffix == ".npy" else (2, 17, 3)
        if len(shape) > 2 and shape[-1] in (2, 3):
            return "pose"
        return "video" if item.spans else "image" if math.prod(shape) == max(shape, default=0) else "pose"
    if suffix not in IMAGE_SUFFIXES + VIDEO_SUFFIXES + SUBTITLE_SUFFIXES:
        raise UserError(f"{item.file} is not named like an image, a video, subtitles or a .npy file.")
    return "image" if suffix in IMAGE_SUFFIXES else "video"


def _fill_splits(items: list[Item], path: Path, seed: int, tally: Tally) -> None:
    """Cut val, and test too if no split is given, from the rest. Items of one file stay together."""
    given = {item.split for item in items}
    if "" in given and len(given) > 1:
        blank = next(item.id for item in items if not item.split)
        raise UserError(f"{path}: {blank!r} has no split, but others have. Give one to every item or to none.")
    if "val" not in given:
        free = [item for item in items if item.split != "test"]
        files = [str(item.file) for item in free]
        size = max(1, round(len(set(files)) / 10)) if len(set(files)) > 2 else 0
        splits = assign_splits(files, seed, size, size * ("" in given))
        for item in free:
            item.split = splits[str(item.file)]
            if item.split != "train":
                tally.add(f"items put in {item.split} by a seeded split", item.id)
    first: dict[Path | None, str] = {}
    for item in items:
        if first.setdefault(item.file, item.split) != item.split:
            tally.add("items share their file with an item of another split, which flatters the scores", item.id)


def _count_near_ids(items: list[Item], tally: Tally) -> None:
    """Such ids are probably a slip, which would part one item's captions or events."""
    first: dict[tuple[Path | None, str], Item] = {}
    for item in items:
        spelling = unicodedata.normalize("NFKC", str(item.id)).casefold().strip(". ")
        other = first.setdefault((item.file, spelling), item)
        if other is not item:
            tally.add("ids of one file differ only in case or spelling; kept apart", f"{other.id!r} and {item.id!r}")


def read_manifest(source: Path, seed: int, tally: Tally, stored_features: bool = False) -> tuple[str, list[Item]]:
    """The kind of data, and its items. Rows with one id are one item's captions, or one video's events."""
    path = find(source, *(f"manifest.{end}" for end in ("jsonl", "csv", "tsv", "json"))) if source.is_dir() else source
    if path is None:
        raise UserError(f"{source} has no manifest.jsonl, manifest.csv or manifest.tsv. Give the file itself.")
    merged: dict[str, Item] = {}
    subtitles: dict[str, Path] = {}
    for line, row in _rows(path):
        where = f"{path}, line {line}"
        item = _item(row, path.parent, where)
        named = _subtitles(row, item, path.parent, tally)
        if named and subtitles.setdefault(str(item.id), named) != named:
            raise UserError(f"{where}: {item.id!r} already has the subtitles {subtitles[str(item.id)]}. Keep one file.")
        first = merged.setdefault(str(item.id), item)
        if first is item:
            continue
        if first.file != item.file:
            raise UserError(
                f"{where}: the id {item.id!r} was already used for {first.file}. Give each file its own id."
            )
        if first.split and item.split and first.split != item.split:
            raise UserError(f"{where}: the id {item.id!r} is in both {first.split} and {item.split}. Choose one.")
        if bool(first.spans) != bool(item.spans):
            raise UserError(f"{where}: some rows of {item.id!r} have a start and an end, and some have not.")
        first.split = first.split or item.split
        first.captions = first.captions + item.captions
        first.spans = first.spans and item.spans and first.spans + item.spans
    items = list(merged.values())
    if not items:
        raise UserError(f"{path} lists no item.")
    _count_near_ids(items, tally)
    present = [item for item in items if item.file and item.file.is_file()]
    if not present and not stored_features:
        raise UserError(f"none of the files of {path} exists, such as {items[0].file}. Paths start at the manifest.")
    by_suffix = {item.file.suffix.lower(): item for item in reversed(present or items) if item.file}
    kinds = {_kind(item) for item in by_suffix.values()}
    if len(kinds) > 1:
        raise UserError(f"{path} mixes {' and '.join(f'{kind}s' for kind in sorted(kinds))}. Make a manifest for each.")
    kind = kinds.pop()
    if not stored_features and len(set(map(is_subtitles, items))) > 1:
        bare = next(filter(is_subtitles, items))
        raise UserError(f"{path}: {bare.id!r} has only subtitles, but others have a `file`. Give one to all or none.")
    for item in items:
        if kind == "video" and not item.spans:
            raise UserError(f"{path}: the video {item.id!r} needs a start and an end for each sentence.")
        if kind == "pose" and len(set(item.spans or ())) > 1:
            raise UserError(f"{path}: the pose clip {item.id!r} has several spans. Give each cut its own id.")
    _fill_splits(items, path, seed, tally)
    if kind == "video":
        tidy_events(items, tally)
        for item in items:
            item.subtitles = subtitles.get(str(item.id))
    elif subtitles:
        tally.add("subtitle files ignored, as only videos have speech", next(iter(subtitles.values())), len(subtitles))
    return kind, items


def array_loader(kind: str, fps: float | None) -> Loader:
    """For image or video items whose files are .npy features."""

    def load(item: Item) -> dict[str, Any]:
        if item.file is None or not item.file.is_file():
            raise Skip("whose file is missing")
        if kind == "image":
            return {"features": one_vector(read_array(item.file), item.file)}
        rows = as_rows(read_array(item.file), item.file)
        if not fps and not item.duration:
            raise UserError(
                f"{item.file} carries no times. Add a `duration` column, or give its rows a second with --fps."
            )
        return {"features": rows, "spans": row_spans(item, len(rows), 1 / fps if fps else item.duration / len(rows))}

    return load
