"""Your own data: a JSON Lines, CSV or TSV list of images, pose files or timed sentences of videos."""

from __future__ import annotations

import math
import re
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

from easyfirst.data.readers import grids
from easyfirst.data.readers.image_files import image_row
from easyfirst.data.readers.images import IMAGE_SUFFIXES, assign_splits, item_id, split_name
from easyfirst.data.readers.manifest_rows import VIDEO_SUFFIXES as VIDEO_SUFFIXES
from easyfirst.data.readers.manifest_rows import Row, read_rows
from easyfirst.data.readers.speech import SUBTITLE_SUFFIXES
from easyfirst.data.readers.subtitles import seconds
from easyfirst.data.readers.video_features import frame_rows, timed_rows
from easyfirst.data.readers.videos import arrange_events, tidy_events
from easyfirst.data.writer import Item, Loader, Skip, Tally
from easyfirst.errors import UserError
from easyfirst.io import expecting, read_array

_LAYOUT = "`id`, `file`, an optional `split`, and `caption` or `captions`; for videos also `start` and `end`"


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


def _item(row: Row) -> Item:
    given = row.given
    with expecting(row.where, _LAYOUT):
        file = given.get("file") or given.get("subtitles") or given["file"]  # subtitles alone are the video's file
        spans = None
        if "start" in given or "end" in given:
            starts, ends = (
                v if isinstance(v, list) else [v] * len(row.captions) for v in (given["start"], given["end"])
            )
            spans = [(_time(start), _time(end)) for start, end, _ in zip(starts, ends, row.captions, strict=True)]
        split = split_name(given["split"], row.where) if "split" in given else ""
        name = item_id(given.get("id", file))
        return Item(name, split, row.captions, _path(row.folder, file), spans, _time(given.get("duration", 0)))


def _path(folder: Path, name: str) -> Path:
    return folder / name.strip().replace("\\", "/")


def is_subtitles(item: Item) -> bool:
    """Whether the item's own file holds its subtitles, so that speech is all there is of it."""
    return item.file is not None and item.file.suffix.lower() in SUBTITLE_SUFFIXES


def _subtitles(row: Row, item: Item, tally: Tally) -> Path | None:
    cell = str(row.given.get("subtitles", "")).strip()
    if cell.lower().endswith(SUBTITLE_SUFFIXES):
        return _path(row.folder, cell)
    if cell:
        tally.add("`subtitles` cells name no .vtt or .srt file; ignored", item.id)
    return item.file if is_subtitles(item) else None


def _kind_of_arrays(items: list[Item], row: Row, has_rate: bool, tally: Tally) -> str:
    """The first few that can be read decide."""
    shapes = []
    for item in items:
        assert item.file is not None
        with suppress(UserError):  # loading it will give the error, or --skip-bad will count it
            shapes.append(read_array(item.file).shape)
            if len(shapes) == 8:
                break
    shape = shapes[0] if shapes else read_array(Path(str(items[-1].file))).shape
    in_time = bool(items[0].spans) or row.is_video
    sides = tuple(size for size in shape if size != 1)
    axis = grids.width_axis(sides)
    if axis is not None and not in_time:
        is_fixed = len(shapes) > 1 and len(set(shapes)) == 1  # unlike the lengths of videos
        is_timeless = not (has_rate or items[0].duration) and (len(sides) == 3 or is_fixed)
        could_be_poses = sides[-1] == 3 and len(set(shapes)) > 1
        if row.is_image or (is_timeless and sides[axis] % 64 == 0 and not could_be_poses):
            return "image"
    if len(shape) > 2 and shape[-1] in (2, 3):
        return "pose"
    if len(sides) <= 1 and not in_time:
        return "image"
    if len(sides) > 2:
        return "video" if in_time or has_rate or items[0].duration else "image"
    could_be_joints = shape[-1] % 3 == 0 and shape[-1] % 64 != 0  # encoders' widths, such as 768, are multiples of 64
    if could_be_joints and not in_time:
        return "pose"
    if could_be_joints:
        remedy = "if it holds poses, save them as (frames, joints, 3)"
        tally.add(f"array taken for video features; {remedy}", items[0].file)
    return "video"


def _kind(items: list[Item], row: Row, has_rate: bool, tally: Tally) -> str:
    """Of some items whose files have one suffix."""
    assert items[0].file is not None
    suffix = items[0].file.suffix.lower()
    if suffix == ".npy":
        return _kind_of_arrays(items, row, has_rate, tally)
    if suffix not in (".json", *IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *SUBTITLE_SUFFIXES):
        raise UserError(f"{items[0].file} is not named like an image, a video, subtitles or a .npy file.")
    return "pose" if suffix == ".json" else "image" if suffix in IMAGE_SUFFIXES else "video"


def _fill_splits(items: list[Item], path: Path, seed: int, tally: Tally) -> None:
    """Cut val, and test too if no split is given, from the rest. Items of one file stay together."""
    given = {item.split for item in items}
    if "" in given and len(given) > 1:
        blank = next(item.id for item in items if not item.split)
        raise UserError(f"{path}: {blank!r} has no split, but others have. Give one to every item or to none.")
    if given.isdisjoint({"", "train"}):
        raise UserError(
            f"{path}: no train item is left, as those that have a file are all {' or '.join(sorted(given))}. "
            "Add training files, or add --resplit to split these anew."
        )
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


def _merged(rows: list[Row], tally: Tally) -> tuple[list[Item], dict[str, Path]]:
    """The items, and their subtitles by id. Rows with one id are one item's captions, or one video's events."""
    merged: dict[str, Item] = {}
    subtitles: dict[str, Path] = {}
    for row in rows:
        where = row.where
        item = _item(row)
        named = _subtitles(row, item, tally)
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
        first.duration = first.duration or item.duration
        first.captions = first.captions + item.captions
        first.spans = first.spans and item.spans and first.spans + item.spans
    return list(merged.values()), subtitles


def read_manifest(
    source: Path, seed: int, tally: Tally, stored_features: bool = False, has_rate: bool = False, resplit: bool = False
) -> tuple[str, list[Item]]:
    """The kind of data, and its items. With `has_rate`, an array's rows are known to be times.

    Items without their file are left out first, so that the splits are of those that stay.
    """
    rows = read_rows(source, _LAYOUT, tally)
    items, subtitles = _merged(rows, tally)
    if not items:
        raise UserError(f"{source} lists no item.")
    _count_near_ids(items, tally)
    present = [item for item in items if item.file and item.file.is_file()]
    if not present and not stored_features:
        raise UserError(f"none of the files of {source} exists, such as {items[0].file}. Paths start at the manifest.")
    by_suffix: dict[str, list[Item]] = {}
    for item in present or items:
        by_suffix.setdefault(item.file.suffix.lower() if item.file else "", []).append(item)
    kinds = {_kind(alike, rows[0], has_rate, tally) for alike in by_suffix.values()}
    if len(kinds) > 1:
        raise UserError(
            f"{source} mixes {' and '.join(f'{kind}s' for kind in sorted(kinds))}. Make a manifest for each."
        )
    kind = kinds.pop()
    if not stored_features and len(set(map(is_subtitles, items))) > 1:
        bare = next(filter(is_subtitles, items))
        raise UserError(f"{source}: {bare.id!r} has only subtitles, but others have a `file`. Give one to all or none.")
    timed = any(item.spans for item in items)
    for item in items:
        if kind == "video" and not item.spans and (is_subtitles(item) or timed):
            raise UserError(f"{source}: the video {item.id!r} needs a start and an end for each sentence.")
        if kind == "pose" and len(set(item.spans or ())) > 1:
            raise UserError(f"{source}: the pose clip {item.id!r} has several spans. Give each cut its own id.")
    if not stored_features:
        kept = {item.id for item in present}
        for item in (item for item in items if item.id not in kept):
            tally.add("items whose file is missing left out", item.id)
        items = present
    if resplit:
        for item in items:
            item.split = ""
    _fill_splits(items, source, seed, tally)
    if kind == "video":
        if timed:
            tidy_events(items, tally, "sorted")
            arrange_events(items, tally)
        else:  # the loader, which learns each one's length, gives them their spans
            tally.add(
                "videos have no start and end; each is one event, and its captions alternatives", source, len(items)
            )
        for item in items:
            item.subtitles = subtitles.get(str(item.id))
    if kind == "image" and timed:
        tally.add("start and end times ignored, as images have none", source)
    if kind != "video" and subtitles:
        tally.add("subtitle files ignored, as only videos have speech", next(iter(subtitles.values())), len(subtitles))
    return kind, items


def array_loader(kind: str, fps: float | None) -> Loader:
    """For image or video items whose files are .npy features."""

    def load(item: Item) -> dict[str, Any]:
        if item.file is None or not item.file.is_file():
            raise Skip("whose file is missing")
        if kind == "image":
            return image_row(read_array(item.file), item.file)
        rows, notes = frame_rows(item.file)
        if not fps and not item.duration:
            raise UserError(
                f"{item.file} carries no times. Add a `duration` column, or give its rows a second with --fps."
            )
        arrays = timed_rows(item, rows, 1 / fps if fps else item.duration / len(rows))
        return arrays | {"notes": notes + arrays["notes"]}

    return load
