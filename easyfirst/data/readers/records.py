"""The one reader of manifests, references and predictions: a file, a folder or a Python object becomes records."""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from easyfirst.data.items import SUFFIXES, Span, Tally
from easyfirst.data.readers import cells, ids, layouts
from easyfirst.errors import UserError, unknown
from easyfirst.io import column_name, find, read_text

# Each field's usual column names. The first that a row has counts, and --field names any other.
FIELDS = {
    "id": ("cocoid", "id", "image_id", "img_id", "video_id", "videoid", "clip_id"),
    "file": (
        *("file", "image", "video", "pose", "file_name", "filename", "path", "file_path", "filepath"),
        *("image_path", "image_name", "image_file", "img", "img_path", "video_path", "video_name"),
    ),
    "caption": (
        *("captions", "caption", "text", "sentences", "sentence", "raw", "annotations", "description", "comment"),
        *("encap", "references", "reference"),
    ),
    "reference": ("references", "reference", "ground_truth", "gt", "gts"),
    "prediction": (
        *("prediction", "predictions", "pred", "predicted_caption", "generated_caption", "generated_text"),
        *("hypothesis", "output"),
    ),
    "split": ("split", "subset", "set", "partition"),
    "group_id": ("group_id", "source_video"),
    "start": ("start", "start_time", "start_sec", "start_seconds"),
    "end": ("end", "end_time", "end_sec", "end_seconds"),
    "timestamps": ("timestamps", "timestamp", "segment"),
    "duration": ("duration",),
    "subtitles": ("subtitles", "subtitle"),
    "features": ("features", "feat", "feats"),  # the array in an item's .npz
}
# An unused column with such a name may hold the field, and reading on without it would give a wrong result.
_LOOKALIKES = {
    "split": r"split|fold$|^(is|in|for)_?(train|test|val)|^(train|test|holdout)$",
    "start": r"start|begin|onset|^from$|^t0$|^times?$|segment|timestamp",
    "prediction": r"pred|gen|hyp|output|candidate|response",
}
_NUMBERED = re.compile(r"(caption|reference)_?\d+")
_SPLIT_FILE = re.compile(rf"(?:.*[._-])?({'|'.join(cells.SPLIT_NAMES)})(?:images|[._-]?(?:list|ids|split))?", re.I)
_TABLES = (".jsonl", ".csv", ".tsv", ".json")


@dataclass(slots=True)
class Record:
    """One row. Rows with one id are one item."""

    where: str
    id: str | int | None  # None where only its position identifies it
    captions: list[str]
    file: str = ""  # from the reader's folder
    split: str = ""
    group: str = ""
    spans: list[Span] | None = None  # one for each caption
    duration: float = 0.0
    subtitles: str = ""
    tokens: list[str] | None = None
    kind: str = ""  # image, pose or video, where a column's name says so
    is_paragraph: bool = False  # the layout lists a video's events, whose order is then kept
    other_ids: dict[str, str] = field(default_factory=dict)  # by column


def field_option(text: str) -> tuple[str, str]:
    name, equals, column = text.partition("=")
    if not equals or name not in FIELDS:
        raise argparse.ArgumentTypeError(f"give FIELD=COLUMN, as in caption=answer: {unknown('field', name, FIELDS)}")
    return name, column


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--field",
        type=field_option,
        action="append",
        default=[],
        metavar="FIELD=COLUMN",
        help=f"name a field's column, or with nothing after = ignore the field. Fields: {', '.join(FIELDS)}",
    )
    parser.add_argument("--ids", type=Path, help="for a file with a caption a line: a file with each line's id")


def _split_named_by(file: Path) -> str:
    found = _SPLIT_FILE.fullmatch(file.stem)
    return cells.split_name(found[1]) if found else ""


class Reader:
    """Reads records. `role` says which column has the text: `caption`, `reference` or `prediction`."""

    def __init__(
        self,
        role: str = "caption",
        named: Iterable[tuple[str, str]] = (),
        line_ids: Path | None = None,
        tally: Tally | None = None,
    ) -> None:
        self.role = role
        self.named = {name: column_name(column) for name, column in named}
        self.line_ids = line_ids
        self.tally = tally or Tally()
        self.files: list[Path] = []  # those read
        self.label = ""  # what errors call the source
        self.folder = Path()  # where the records' paths start
        self.by_folder = False  # each split's table lies in its own folder, where its paths start
        self.listed_folder = False  # the records are those of a folder's files, so a new file would add one
        self.unused: dict[str, set[str]] = {}  # some values of each column that no field took
        self.taken: set[str] = set()  # the columns that a field took
        self.has_role_column = False
        self._known_columns: dict[tuple[Any, ...], tuple[dict[str, Any], list[Any], list[Any]]] = {}

        def usual(name: str) -> tuple[str, ...]:
            return () if self.named.get(name) == "" else FIELDS[name]

        self.names = {name: (*filter(None, [self.named.get(name)]), *usual(name)) for name in FIELDS}
        given = filter(None, (self.named.get(role), self.named.get("caption")))
        self.names["caption"] = (*given, *usual(role), *FIELDS["caption"])
        self.header = layouts.Names(
            (*self.names["id"], *self.names["file"], *self.names["subtitles"]),
            (*self.names["caption"], "caption_0", "caption_1", "caption0", "caption1", "reference_1", "reference1"),
        )

    def is_record(self, entry: Mapping[Any, Any]) -> bool:
        """Tell a record from an object keyed by id."""
        return any(column_name(key) in self.header.captions for key in entry)

    def _columns(self, keys: tuple[Any, ...]) -> tuple[dict[str, Any], list[Any], list[Any]]:
        """Sort a row's keys into each field's column, the columns of captions, and the unused ones."""
        if keys in self._known_columns:
            return self._known_columns[keys]
        by_name = {column_name(key): key for key in keys}
        found = {name: [column for column in names if column in by_name] for name, names in self.names.items()}
        has_file = bool(found["file"] or found["subtitles"])
        if len(found["id"]) > 1 and found["id"][0] == "id" and "id" not in self.named.values():
            is_clip = has_file and found["id"][1] == "video_id"
            if is_clip:
                found["group_id"].append("video_id")
            elif not (has_file and self.role == "caption"):
                found["id"].pop(0)  # it numbers the captions, as in COCO's annotations
        columns = {name: by_name[names[0]] for name, names in found.items() if names and name != "features"}
        is_chosen = bool(found["caption"]) and found["caption"][0] not in ("caption", "captions", "text")
        is_chosen &= self.role == "prediction" or not self.named.keys().isdisjoint(["caption", self.role])
        numbered = [] if is_chosen else [key for name, key in by_name.items() if _NUMBERED.fullmatch(name)]
        first = found["caption"][:1] if not numbered or found["caption"][:1] == ["caption"] else []
        captions = [*(by_name[name] for name in first), *numbered]
        used = [key for name, key in columns.items() if name not in ("caption", "reference", "prediction")] + captions
        self.taken |= set(map(column_name, used))
        self._known_columns[keys] = columns, captions, [key for key in keys if key not in (*used, "tokens")]
        return self._known_columns[keys]

    def _note_unused(self, row: Mapping[Any, Any], unused: list[Any]) -> None:
        for key in unused:
            values = self.unused.setdefault(str(key), set())
            if len(values) < 8 and not cells.is_blank(row[key]):
                values.add(str(row[key])[:40].strip().lower())

    def _text(self, value: object, where: str) -> str:
        text = cells.text(value)
        plain = cells.without_markers(text)
        if plain != text:
            self.tally.add("texts have start, end or padding markers; removed", where)
        return plain

    def _sentences(self, record: Record, row: Mapping[Any, Any]) -> None:
        """Add a row's captions and times to the record. A caption may itself be a row, such as an event."""
        columns, caption_columns, unused = self._columns(tuple(row))
        if row.get("is_precanned") or row.get("is_rejected"):  # VizWiz marks what its evaluator leaves out
            self.tally.add("captions flagged as canned or rejected left out", record.where)
            return
        tokens = " ".join(map(cells.text, row["tokens"])) if isinstance(row.get("tokens"), list) else None
        if not caption_columns and tokens is None:
            raise UserError(
                f"none of {', '.join(map(repr, row)):.200} is a usual name for the {self.role}. "
                f"Name its column with --field {self.role}=NAME."
            )
        self._note_unused(row, unused)
        values = [cells.unpacked(row[column]) for column in caption_columns] or [tokens]
        entries = [entry for value in values for entry in (value if isinstance(value, list | tuple) else [value])]
        if len(caption_columns) > 1:
            entries = [entry for entry in entries if not cells.is_blank(entry)]
        before = len(record.captions)
        for entry in entries:
            if isinstance(entry, Mapping):
                self._sentences(record, entry)
            else:
                record.captions.append(self._text(entry, record.where))
        count = len(record.captions) - before
        if tokens is not None and count == 1 and (not caption_columns or "raw" in row):  # as in Karpathy's files
            record.tokens = [*(record.tokens or ()), tokens.lower()]
        spans = self._spans(record, {name: row[key] for name, key in columns.items()}, count)
        if spans:
            record.spans = [*(record.spans or ()), *spans]
        elif "timestamps" in columns and row[columns["timestamps"]] != []:  # it holds something other than pairs
            self._note_unused(row, [columns["timestamps"]])

    def _spans(self, record: Record, given: dict[str, Any], count: int) -> list[Span]:
        """Read a span for each of `count` captions: from a start and an end, or from pairs."""
        pairs = given.get("timestamps")
        if isinstance(pairs, str) and pairs.startswith("["):
            pairs = [re.split(r"[,\s]+", pair.strip()) for pair in re.findall(r"\[([^][]+)\]", pairs)]
        if isinstance(pairs, list | tuple) and pairs:
            record.is_paragraph = True
            pairs = pairs if isinstance(pairs[0], list | tuple) else [pairs] * count
        elif all(cells.is_blank(given.get(name)) for name in ("start", "end")):
            return []
        else:
            starts, ends = (
                cell if isinstance(cell, list) else [cell] * count for cell in (given.get("start"), given.get("end"))
            )
            pairs = list(zip(starts, ends, strict=True)) if len(starts) == len(ends) else [()] * count
        if len(pairs) != count:
            raise UserError(f"there are {len(pairs)} timestamps for {count} sentences. Give one for each.")
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 and None not in pair for pair in pairs):
            raise UserError("each sentence needs a start and an end. Name other columns with --field end=NAME.")
        return [(cells.time(start), cells.time(end)) for start, end in pairs]

    def _record(self, where: str, row: dict[str, Any]) -> Record:
        if {"video_id", "start time", "end time"} <= row.keys():  # MSR-VTT's times are those of the uncut video
            length = cells.time(row.pop("end time")) - cells.time(row.pop("start time"))
            row |= {"duration": round(length, 3), "group_id": row.pop("url", "")}
        if "filepath" in row and "filename" in row:  # Karpathy's folder and file
            row["filename"] = "/".join(map(cells.file_name, filter(None, (row.pop("filepath"), row["filename"]))))
            row.setdefault("cocoid" if "id" not in row else "id", row["filename"].rpartition("/")[2])
        columns, caption_columns, _ = self._columns(tuple(row))
        given = {name: row[key] for name, key in columns.items() if not cells.is_blank(row[key])}
        record = Record(where, cells.item_id(given["id"]) if "id" in given else None, [])
        record.file, record.subtitles, record.group = (
            cells.file_name(given.get(name, "")) for name in ("file", "subtitles", "group_id")
        )
        record.file = re.sub(r"#\d+$", "", record.file)  # Flickr8k numbers each image's captions
        record.split = cells.split_name(given["split"]) if "split" in given else ""
        record.duration = cells.time(given.get("duration", 0))
        record.other_ids = {key: str(row[key]) for key in ("imgid", "id", "video_id") if key in row}
        self._sentences(record, row)
        if record.spans and len(record.spans) != len(record.captions):
            raise UserError("some of its sentences have times, and some have not. Give them to all or to none.")
        if record.tokens and len(record.tokens) != len(record.captions):
            record.tokens = None

        names = [column_name(columns.get(name, "")) for name in ("file", "id")]
        starts = {"image": ("image", "img", "coco"), "video": ("video", "clip"), "pose": ("pose",)}
        record.kind = next((kind for name in names for kind in starts if name.startswith(starts[kind])), "")
        listed = row[caption_columns[0]] if caption_columns else None
        if isinstance(listed, list) and listed and "file" not in columns:  # ActivityNet's layouts, without their times
            has_events = isinstance(listed[0], Mapping) and "sentence" in listed[0]
            record.is_paragraph |= has_events or (caption_columns == ["sentences"] and isinstance(listed[0], str))
        self.has_role_column |= bool(caption_columns) and column_name(caption_columns[0]) in (
            *self.names[self.role],
            self.named.get("caption"),
        )
        return record

    def _records(self, rows: Iterable[layouts.Row], folder: str = "") -> list[Record]:
        records = []
        for where, row in rows:
            try:
                record = self._record(where, row)
            except UserError as error:
                raise UserError(f"{where}: {error}") from None
            record.file, record.subtitles = (
                name and (Path(folder) / name).as_posix() for name in (record.file, record.subtitles)
            )
            if record.id is None:
                record.id = record.file or record.subtitles or None
            records.append(record)
        nameless = [record for record in records if record.id is None]
        if nameless and len(nameless) < len(records):
            raise UserError(f"{nameless[0].where} has no id and no file, but others have. Give it one.")
        if nameless and self.line_ids:
            names = [line for line in read_text(self.line_ids).split("\n") if line.strip()]
            if len(names) != len(records):
                raise UserError(f"{self.line_ids} has {len(names)} ids for {len(records)} captions. Give one for each.")
            self.files.append(self.line_ids)
            for record, name in zip(records, names, strict=True):
                record.id = cells.file_name(name)
        return records

    def _file(self, path: Path) -> list[Record]:
        self.files.append(path)
        rows = layouts.file_rows(path, self.header)
        return self._records(rows, path.parent.name if path.parent != self.folder and self.by_folder else "")

    def _text_files(self, folder: Path) -> list[Record]:
        """Read NAME.txt as the captions of NAME.jpg, one a line. Without any such pair, NAME is an id."""
        self.listed_folder = True
        files = [file for file in sorted(folder.rglob("[!.]*")) if file.is_file()]
        texts = {file.with_suffix(""): file for file in files if file.suffix.lower() == ".txt"}
        media = {
            file.with_suffix(""): file for suffix in SUFFIXES[::-1] for file in files if file.suffix.lower() == suffix
        }
        pairs = {stem: file for stem, file in sorted(media.items()) if stem in texts}
        for stem in sorted(media.keys() - texts.keys()) if pairs else ():
            self.tally.add("files without a .txt of captions left out", media[stem])
        for stem in sorted(texts.keys() - media.keys()) if pairs else ():
            if not _split_named_by(texts[stem]):
                self.tally.add(".txt files with no image, video or array of their name left out", texts[stem])
        rows: list[layouts.Row] = []
        for stem, file in (pairs or {stem: stem for stem in texts if not _split_named_by(texts[stem])}).items():
            self.files.append(texts[stem])
            lines = [line for line in read_text(texts[stem]).split("\n") if line.strip()]
            rows.append(
                (str(texts[stem]), {"file" if pairs else "id": file.relative_to(folder).as_posix(), "caption": lines})
            )
        return self._records(rows)

    def _folder(self, folder: Path) -> list[Record]:
        """Read a folder's manifest, or its tables for each split, or a text file beside each item."""
        places = [folder, *sorted(place for place in folder.iterdir() if place.name.lower() in cells.SPLIT_NAMES)]
        tables = [file for place in places for file in sorted(place.glob("*")) if file.suffix.lower() in _TABLES]
        for stem in ("manifest", "metadata"):
            own = [file for file in tables if file.stem.lower() == stem]
            if len({file.parent for file in own}) < len(own):
                raise UserError(f"{folder} has both {own[0].name} and {own[1].name}. Give one of them itself.")
            if own:
                self.by_folder = True
                splits = ["" if file.parent == folder else cells.split_name(file.parent.name) for file in own]
                return self.read_splits(dict(zip(own, splits, strict=True)), folder)
        by_split = {file: _split_named_by(file) for file in tables if file.parent == folder and _split_named_by(file)}
        if by_split:
            return self.read_splits(dict(sorted(by_split.items(), key=lambda pair: pair[1] != "train")), folder)
        nested = find(folder, *(f"manifest{suffix}" for suffix in _TABLES))
        records = self.read(nested) if nested else self._text_files(folder)
        if not records:
            raise UserError(
                f"{folder} has no manifest.csv, metadata.csv or train.csv (or .jsonl, .tsv, .json), and no NAME.txt "
                "beside each image. Give the file of captions itself."
            )
        return records

    def read_splits(self, splits: Mapping[Path, str], folder: Path) -> list[Record]:
        """Read a file for each split, all of them under `folder`."""
        self.folder = folder
        self.label = str(folder)
        records = []
        for file, split in splits.items():
            for record in self._file(file):
                record.split = record.split or (split if self.named.get("split") != "" else "")
                records.append(record)
        return records

    def read(self, source: Any, label: str = "") -> list[Record]:
        """Read a file, a folder, or what a JSON file would hold, which errors then call `label`."""
        self.label = str(source) if isinstance(source, str | Path) else label
        if not isinstance(source, str | Path):
            return self._records(layouts.content_rows(source, label, self.header))
        path = Path(source)
        self.folder = path if path.is_dir() else path.parent
        return self._folder(path) if path.is_dir() else self._file(path)

    def apply_split_lists(self, records: list[Record], lists: list[Path] | None = None) -> list[Record]:
        """Take missing splits from lists of ids such as train.txt and test.txt. Return the records that have one."""
        if lists is None:
            files = [file for place in (".", "split", "splits") for file in sorted((self.folder / place).glob("*.txt"))]
            lists = [file for file in files if _split_named_by(file)]
            lists = [file for file in lists if file not in (*self.files, self.line_ids)]
        if not lists or any(record.split for record in records) or self.named.get("split") == "":
            return records
        splits: dict[str, str] = {}
        for file in lists:
            self.files.append(file)
            names = [cells.file_name(line) for line in read_text(file).split("\n") if line.strip()]
            by_file = {record.file: str(record.id) for record in records if record.file}
            readings = {
                "id": ids.match(names, (str(record.id) for record in records)),
                "file": {name: by_file[key] for name, key in ids.match(names, by_file).items()},
            }
            found = ids.best_reading(readings, f"the names in {file}")
            if names and not found:
                raise UserError(f"{file} is named like a list of a split's items, but has none. Move it away.")
            for name in names:
                if name not in found:
                    self.tally.add("names in a split's list have no caption", name)
                elif splits.setdefault(found[name], _split_named_by(file)) != _split_named_by(file):
                    raise UserError(f"{file} lists {name!r}, which is in {splits[found[name]]} too. Choose one.")
        if "train" not in splits.values():  # only the held-out items are listed
            splits = {str(record.id): "train" for record in records} | splits
        for name in dict.fromkeys(str(record.id) for record in records if str(record.id) not in splits):
            self.tally.add("items in no split's list left out", name)
        for record in records:
            record.split = splits.get(str(record.id), "")
        return [record for record in records if record.split]

    def refuse_lookalike(self, name: str) -> None:
        """Stop if the records lack a field, and an unused column may hold it."""
        for column, values in self.unused.items() if name not in self.named else ():
            holds_splits = name == "split" and values <= cells.SPLIT_NAMES.keys()
            is_text = name != "prediction" or any(re.search(r"[^\W\d]{2}", value) for value in values)
            if values and is_text and (holds_splits or re.search(_LOOKALIKES[name], column_name(column))):
                also = " and --field end=NAME, with --time-unit unless they are seconds" if name == "start" else ""
                raise UserError(
                    f"{self.label}: the column {column!r} may hold the {name}. If it does, add "
                    f"--field {name}={column}{also}; if not, add --field {name}= with nothing after it."
                )

    def refuse_absent_columns(self, fields: Iterable[str]) -> None:
        """Stop if --field names a column for one of these fields that no record has."""
        for name in fields:
            column = self.named.get(name)
            if column and column not in self.taken:
                raise UserError(f"--field {name}={column}: there is no such column. Unused: {', '.join(self.unused)}.")
