"""Your own images, pose files or videos, listed with their captions in any layout that records.py reads."""

from __future__ import annotations

import argparse
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from easyfirst.data import features, splits
from easyfirst.data.fetching import Origin
from easyfirst.data.items import (
    ARRAY_SUFFIXES,
    IMAGE_SUFFIXES,
    SUBTITLE_SUFFIXES,
    SUFFIXES,
    VIDEO_SUFFIXES,
    Item,
    Source,
)
from easyfirst.data.readers import arrays, axes, cells, merging, records, speech
from easyfirst.data.readers.records import Reader, Record
from easyfirst.errors import UserError

ORIGINS = {"mocap": Origin("manifest", by_hand="manifest.jsonl and its pose files (docs/data.md)")}


def _time_unit(text: str) -> float:
    with suppress(ValueError, ZeroDivisionError):
        if Fraction(text) > 0:
            return float(Fraction(text))
    raise argparse.ArgumentTypeError("give a positive number of seconds, such as 0.001 or 1/30")


def add_options(parser: argparse.ArgumentParser) -> None:
    records.add_options(parser)
    features.add_options(parser)
    parser.add_argument(
        "--time-unit", type=_time_unit, help="seconds in one unit of start and end: 0.001 for milliseconds, or 1/30"
    )
    parser.add_argument("--resplit", action="store_true", help="draw seeded splits in place of the files' own")


def new_reader(args: argparse.Namespace) -> Reader:
    return Reader("caption", [*args.field, *[("split", "")] * args.resplit], args.ids)


def _suffix(item: Item) -> str:
    return Path(item.name or str(item.id)).suffix.lower()


def _find_files(items: list[Item], folder: Path, kind: str) -> bool:
    """Mark the items whose file is missing. If no path leads to a file, first search the folder for their names.

    Return whether it was searched.
    """
    must_search = not any(item.file and item.file.is_file() for item in items)
    if must_search:
        files = arrays.files_under(folder)
        given = tuple({_suffix(item) for item in items} & set(SUFFIXES))
        by_kind: dict[str, list[tuple[str, ...]]] = {"video": [VIDEO_SUFFIXES], "image": [IMAGE_SUFFIXES], "pose": []}
        choices = [given] if given else [*by_kind.get(kind, [VIDEO_SUFFIXES, IMAGE_SUFFIXES]), ARRAY_SUFFIXES]
        wanted = [Item(item.name or item.id, "", []) for item in items]  # by file where one is named, else by id
        candidates = ([file for file in files if file.suffix.lower() in suffixes] for suffixes in choices)
        found = next(filter(None, (arrays.locate(wanted, folder, some) for some in candidates)), None)
        if not found:
            raise UserError(
                f"none of the files is under {folder}, such as {items[0].name or items[0].id}. "
                "Put them there, or give their features with --features."
            )
        for item in items:
            item.file = found.get(item.name or item.id)
    for item in items:
        item.left_out = "" if item.file and item.file.is_file() else "whose file is missing"
    return must_search


def _convert_times(items: list[Item], unit: float | None, source: Path) -> None:
    ends = [end for item in items for _, end in item.spans or ()]
    if unit is None and len(ends) > 2 and 0 < min(ends) < max(ends) <= 1:
        raise UserError(
            f"{source}: every event ends by 1, as if the times were shares of each video. "
            "Give them in seconds, or add --time-unit 1 if they are."
        )
    for item in items if unit else ():
        assert unit
        item.spans = item.spans and [(round(start * unit, 6), round(end * unit, 6)) for start, end in item.spans]


def _check_events(items: list[Item], kind: str, reader: Reader, path: Path, is_listed: bool) -> None:
    timed = any(item.spans for item in items)
    if kind != "image" and not timed:
        reader.refuse_lookalike("start")
    for item in items:
        needs_times = timed or is_listed or _suffix(item) in SUBTITLE_SUFFIXES
        if kind == "video" and any(item.captions) and not item.spans and needs_times:
            raise UserError(f"{path}: the video {item.id!r} needs a start and an end for each sentence.")
        if kind == "pose" and len(set(item.spans or ())) > 1:
            raise UserError(f"{path}: the pose clip {item.id!r} has several spans. Give each cut its own id.")
    if kind == "image" and timed:
        raise UserError(f"{path} gives times for images. To ignore them, add --field start= --field end=.")
    if kind == "video" and not is_listed:
        merging.arrange_events(items, reader.tally)


def _split_by_folder(items: list[Item], folder: Path) -> None:
    """Take each item's split from a folder on its path that is named for one, as in train/1.jpg."""
    for item in items:
        written = Path(item.name or str(item.id))
        found = item.file.relative_to(folder) if item.file and item.file.is_relative_to(folder) else Path()
        names = [name.lower() for name in (*found.parts[:-1], *written.parts[:-1])]
        item.split = next((cells.SPLIT_NAMES[name] for name in reversed(names) if name in cells.SPLIT_NAMES), "")


def _settle_splits(items: list[Item], reader: Reader, args: argparse.Namespace, published: bool) -> None:
    """Keep the user's splits. Draw val from train if they lack it, and test too if there are none."""
    items = [item for item in items if not item.left_out and any(map(str.strip, item.captions))]
    if not any(item.split for item in items) and reader.named.get("split") != "":
        reader.refuse_lookalike("split")
        _split_by_folder(items, reader.folder)
    given = {item.split for item in items}
    if "" in given and len(given) > 1:
        blank = next(item.id for item in items if not item.split)
        raise UserError(f"{args.source}: {blank!r} has no split, but others have. Give it one, or add --resplit.")
    if items and given.isdisjoint({"", "train"}):
        raise UserError(
            f"{args.source}: no train item is left, as those that have a file are all {' or '.join(sorted(given))}. "
            "Add training files, or add --resplit to split these anew."
        )
    if not published:
        splits.find_groups(items)
    if "val" not in given:
        free = [item for item in items if item.split != "test"]
        splits.draw_splits(free, args.seed, reader.tally, with_test="" in given)


def _with_speech(source: Source, path: Path) -> Source:
    named = [item.subtitles for item in source.items if item.subtitles]
    if not named or source.encoder == speech.ENCODER:
        return source
    if source.kind != "video":
        raise UserError(f"{path} names subtitles, which only videos have. Add --field subtitles= to ignore them.")
    if not any(file.is_file() for file in named):
        raise UserError(f"none of the subtitle files exists, such as {named[0]}. Paths start at {path}'s folder.")
    return replace(source, load=speech.WithSpeech(source.load), note="The input is speech beside visual features.")


def _form_of_files(items: list[Item], path: Path) -> str:
    """Name what all the items' files are: image, video, array or subtitle."""
    forms = {"image": IMAGE_SUFFIXES, "video": VIDEO_SUFFIXES, "array": ARRAY_SUFFIXES, "subtitle": SUBTITLE_SUFFIXES}
    examples = {}
    for file in (item.file for item in items if item.file and not item.left_out):
        form = next((form for form in forms if file.suffix.lower() in forms[form]), None)
        if form is None:
            hint = f" {axes.LIFT}" if file.suffix.lower() == ".json" else ""
            raise UserError(f"{file} is not named like an image, a video, subtitles or a .npy file.{hint}")
        examples[form] = file
    if len(examples) > 1:
        mixed = " and ".join(f"{form}s such as {file}" for form, file in examples.items())
        raise UserError(f"{path} mixes {mixed}. Make a manifest for each.")
    return next(iter(examples))


def from_records(
    args: argparse.Namespace, reader: Reader, found: list[Record], kind: str = "", published: bool = False
) -> Source:
    """Make a dataset of these records. `kind` is what the command says of them, if anything."""
    reader.refuse_absent_columns(name for name in reader.named if name != "features")
    found = reader.apply_split_lists(found)
    items = merging.merge(found, reader.folder)
    if not items:
        raise UserError(f"{args.source} lists no item.")
    kind = kind or merging.kind_of(found)
    _convert_times(items, args.time_unit, args.source)

    top = args.source if args.source.is_dir() else reader.folder
    was_searched = not args.features and _find_files(items, top, kind)
    form = "stored" if args.features else _form_of_files(items, args.source)
    source = None
    if form == "stored":
        source = features.stored(args, items, kind, reader.tally)
    elif form == "array":
        source = features.own_arrays(args, items, kind, reader.tally)
    elif form == "subtitle":
        source = Source("video", items, speech.WithSpeech(), speech.ENCODER, reader.tally, note="The input is speech.")

    is_listed = any(record.is_paragraph for record in found)
    _check_events(items, source.kind if source else form, reader, args.source, is_listed)
    published = (published or args.published_splits) and any(item.split for item in items)
    _settle_splits(items, reader, args, published)
    source = source or features.extracted(args, items, form, reader.tally)
    source.published = published
    source.files += reader.files
    source.folders += [top] if was_searched or reader.listed_folder else []
    return _with_speech(source, args.source)


def read(args: argparse.Namespace) -> Source:
    reader = new_reader(args)
    source = from_records(args, reader, reader.read(args.source))
    unused = [repr(column) for column, values in reader.unused.items() if values]
    if unused:
        source.tally.add("columns are not used", ", ".join(unused), len(unused))
    return source
