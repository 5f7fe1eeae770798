"""A manifest's rows, from the layouts in which people keep them, under one set of column names."""

from __future__ import annotations

import ast
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

from easyfirst.data.readers.images import SPLIT_NAMES
from easyfirst.data.writer import Tally
from easyfirst.errors import UserError
from easyfirst.io import column_name, expecting, find, parse_json, read_table, read_text

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm", ".avi", ".m4v", ".mpg", ".mpeg", ".ogv")

# Each field's spellings. In a row, the first that has a value counts.
FIELDS = {
    "id": ("id",),
    "file": ("file", "image", "video", "file_name", "filename", "path", "file_path", "image_path", "video_path"),
    "subtitles": ("subtitles", "subtitle"),
    "split": ("split",),
    "start": ("start", "start_time"),
    "end": ("end", "end_time"),
    "duration": ("duration",),
}
_CAPTIONS = ("captions", "caption")
_OTHER_CAPTIONS = ("text", "sentence", "sentences", "description")  # read only where no column is named `caption`
_NAMES = ("videos", *_CAPTIONS, *_OTHER_CAPTIONS)  # keys that show an object is not one from ids to captions
_NUMBERED = re.compile(r"caption_?\d+")
_NO_VALUE = ("", "nan", "none", "null", "n/a", "#n/a", "<na>")  # what data frames and spreadsheets write for a blank

Cells = dict[str, Any]


class Row(NamedTuple):
    where: str  # its file and line
    folder: Path  # where its paths start
    given: Cells  # by the keys of FIELDS, without blanks
    captions: list[str]
    is_video: bool  # its layout or its file's column says so
    is_image: bool = False  # its file's column says so


def _is_blank(value: object) -> bool:
    return value is None or value == "" or (isinstance(value, float) and math.isnan(value))


def _texts(cell: object) -> list[str]:
    """The caption or captions in a cell. A list may be written as JSON, or as pandas saves one."""
    if isinstance(cell, str) and re.fullmatch(r"""\[\s*(["'].*)?\]""", cell.strip(), re.DOTALL):
        try:
            if re.search(r"""["']\s+["']""", cell):  # Python would join the two strings
                raise ValueError
            cell = (
                parse_json(cell, "")
                if cell.strip("[ ").startswith('"') and "'," not in cell
                else ast.literal_eval(cell)
            )
        except (ValueError, SyntaxError, UserError, RecursionError):
            raise ValueError(f'{cell!r:.60} is not a JSON list such as ["a dog", "a puppy"]') from None
    values = cell if isinstance(cell, list) else [cell]
    if any(isinstance(value, list | dict | bool) for value in values):
        raise ValueError("a caption must be text")
    return ["" if str(value).strip().lower() in _NO_VALUE else str(value).strip() for value in values]


def _row(cells: Cells, where: str, folder: Path, tally: Tally) -> Row:
    filled = [name for name, value in cells.items() if not _is_blank(value)]
    columns = {field: next((name for name in names if name in filled), None) for field, names in FIELDS.items()}
    own = [name for name in cells if name in _CAPTIONS or _NUMBERED.fullmatch(name)]
    texts = own or [name for name in _OTHER_CAPTIONS if name in cells][:1]
    if not texts:
        raise KeyError("caption")
    if "captions" in filled and "caption" in texts:
        texts.remove("caption")
    for name in filled:
        if name not in (*texts, *columns.values()):
            tally.add(f"cells of the column {name or '(no name)'!r} are not used", where)
    captions = [text for name in texts if name in filled for text in _texts(cells[name])]
    given = {field: cells[name] for field, name in columns.items() if name}
    is_video, is_image = (columns["file"] in (name, f"{name}_path") for name in ("video", "image"))
    return Row(where, folder, given, captions or [""], is_video, is_image)


def _clip_files(folder: Path) -> dict[str, str]:
    """The videos and arrays under a folder, by their names without the suffix."""
    found: dict[str, Path] = {}
    for suffixes in (VIDEO_SUFFIXES, (".npy",)):
        for file in sorted(file for file in folder.rglob("*") if file.suffix.lower() in suffixes):
            if found.setdefault(file.stem, file) != file:
                raise UserError(f"both {found[file.stem]} and {file} could be the clip {file.stem}. Keep one.")
        if found:
            break
    return {name: str(file.relative_to(folder)) for name, file in found.items()}


def _length(video: Cells) -> float:
    """Of a clip of MSR-VTT, whose times are those of the uncut video."""
    start, end = (video.get(key, 0) for key in ("start time", "end time"))
    try:
        return round(float(end) - float(start), 3)
    except (TypeError, ValueError):
        raise ValueError(f"{video['video_id']!r} runs from {start!r} to {end!r}, which are not seconds") from None


def _uncut_times_removed(entry: Cells, where: str, tally: Tally) -> Cells:
    """MSR-VTT also circulates as a list of its `videos`, each with its captions."""
    if not {"video_id", "url", "start time", "end time"} <= entry.keys():
        return entry
    tally.add("clips have MSR-VTT's times in the uncut video; each file is taken whole", where)
    kept = {key: value for key, value in entry.items() if key not in ("start time", "end time")}
    return kept | {"duration": _length(entry)}


def _clips(content: dict[str, Any], path: Path, tally: Tally) -> list[Cells]:
    """MSR-VTT's JSON, or an object from a clip's id to its `captions`. The clips' files are named for their ids."""
    clips = content
    if "videos" in content:
        clips = {}
        for video in content["videos"]:
            clips[video["video_id"]] = {"split": video.get("split"), "duration": _length(video), "captions": []}
        for sentence in content["sentences"]:
            if sentence["video_id"] in clips:
                clips[sentence["video_id"]]["captions"].append(sentence["caption"])
            else:
                tally.add("captions of unlisted videos left out", sentence["video_id"])
    files = _clip_files(path.parent)
    return [{"id": name, "video": files.get(name, f"{name}.mp4")} | clip for name, clip in clips.items()]


def _cells(path: Path, tally: Tally) -> list[tuple[str, Cells]]:
    text = read_text(path)
    if not re.match(r"\s*(\[\s*)?\{", text) and path.suffix.lower() not in (".json", ".jsonl"):
        captions = (*_CAPTIONS, *_OTHER_CAPTIONS, "caption_0", "caption_1", "caption0", "caption1")
        table = read_table(path, (*FIELDS["file"], *FIELDS["subtitles"]), captions)
        return [(f"{path}, line {n}", cells) for n, cells in table]
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    with expecting(path, "one object on each line, a list of objects, or MSR-VTT's `videos` and `sentences`"):
        if len(lines) > 1 and re.fullmatch(r"\s*\{.*\}\s*", lines[0][1]):
            rows = [(f"{path}, line {n}", parse_json(line, f"{path}, line {n}")) for n, line in lines]
        else:
            content = parse_json(text, path)
            if isinstance(content, dict):
                if all(isinstance(value, list) for value in content.values()) and content.keys().isdisjoint(_NAMES):
                    content = {name: {"captions": captions} for name, captions in content.items()}
                nested = "videos" in content or all(isinstance(value, dict) for value in content.values())
                content = _clips(content, path, tally) if nested else [content]
            rows = [(f"{path}, entry {n}", cells) for n, cells in enumerate(content, 1)]
        rows = [(where, _uncut_times_removed(cells, where, tally)) for where, cells in rows]
        return [(where, {column_name(key): value for key, value in cells.items()}) for where, cells in rows]


def _manifests(source: Path) -> dict[Path, str]:
    """Each file to read, with the split that its folder names, as in an image folder with train/metadata.csv."""
    if not source.is_dir():
        return {source: ""}
    own = find(source, *(f"manifest.{end}" for end in ("jsonl", "csv", "tsv", "json")))
    if own:
        return {own: ""}
    places = [source, *sorted(folder for folder in source.iterdir() if folder.name.lower() in SPLIT_NAMES)]
    files = [
        place / name for place in places for name in ("metadata.csv", "metadata.jsonl") if (place / name).is_file()
    ]
    if not files:
        raise UserError(f"{source} has no manifest.jsonl, manifest.csv or metadata.csv. Give the file itself.")
    return {file: "" if file.parent == source else file.parent.name for file in files}


def read_rows(source: Path, layout: str, tally: Tally) -> list[Row]:
    """`layout` is what an error says was expected."""
    rows = []
    for path, split in _manifests(source).items():
        for where, cells in _cells(path, tally):
            with expecting(where, layout):
                row = _row(cells, where, path.parent, tally)
            if split:  # each split's folder may use the same file names
                row.given.setdefault("split", split)
                row.given.setdefault("id", f"{split}/{row.given.get('file')}")
            rows.append(row)
    return rows
